"""Photos with face boxes, as in WIDER FACE: a CSV of file, x, y, width, height, invalid, split."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from agelens.arrays import Floats

_BOX = ["x", "y", "width", "height"]


@dataclass(frozen=True)
class Scene:
    path: Path
    boxes: Floats  # (faces, 4)
    valid: Floats  # (faces,), False where the labellers could not make out the face


def holds_scenes(table: Path) -> bool:
    return table.is_file() and table.read_bytes().startswith(b"file,x,y,width,height,invalid,split")


def is_set_aside(name: str) -> bool:
    """One name in ten, for a set that has no `val` rows."""
    return zlib.crc32(name.encode()) % 10 == 0


def trained_on(faceless: Path) -> bool:
    """The detector never sees a tenth of the faceless photos, on which its false faces are then counted."""
    return not is_set_aside(f"{faceless.parent.name}/{faceless.name}")


def read_scenes(table: Path, split: str) -> list[Scene]:
    """WIDER has no `val`, so a tenth of `train`, chosen by file name, is set aside as that."""
    rows = pd.read_csv(table)
    set_aside = rows["file"].map(is_set_aside)
    rows.loc[(rows["split"] == "train") & set_aside, "split"] = "val"
    rows = rows[((rows["split"] == split) | (split == "all")) & (rows[_BOX[2:]].min(axis=1) > 0)]
    return [
        Scene(table.parent / str(name), faces[_BOX].to_numpy(np.float64), faces["invalid"].to_numpy() == 0)
        for name, faces in rows.groupby("file", sort=False)
    ]
