"""The commands that train the networks and the aging model."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

from agelens.bundle.fitted_on import PhotoDigests
from agelens.bundle.folder import FITTED_ON, Bundle, Folder
from agelens.bundle.writing import Draft, replaceable_files
from agelens_train.cache import checkpoint_folder
from agelens_train.cli.options import CACHE, Base, Cache, Data, Estimated, Out, Pretrained, Steps, write_bundle
from agelens_train.datasets.portraits import counts
from agelens_train.datasets.scenes import trained_on
from agelens_train.errors import DataError
from agelens_train.inputs import Inputs, photos_in

_DETECTOR_PORTRAITS, _DETECTOR_PHOTOS = 2500, 3000  # of each source, about


def _face_items(rows: pd.DataFrame) -> list[tuple[Any, ...]]:
    """Each row whole, path first. The landmarks stand for the detector that found them."""
    return list(rows.set_index("path").itertuples(name=None))


def _thinned(paths: Sequence[Path], about: int) -> list[Path]:
    return list(paths[:: max(1, len(paths) // about)])


def detector(
    data: Data,
    out: Out,
    labeller: Annotated[
        Path,
        typer.Option(
            "--labeller", "--teacher", exists=True, help="A YuNet .onnx file, to label landmarks and portraits."
        ),
    ],
    unlabelled: Annotated[
        list[Path] | None, typer.Option(exists=True, help="A folder, or a CSV of files, for the labeller to label.")
    ] = None,
    faceless: Annotated[
        list[Path] | None, typer.Option(exists=True, help="The same, of photos without people, for hard negatives.")
    ] = None,
    base: Annotated[Path | None, typer.Option(help="The bundle for --warm-start.", show_default="the default")] = None,
    warm_start: Annotated[bool, typer.Option(help="Go on from the weights of the base's detector.")] = False,
    steps: Steps = None,
    pretrained: Pretrained = True,
    cache: Cache = CACHE,
) -> None:
    """Train the face detector on a CSV of scenes with boxes, and any portraits. Needs torch."""
    from agelens_train.networks.detector import PROPOSER, VERIFIER, Sources, train_detector
    from agelens_train.networks.labeller import Labeller

    replaceable_files(out)
    inputs = Inputs.read(data)
    scenes, held_out = (
        [scene for each in inputs.scenes(split).values() for scene in each] for split in ("train", "val")
    )
    if not scenes:
        raise DataError("The detector needs a CSV headed file,x,y,width,height,invalid,split with train rows.")
    by_source = inputs.portraits[inputs.portraits["split"].isin(("train", ""))].groupby("source", sort=False)["path"]
    portraits = {str(name): _thinned(list(paths), _DETECTOR_PORTRAITS) for name, paths in by_source}
    photos = {each.resolve().stem: _thinned(photos_in(each), _DETECTOR_PHOTOS) for each in unlabelled or ()}
    empty = {each.resolve().stem: [x for x in photos_in(each) if trained_on(x)] for each in faceless or ()}
    paths = [list(chain(*each.values())) for each in (portraits, photos, empty)]
    start = Folder(base) if warm_start else None
    schedules = [replace(each, steps=steps or each.steps) for each in (PROPOSER, VERIFIER)]
    settings: dict[str, Any] = dict(zip(("proposer", "verifier"), map(asdict, schedules), strict=True))
    settings |= {"warm_start": start.id} if start else {}
    items = [*map(astuple, scenes), *((path,) for path in chain(*paths, [labeller]))]
    folder = checkpoint_folder(cache, items, list(map(len, paths)), settings, pretrained)
    shots, earlier = Sources(scenes, *paths).shots(Labeller(labeller)), start.stage("detector") if start else None
    trained = train_detector(shots, held_out, folder, *schedules, start=earlier, pretrained=pretrained)
    draft = Draft()
    used = inputs.scenes("train") | portraits | photos | empty
    draft.add("detector", trained, settings, {name: len(each) for name, each in used.items()})
    write_bundle(draft, out)


def descriptor(
    data: Data,
    out: Out,
    estimated: Estimated = None,
    unlabelled: Annotated[
        list[Path] | None, typer.Option(exists=True, help="A folder, or a CSV of files, for the teacher to label.")
    ] = None,
    teacher: Annotated[Path, typer.Option(help="The bundle to distil.")] = Path("large"),
    base: Base = None,
    warm_start: Annotated[bool, typer.Option(help="Go on from the weights of the base's descriptor.")] = False,
    steps: Steps = None,
    pretrained: Pretrained = True,
    cache: Cache = CACHE,
) -> None:
    """Distil the small descriptor network, on faces aligned by the base's detector. Needs torch; `fit` comes next."""
    from agelens_train.datasets.splits import with_folds
    from agelens_train.fitting.fit import base_network
    from agelens_train.networks.descriptor import QUALITY, SCHEDULE, train_descriptor
    from agelens_train.networks.teacher import teacher_targets

    replaceable_files(out)
    folder, teaching = Folder(base), Bundle.load(teacher)
    start = base_network(folder) if warm_start else None
    draft = Draft().inherit(folder, ("detector", "aging"))
    inputs = Inputs.read(data, estimated or ())
    rows = with_folds(inputs.faces_with(unlabelled or (), draft.stages["detector"], cache))
    learning, held_out = rows[rows["fold"] != 0], rows[(rows["fold"] == 0) & rows["low"].notna()]
    schedule = replace(SCHEDULE, steps=steps or SCHEDULE.steps)
    settings = asdict(schedule) | {"teacher": teaching.id} | ({"warm_start": folder.id} if start else {})
    checkpoints = checkpoint_folder(cache, _face_items(learning), settings, pretrained)
    targets = teacher_targets(learning, teaching, cache)
    trained = train_descriptor(learning, targets, held_out, checkpoints, schedule, start, pretrained)
    draft.add("descriptor", trained, settings, counts(learning))
    draft.add("quality", QUALITY, {}, {})
    earlier = folder.optional_stage(FITTED_ON) if start else None
    draft.add(FITTED_ON, PhotoDigests.of(learning["path"][learning["low"].notna()], earlier), {}, {})
    write_bundle(draft, out)


def appearance(
    data: Data,
    out: Out,
    base: Base = None,
    train_points: Annotated[
        bool, typer.Option(help="Train a new point finder, in place of the base's. Needs torch and FG-NET's points.")
    ] = False,
    hair_labeller: Annotated[
        Path | None,
        typer.Option(
            exists=True, help="MediaPipe's hair_segmentation.tflite, to train a segmenter in place of the base's."
        ),
    ] = None,
    heads: Annotated[
        list[Path] | None,
        typer.Option(exists=True, help="A folder, or a CSV of files, that shows whole heads for the segmenter."),
    ] = None,
    steps: Steps = None,
    pretrained: Pretrained = True,
    cache: Cache = CACHE,
) -> None:
    """Build the appearance model and the aging tables, and add them to the base."""
    from agelens_train.aging.build import build_aging_model
    from agelens_train.datasets.points import aaf_points, fgnet_points

    if bool(hair_labeller) != bool(heads):
        raise DataError("Training a segmenter needs both --hair-labeller and --heads.")
    replaceable_files(out)
    inputs, folder = Inputs.read(data), Folder(base)
    draft = Draft(metrics=folder.manifest.metrics).inherit(folder, folder.manifest.stages)
    rows = inputs.faces(folder.stage("detector"), cache)
    learning = rows["split"].isin(("train", ""))
    earlier, settings = draft.stages.get("aging"), dict(draft.settings.get("aging", {}))
    if train_points or not earlier:
        from agelens_train.networks.points import SCHEDULE, train_point_finder

        # FG-NET's rows are a test of the age models only; it is the one set with all 68 points.
        marked = rows[learning | rows["path"].map(lambda path: fgnet_points(path) is not None)]
        schedule = replace(SCHEDULE, steps=steps or SCHEDULE.steps)
        points = [(path, fgnet_points(path), aaf_points(path)) for path in marked["path"]]
        checkpoints = checkpoint_folder(cache, _face_items(marked) + points, schedule, pretrained)
        finder = train_point_finder(marked, checkpoints, schedule, pretrained)
        settings["point_finder"] = asdict(schedule)
    else:
        finder = earlier.finder
    segmenter = earlier.head.segmenter if earlier and earlier.head else None
    if hair_labeller and heads:
        from agelens_train.networks import segmenter as segmenting

        shown = segmenting.head_rows(heads, folder.stage("detector"), cache)
        schedule = replace(segmenting.SCHEDULE, steps=steps or segmenting.SCHEDULE.steps)
        items = [*_face_items(shown), (hair_labeller, finder.network.model)]
        checkpoints = checkpoint_folder(cache, items, schedule, pretrained)
        segmenter = segmenting.train_segmenter(shown, finder, hair_labeller, checkpoints, schedule, pretrained)
        settings["segmenter"] = asdict(schedule) | {"heads": counts(shown)}
    model, used = build_aging_model(rows[learning], finder, segmenter)
    draft.add("aging", model, settings, counts(used))
    write_bundle(draft, out)
