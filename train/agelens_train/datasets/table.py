"""Reads a CSV of photos and labels, as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PureWindowsPath
from unicodedata import normalize

import charset_normalizer

from agelens_train.datasets.labels import parse_age, parse_gender, parse_split, word
from agelens_train.datasets.records import Record, Skipped
from agelens_train.errors import DataError

_NAMES = {
    "file": ("file", "filename", "filepath", "path", "image", "imagepath", "photo"),
    "age": ("age", "ageyears", "years", "ageband", "agegroup"),
    "gender": ("gender", "sex"),
    "ethnicity": ("ethnicity", "race"),
    "group": ("group", "person", "subject"),
    "split": ("split",),
}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets write; a wider guess misreads short files
_HEADER_WITHIN = 50  # lines


def read_table(table: Path) -> Iterator[Record | Skipped]:
    text = str(charset_normalizer.from_bytes(table.read_bytes(), cp_isolation=_ENCODINGS, threshold=1).best() or "")
    delimiter, header_row, header = _find_header(table, text)
    columns = _columns(table, header)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in islice(reader, header_row + 1, None):
            where = f"{table.name} line {reader.line_num}"
            if not "".join(row).strip() or row == header:
                continue
            cells = dict.fromkeys(_NAMES, "") | {name: row[at].strip() for name, at in columns.items() if at < len(row)}
            if "".join(row[len(header) :]).strip():
                yield Skipped(where, f"more cells than the header has; put quotes around cells that hold {delimiter!r}")
                continue
            if re.fullmatch(r"-?\d+([.,]0+)?|true|false", cells["gender"].lower()):
                raise DataError(
                    f"{where}: the gender {cells['gender']!r} is ambiguous, because data sets disagree on which "
                    "number is which. Write female and male, or F and M."
                )
            try:
                yield _record(table.parent, cells)
            except ValueError as error:
                yield Skipped(where, str(error))
    except csv.Error as error:
        raise DataError(f"{table.name} line {reader.line_num}: {error}. Is a quote left open?") from error


def _record(folder: Path, cells: dict[str, str]) -> Record:
    return Record(
        _photo_path(folder, cells["file"]),
        *parse_age(cells["age"]),
        parse_gender(cells["gender"]),
        word(cells["ethnicity"]),
        word(cells["group"]),
        parse_split(cells["split"]),
    )


def _photo_path(folder: Path, cell: str) -> Path:
    """Relative to the table. Of a path from a Windows drive, the longest tail that exists there."""
    if not cell:
        raise ValueError("the file name is missing")
    # macOS stores accents apart from their letters, so a typed name can differ from an equal-looking file's.
    for name in dict.fromkeys((cell, normalize("NFC", cell), normalize("NFD", cell))):
        windows = PureWindowsPath(name)
        tails = [windows.parts[start:] for start in range(1, len(windows.parts))] if windows.drive else []
        for path in (folder / name.replace("\\", "/"), *(folder.joinpath(*tail) for tail in tails)):
            if len(path.name.encode()) < 256 and path.is_file():
                return path
    raise ValueError(f"there is no file {cell[:200]!r}")


def _meaning(title: str) -> str | None:
    letters = re.sub("[^a-z]", "", word(title))
    return next((name for name, spellings in _NAMES.items() if letters in spellings), None)


def _find_header(table: Path, text: str) -> tuple[str, int, list[str]]:
    """The delimiter is the one under which some early row names both required columns."""
    start = text[: csv.field_size_limit()]
    for delimiter in ",;\t|":
        rows = csv.reader(io.StringIO(start, newline=""), delimiter=delimiter, skipinitialspace=True)
        for number, row in enumerate(islice(rows, _HEADER_WITHIN)):
            if {"file", "age"} <= set(map(_meaning, row)):
                return delimiter, number, row
    raise DataError(f"{table} is not a CSV with a header row that names the columns file and age.")


def _columns(table: Path, header: list[str]) -> dict[str, int]:
    """A column with the documented name wins over one with another spelling."""
    columns = {}
    for name in _NAMES:
        places = [at for at, title in enumerate(header) if _meaning(title) == name]
        places = [at for at in places if header[at].strip().lower() == name] or places
        if len(places) > 1:
            titles = " and ".join(repr(header[at]) for at in places)
            raise DataError(f"{table.name}: the columns {titles} could both be the {name}. Rename or remove one.")
        if places:
            columns[name] = places[0]
    return columns
