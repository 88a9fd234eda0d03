"""Which column of a table holds what, by the headings that people give them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath

from agelens_train.datasets.labels import word
from agelens_train.errors import DataError

_PEOPLE = (
    "person", "subject", "participant", "patient", "individual", "identity", "volunteer", "respondent", "child",
    "student", "employee", "member", "customer", "client", "user",
)  # fmt: skip
_OF_A_PERSON = ("id", "", "code", "number", "no", "nr", "name")
_LOOSE = ("fullname", "name", "id", "lastname", "surname", "firstname")
# For each meaning, its headings in ranks. The first rank that a table has wins, and two of one rank are ambiguous.
HEADINGS: dict[str, list[tuple[str, ...]]] = {
    "file": [
        ("file",),
        ("filename", "filepath", "path", "image", "imagepath", "photo"),
        ("imagefile", "imagename", "photofile", "photoname", "photopath", "picture", "img"),
        ("name",),
    ],
    "age": [("age",), ("ageyears", "years", "ageband", "agegroup")],
    "gender": [("gender",), ("sex",)],
    "ethnicity": [("ethnicity",), ("race",)],
    "group": [(each,) for each in ("group", *(who + end for who in _PEOPLE for end in _OF_A_PERSON), *_LOOSE)],
    "split": [("split",)],
}


@dataclass(frozen=True)
class Columns:
    used: dict[str, str]  # the heading of each meaning
    ignored: list[str]


def places_of(meaning: str, header: Sequence[str]) -> list[list[int]]:
    """The columns whose heading can have this meaning, rank by rank."""
    letters = [re.sub("[^a-z]", "", word(title)) for title in header]
    ranks = ([at for at, each in enumerate(letters) if each in rank] for rank in HEADINGS[meaning])
    return [[at for at in places if word(header[at]) == meaning] or places for places in ranks if places]


def choose_columns(
    header: Sequence[str], rows: Sequence[Sequence[str]], meanings: Sequence[str], person: str | None
) -> dict[str, int]:
    """The place of each of `meanings` that the table has. `person` is the heading that the user gave for the group."""
    chosen: dict[str, int] = {}
    for meaning in meanings:
        ranks = places_of(meaning, header)
        if meaning == "group":
            named = [at for at, title in enumerate(header) if person and word(title) == word(person)]
            people = ([at for at in places if _names_people(header[at], at, chosen["file"], rows)] for places in ranks)
            ranks = [places for places in (named, *people) if places]
        if ranks and len(ranks[0]) > 1:
            titles = " and ".join(repr(header[at]) for at in ranks[0])
            raise DataError(f"the columns {titles} could both be the {meaning}. Rename or remove one.")
        if ranks:
            chosen[meaning] = ranks[0][0]
    return chosen


def _names_people(title: str, at: int, file_at: int, rows: Sequence[Sequence[str]]) -> bool:
    """A column can be empty, a `name` can be the file's, and an `id` can be the row's."""
    filled = [(word(row[at]), PureWindowsPath(word(row[file_at]))) for row in rows if word(row[at])]
    if at == file_at or all(cell in (file.name, file.stem) for cell, file in filled):
        return False
    return word(title) != "id" or len({cell for cell, _ in filled}) < len(filled)
