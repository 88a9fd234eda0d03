"""Reads labels from file names, in UTKFace's, FG-NET's or All-Age-Faces' own scheme."""

import re
from collections.abc import Iterator
from pathlib import Path

from agelens.files.photos import photos_under
from agelens_train.datasets.labels import parse_age
from agelens_train.datasets.records import Record, Skipped

_UTKFACE = re.compile(r"(\d{1,3})_([01])_(?:([0-4])?_)?\d{8,}")
_FGNET = re.compile(r"(\d{3})a(\d\d)[a-z]?\.")
_AAF = re.compile(r"(\d{5})a(\d\d)\.")
_UTKFACE_ETHNICITIES = {"0": "white", "1": "black", "2": "asian", "3": "indian", "4": "other"}
_LAST_AAF_FEMALE = 7380


def read_folder(folder: Path) -> Iterator[Record | Skipped]:
    for path in photos_under([folder]):
        try:
            yield _record(path)
        except ValueError as error:
            yield Skipped(str(path), str(error))


def _record(path: Path) -> Record:
    name = path.name.lower()
    if match := _UTKFACE.match(name):
        return Record(path, *parse_age(match[1]), float(match[2] == "0"), _UTKFACE_ETHNICITIES.get(match[3], ""))
    if match := _FGNET.match(name):
        return Record(path, *parse_age(match[2]), group=match[1])
    if match := _AAF.match(name):
        return Record(path, *parse_age(match[2]), float(int(match[1]) > _LAST_AAF_FEMALE))
    raise ValueError("its name is not in UTKFace's, FG-NET's or AAF's scheme")
