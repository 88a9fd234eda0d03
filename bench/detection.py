"""How many faces a bundle's detector finds at default settings: in scenes, in hard portraits, and where none is."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import typer
from PIL import Image, ImageOps

from agelens.arrays import Floats
from agelens.bundle.folder import Folder
from agelens.process import claim_process
from agelens.vision.decode import decode
from agelens.vision.detect import Detections, Detector
from agelens.vision.geometry import centres, overlaps
from agelens_train import coverings
from agelens_train.datasets.scenes import Scene, read_scenes, trained_on
from agelens_train.evaluation.detection import COUNTED_FROM, MATCH, detection_figures
from bench.common import show
from bench.photos import Photos, saved

_SMALL_FROM = 24
_MASKS = {"black": (25, 25, 28), "blue": (140, 190, 225)}
_TILE = 320


def _boxes(found: Detections) -> Floats:
    return np.array([face.box for face in found.faces]).reshape(-1, 4)


def _detect(detector: Detector, image: Image.Image) -> Detections:
    return detector.detect(decode(io.BytesIO(saved(image))))


def in_scenes(detector: Detector, scenes: Sequence[Scene]) -> dict[str, float]:
    found = [detector.detect(decode(scene.path)) for scene in scenes]
    scored = [(_boxes(each), np.array([face.confidence for face in each.faces])) for each in found]
    figures = detection_figures(scenes, scored)
    small: list[bool] = []
    real: list[bool] = []
    for scene, (boxes, _) in zip(scenes, scored, strict=True):
        matches, heights = overlaps(boxes, scene.boxes) >= MATCH, scene.boxes[:, 3]
        small += map(any, matches.T[scene.valid & (heights >= _SMALL_FROM) & (heights < COUNTED_FROM)])
        real += map(any, matches)
    return {
        "WIDER, faces of 40 px and more: recall": figures["recall"],
        "WIDER: precision, with every false box set against those faces alone": figures["precision"],
        "WIDER: precision, over all boxes": float(np.mean(real)),
        "WIDER, faces of 24 to 40 px: recall": float(np.mean(small)),
        "WIDER: scenes with no face reported or omitted": float(np.mean([not (x.faces or x.too_small) for x in found])),
    }


def _hard_cases(
    portrait: Image.Image, box: Floats, landmarks: Floats, seed: int
) -> Iterator[tuple[str, Image.Image, Floats]]:
    """Each with the middle of the face that is to be found."""
    middle = centres(box)
    yield "Portraits at 6% brightness", portrait.point(lambda level: round(0.06 * level)), middle
    for name, colour in _MASKS.items():
        with (
            patch.object(coverings, "_cloth_colour", return_value=np.array(colour)),
            patch.object(coverings, "_MASK_COLOURS", np.array([colour])),
        ):
            masked = coverings.mask(np.asarray(portrait), landmarks, np.random.default_rng(seed))
        yield f"Portraits with a drawn {name} mask", Image.fromarray(masked), middle
    tile = ImageOps.pad(portrait.crop((*(middle - box[3]), *(middle + box[3]))), (_TILE, _TILE))
    for degrees in (60, 75, 90):
        row = Image.new("RGB", (3 * _TILE, _TILE))
        for place, turn in enumerate((0, 0, degrees * (-1) ** seed)):
            row.paste(tile.rotate(turn, Image.Resampling.BICUBIC), (place * _TILE, 0))
        yield f"One face turned {degrees} degrees, beside two upright", row, np.array([2.5, 0.5]) * _TILE


def in_portraits(detector: Detector, portraits: Sequence[Image.Image]) -> dict[str, float]:
    """Of those whose face is found as they are."""
    hits: dict[str, list[bool]] = {}
    for seed, portrait in enumerate(each.convert("RGB") for each in portraits):
        for face in _detect(detector, portrait).faces[:1]:
            for name, image, middle in _hard_cases(portrait, face.box, face.landmarks, seed):
                boxes = _boxes(_detect(detector, image))
                hits.setdefault(name, []).append((np.abs(centres(boxes) - middle) < boxes[:, 2:] / 4).all(axis=1).any())
    return {name: float(np.mean(each)) for name, each in hits.items()}


def _shuffled(table: Path, split: str) -> list[Path]:
    files = pd.read_csv(table).query("split == @split")["file"].sample(frac=1, random_state=0)
    return [table.parent / file for file in files]


def with_a_face(detector: Detector, files: Sequence[Path]) -> float:
    return float(np.mean([bool(detector.detect(decode(file)).faces) for file in files]))


def figures(detector: Detector, data: Path, split: str, portraits: int, crops: int) -> dict[str, float]:
    faceless = [file for file in _shuffled(data / "faceless.csv", "train") if not trained_on(file)]
    return (
        in_scenes(detector, read_scenes(data / "wider.csv", split))
        | in_portraits(detector, Photos(data, split).portraits(portraits))
        | {
            "FairFace crops": with_a_face(detector, _shuffled(data / "fairface.csv", split)[:crops]),
            "Animals and landscapes with a face (a few show people)": with_a_face(detector, faceless[:crops]),
        }
    )


def main(data: Path, model: Path | None = None, split: str = "test", portraits: int = 200, crops: int = 2500) -> None:
    """DATA holds wider.csv, aaf.csv, fairface.csv and faceless.csv. Tune on --split val, report test."""
    claim_process()
    shares = figures(Folder(model).stage("detector"), data, split, portraits, crops)
    show(f"Detection on {split}", {name: {"%": 100 * share} for name, share in shares.items()})


if __name__ == "__main__":
    typer.run(main)
