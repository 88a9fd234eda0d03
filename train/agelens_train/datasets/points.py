"""Face points that lie beside a data set's photos, in its authors' own layout."""

from pathlib import Path

import numpy as np

from agelens.aging.points import COUNT
from agelens.arrays import Floats

INNER_COUNT = 49


def fgnet_points(photo: Path) -> Floats | None:
    """From points/001a02.pts, for images/001A02.JPG."""
    return _read(photo.parent.parent / "points" / f"{photo.stem.lower()}.pts", COUNT)


def aaf_points(photo: Path) -> Floats | None:
    return _read(photo.with_suffix(".txt"), INNER_COUNT)


def _read(file: Path, count: int) -> Floats | None:
    """None if the file is absent or does not hold `count` pairs of numbers."""
    try:
        text = file.read_text(encoding="utf-8-sig")
        return np.array(text.rpartition("{")[2].partition("}")[0].split(), float).reshape(count, 2)
    except FileNotFoundError, ValueError:
        return None
