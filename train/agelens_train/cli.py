"""The `agelens-train` command. Every subcommand that trains writes a bundle that the next can build on."""

import json
import tempfile
from dataclasses import asdict, astuple, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
import typer

from agelens.bundle.folder import Bundle, Folder
from agelens.bundle.writing import Draft, replaceable_files
from agelens.cli.running import Model, command_line
from agelens.errors import OptionError
from agelens.files.overwriting import Written, check_outputs, whole_file
from agelens_train.cache import checkpoint_folder
from agelens_train.datasets.portraits import counts
from agelens_train.errors import DataError
from agelens_train.evaluation.evaluate import evaluate as evaluated
from agelens_train.evaluation.summary import summary
from agelens_train.fitting.methods import METHODS
from agelens_train.inputs import Inputs, list_skipped

commands = command_line("Train, evaluate and study agelens models.")

Data = Annotated[list[Path], typer.Argument(exists=True, help="CSV files, or folders in a data set's own naming.")]
Out = Annotated[Path, typer.Option(help="The bundle to write. One that is there stays intact until the end.")]
Base = Annotated[Path | None, typer.Option(help="The bundle whose other stages are kept.", show_default="the default")]
Cache = Annotated[Path, typer.Option(envvar="AGELENS_CACHE", help="For found faces, descriptors and checkpoints.")]
Estimated = Annotated[
    list[Path] | None,
    typer.Option(exists=True, help="More data, whose ages are estimates. They count for less, and do not calibrate."),
]
Steps = Annotated[int | None, typer.Option(min=1, help="Training steps, in place of the full schedule.")]
Pretrained = Annotated[bool, typer.Option(help="Start from ImageNet weights, from Hugging Face.")]
Json = Annotated[bool, typer.Option("--json", help="Print all figures as JSON.")]
CACHE = Path(".agelens-cache")
_DETECTOR_PORTRAITS = 5000  # of each source, about


def _face_items(rows: pd.DataFrame) -> list[tuple[Any, ...]]:
    """Each row whole, path first. The landmarks stand for the detector that found them."""
    return list(rows.set_index("path").itertuples(name=None))


def _write(draft: Draft, out: Path) -> None:
    draft.write(out)
    typer.echo(f"Wrote {out}", err=True)


@commands.command()
def fit(
    data: Data,
    out: Out,
    descriptor: Literal["network", "pixels", "bif", "aam"] = "network",
    method: Annotated[
        str | None, typer.Option(help=", ".join(METHODS), show_default="larr, or the base adapted if that is as good")
    ] = None,
    estimated: Estimated = None,
    base: Base = None,
    cache: Cache = CACHE,
) -> None:
    """Fit age and gender models to labelled photos. Rows whose split is test are only evaluated."""
    from agelens_train.fitting.fit import descriptor_named, fit_bundle

    if method and method not in METHODS:
        raise OptionError(f"--method must be one of {', '.join(METHODS)}.")
    replaceable_files(out)
    inputs, folder = Inputs.read(data, estimated or ()), Folder(base)
    describer = descriptor_named(descriptor, folder)
    draft = fit_bundle(inputs.faces(folder.stage("detector"), cache), folder, describer, method, cache)
    typer.echo(f"Chose {json.dumps(draft.settings['heads'])}", err=True)
    if len(inputs.rows("test")) or inputs.scenes("test"):
        with tempfile.TemporaryDirectory() as scratch:
            draft.write(Path(scratch, "new"))
            draft.metrics = evaluated(Path(scratch, "new"), inputs.rows("test"), inputs.scenes("test")).figures
        typer.echo(summary(draft.metrics))
    _write(draft, out)


@commands.command()
def evaluate(
    data: Data,
    model: Model = None,
    compare: Annotated[Path | None, typer.Option(help="A second bundle, to show beside the first.")] = None,
    report: Annotated[
        Path | None, typer.Option(help="Write an HTML page, which shows the worst misses' faces.")
    ] = None,
    split: Annotated[Literal["test", "val", "train", "all"], typer.Option(help="Where the data has splits.")] = "test",
    as_json: Json = False,
) -> None:
    """Measure a bundle, from the image files through the served pipeline."""
    inputs = Inputs.read(data)
    check_outputs([(report, Written.report)] if report else [], inputs.files())
    rows, scenes = inputs.rows_to_evaluate(split), inputs.scenes(split)
    first, *others = runs = [evaluated(each, rows, scenes) for each in ([model, compare] if compare else [model])]
    list_skipped(first.unreadable)
    if not first.figures:
        raise DataError("None of the photos could be read.")
    if as_json:
        compared = {"compared": {"model": others[0].model, "sets": others[0].figures}} if others else {}
        typer.echo(json.dumps({"model": first.model, "sets": first.figures} | compared, indent=1))
    else:
        typer.echo("\n\n".join(f"{each.model}\n{summary(each.figures)}" for each in runs))
    if report:
        from agelens_train.evaluation import report as reporting

        with whole_file(report) as file:
            file.write(reporting.report(runs).encode())


@commands.command()
def reproduce(
    paper: Literal["larr", "joint", "cumulative", "ranking", "progression"],
    data: Data,
    descriptor: Annotated[
        Literal["aam", "bif", "pixels", "network"] | None, typer.Option(show_default="the paper's")
    ] = None,
    figures: Annotated[Path | None, typer.Option(help="A folder for the experiment's plots.")] = None,
    model: Model = None,
    cache: Cache = CACHE,
    as_json: Json = False,
) -> None:
    """Rerun a paper's experiment, and print our figures beside the paper's."""
    from agelens_train.evaluation.papers import EXPERIMENTS, FIGURES
    from agelens_train.evaluation.papers.study import Study

    inputs = Inputs.read(data)
    plots = [(figures / f"{name}.png", Written.figure) for name in FIGURES.get(paper, [paper])] if figures else []
    check_outputs(plots, inputs.files())
    findings = EXPERIMENTS[paper](Study(inputs, Folder(model), descriptor, cache))
    typer.echo(findings.json() if as_json else findings.text())
    if figures:
        findings.save_figures(figures)


@commands.command()
def detector(
    data: Data,
    out: Out,
    labeller: Annotated[
        Path,
        typer.Option(
            "--labeller", "--teacher", exists=True, help="A YuNet .onnx file, to label landmarks and portraits."
        ),
    ],
    steps: Steps = None,
    pretrained: Pretrained = True,
    cache: Cache = CACHE,
) -> None:
    """Train the face detector on a CSV of scenes with boxes, and any portraits. Needs torch."""
    from agelens_train.networks.detector import PROPOSER, VERIFIER, train_detector
    from agelens_train.networks.labeller import Labeller

    replaceable_files(out)
    inputs = Inputs.read(data)
    scenes, held_out = (
        [scene for each in inputs.scenes(split).values() for scene in each] for split in ("train", "val")
    )
    if not scenes:
        raise DataError("The detector needs a CSV headed file,x,y,width,height,invalid,split with train rows.")
    by_source = inputs.portraits[inputs.portraits["split"].isin(("train", ""))].groupby("source", sort=False)["path"]
    chosen = {str(name): list(paths)[:: max(1, len(paths) // _DETECTOR_PORTRAITS)] for name, paths in by_source}
    portraits = [path for paths in chosen.values() for path in paths]
    schedules = [replace(each, steps=steps or each.steps) for each in (PROPOSER, VERIFIER)]
    items = [*map(astuple, scenes), *((path,) for path in (*portraits, labeller))]
    folder = checkpoint_folder(cache, items, schedules, pretrained)
    trained = train_detector(scenes, held_out, portraits, Labeller(labeller), folder, *schedules, pretrained=pretrained)
    draft = Draft()
    used = {name: len(each) for name, each in (inputs.scenes("train") | chosen).items()}
    draft.add("detector", trained, dict(zip(("proposer", "verifier"), map(asdict, schedules), strict=True)), used)
    _write(draft, out)


@commands.command()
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
    _write(draft, out)


@commands.command()
def appearance(
    data: Data,
    out: Out,
    base: Base = None,
    train_points: Annotated[
        bool, typer.Option(help="Train a new point finder, in place of the base's. Needs torch and FG-NET's points.")
    ] = False,
    steps: Steps = None,
    pretrained: Pretrained = True,
    cache: Cache = CACHE,
) -> None:
    """Build the appearance model and the aging tables, and add them to the base."""
    from agelens_train.aging.build import build_aging_model
    from agelens_train.datasets.points import aaf_points, fgnet_points

    replaceable_files(out)
    inputs, folder = Inputs.read(data), Folder(base)
    draft = Draft(metrics=folder.manifest.metrics).inherit(folder, folder.manifest.stages)
    rows = inputs.faces(folder.stage("detector"), cache)
    learning = rows["split"].isin(("train", ""))
    if train_points or "aging" not in draft.stages:
        from agelens_train.networks.points import SCHEDULE, train_point_finder

        # FG-NET's rows are a test of the age models only; it is the one set with all 68 points.
        marked = rows[learning | rows["path"].map(lambda path: fgnet_points(path) is not None)]
        schedule = replace(SCHEDULE, steps=steps or SCHEDULE.steps)
        points = [(path, fgnet_points(path), aaf_points(path)) for path in marked["path"]]
        checkpoints = checkpoint_folder(cache, _face_items(marked) + points, schedule, pretrained)
        finder = train_point_finder(marked, checkpoints, schedule, pretrained)
        settings = {"point_finder": asdict(schedule)}
    else:
        finder, settings = draft.stages["aging"].finder, draft.settings["aging"]
    model, used = build_aging_model(rows[learning], finder)
    draft.add("aging", model, settings, counts(used))
    _write(draft, out)
