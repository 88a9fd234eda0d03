"""agelens beside its peers, from a file's bytes to the result, on the same core and photos."""

import statistics
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import skimage.data
import typer
from PIL import Image, ImageOps

from agelens import Estimator, Progressor
from agelens.aging.output import encoded
from agelens.process import claim_process
from agelens.results import Options
from bench.ages import KEPT, age_errors
from bench.common import CORES, median_ms, on_cores, resident_mb, seconds, show
from bench.photos import Photos, phone_sized, saved
from bench.running import OURS, Answer, Contender, Running, lineup

_STARTS = 3
_STEADY_MS = 250  # an answer that takes this long varies too little to repeat


def _best(running: Running, photo: Path) -> Answer:
    first = running.answer(photo)
    return first if first.ms > _STEADY_MS else min(first, running.answer(photo), running.answer(photo))


def race(files: dict[str, list[Path]], contenders: list[Contender], errors: dict[str, dict[str, float]]) -> None:
    first = next(iter(files.values()))[0]
    starts: dict[str, list[float]] = defaultdict(list)
    running: dict[str, Running] = {}
    for contender in _STARTS * contenders:
        name = contender.name
        if name in running:
            running[name].close()
        began = time.perf_counter()
        running[name] = Running(contender)
        running[name].answer(first)
        starts[name].append(time.perf_counter() - began)
    show(
        "From starting Python to the first answer",
        {name: {"s": statistics.median(each)} for name, each in starts.items()},
    )

    for kind, photos in files.items():
        # They take turns photo by photo, so a busy moment hits all alike.
        turns = [{name: _best(each, photo) for name, each in running.items()} for photo in photos]
        ms = {name: statistics.median(turn[name].ms for turn in turns) for name in running}
        rows = {
            name: {
                "ms": ms[name],
                "times ours": ms[name] / ms[OURS],
                "faces": sum(turn[name].faces for turn in turns),
                "MB resident": resident_mb(each.process.pid)[0],
            }
            | errors.get(name, {})
            for name, each in running.items()
        }
        show(f"{kind}, median of {len(photos)}", rows)
    for each in running.values():
        each.close()


def stages(estimator: Estimator, photos: list[bytes]) -> dict[str, float]:
    laps: list[tuple[str, float]] = []
    for photo in photos * 3:
        laps.append(("", time.perf_counter()))
        estimator.run(estimator.open(photo), Options(), lambda stage: laps.append((stage, time.perf_counter())))
    spent = defaultdict(list)
    for (_, before), (stage, after) in zip(laps, laps[1:], strict=False):  # noqa: RUF007
        spent[stage].append(1000 * (after - before))
    return {stage: statistics.median(each) for stage, each in spent.items() if stage}


def _aged(progressor: Progressor, format: str, photo: bytes) -> bytes:
    return encoded(progressor.progress(photo, 70), format)


def other_inputs(estimator: Estimator, photos: Photos) -> None:
    small = photos.portraits(8)
    sizes = {"480 x 640": small, "12 MP": [phone_sized(small[0])]}
    empty = [Image.fromarray(getattr(skimage.data, name)()) for name in ("coffee", "rocket", "brick")]
    progressor = Progressor(estimator)
    rows: dict[str, dict[str, float]] = defaultdict(dict)
    for size, images in sizes.items():
        quick: dict[str, dict[str, Any]] = {
            "PNG": {"compress_level": 1},
            "HEIF": {"quality": 60, "enc_params": {"preset": "ultrafast"}},
            "AVIF": {"speed": 10},
        }
        for format in ("JPEG", "PNG", "WEBP", "HEIF", "AVIF"):
            rows[format][size] = median_ms(
                estimator.predict, 3 * [saved(each, format, **quick.get(format, {})) for each in images]
            )
        fitted = [ImageOps.fit(each, small[0].size) for each in empty]
        faceless = fitted if images is small else [phone_sized(fitted[0])]
        rows["no face"][size] = median_ms(estimator.predict, 3 * list(map(saved, faceless)))
        files = 2 * list(map(saved, images))
        for format in ("png", "jpeg"):
            rows[f"progression, to {format}"][size] = median_ms(partial(_aged, progressor, format), files)
    show("Other inputs, ms", rows)
    crowd = saved(photos.crowd())
    ms = 1000 * min(seconds(lambda: estimator.predict(crowd)) for _ in range(3))
    show("A crowd, 1500 x 2000", {"agelens": {"ms": ms, "faces": len(estimator.predict(crowd).faces)}})


def main(
    data: Path,
    weights: Path,
    peers_python: Path,
    model: Annotated[list[str] | None, typer.Option()] = None,
    split: str = "test",
    others: bool = True,
    errors: bool = True,
    kept: Path = KEPT,
) -> None:
    """DATA holds the data sets' lists; WEIGHTS the peers' files. Tune on --split val, report test.

    Each --model is one more contender. The age errors are those of bench.ages, which keeps its answers in --kept.
    """
    contenders = lineup(weights, peers_python, model or [])
    measured = age_errors(data, contenders, kept) if errors else {}
    photos = Photos(data, split)
    kinds = photos.jpegs()
    claim_process()
    with tempfile.TemporaryDirectory() as folder, on_cores(CORES[:1]):
        files = {
            kind: [Path(folder, f"{kind} {index}.jpg") for index in range(len(each))] for kind, each in kinds.items()
        }
        for kind, paths in files.items():
            for path, content in zip(paths, kinds[kind], strict=True):
                path.write_bytes(content)
        race(files, contenders, measured)
        estimator = Estimator()
        show("Stages, ms", {kind: stages(estimator, each) for kind, each in kinds.items()})
        if others:
            other_inputs(estimator, photos)


if __name__ == "__main__":
    typer.run(main)
