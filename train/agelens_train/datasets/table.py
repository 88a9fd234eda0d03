"""Reads a CSV that lists photos, as spreadsheets save it."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PureWindowsPath
from unicodedata import normalize

import charset_normalizer

from agelens_train.datasets.columns import HEADINGS, Columns, choose_columns, places_of
from agelens_train.datasets.records import Skipped
from agelens_train.errors import DataError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets write; a wider guess misreads short files
_HEADER_WITHIN = 50  # lines


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str
    header: list[str]
    rows: dict[int, list[str]]  # by line; none is shorter than the header
    places: dict[str, int]  # of each meaning that has a column

    @classmethod
    def read(cls, path: Path, required: Sequence[str], optional: Sequence[str], person: str | None = None) -> Table:
        """`required` and `optional` are meanings in HEADINGS; `person` is the heading of the group."""
        text = str(charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1).best() or "")
        delimiter, header_row, header = _find_header(path, text, required)
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
        rows = {}
        try:
            for row in islice(reader, header_row + 1, None):
                if "".join(row).strip() and row != header:
                    rows[reader.line_num] = row + [""] * (len(header) - len(row))
            places = choose_columns(header, list(rows.values()), (*required, *optional), person)
        except csv.Error as error:
            raise DataError(f"{path.name} line {reader.line_num}: {error}. Is a quote left open?") from error
        except DataError as error:
            raise DataError(f"{path.name}: {error}") from error
        return cls(path, delimiter, header, rows, places)

    @property
    def columns(self) -> Columns:
        titles = [title.strip() for title in self.header]
        ignored = [title for at, title in enumerate(titles) if title and at not in self.places.values()]
        return Columns({meaning: titles[at] for meaning, at in self.places.items()}, ignored)

    def parsed[Parsed](self, parse: Callable[[dict[str, str]], Parsed]) -> Iterator[Parsed | Skipped]:
        """`parse` takes a row's cells by meaning. Its ValueError skips the row, and its DataError refuses the table."""
        for line, row in self.rows.items():
            where = f"{self.path.name} line {line}"
            try:
                if "".join(row[len(self.header) :]).strip():
                    raise ValueError(
                        f"more cells than the header has; put quotes around cells that hold {self.delimiter!r}"
                    )
                yield parse(dict.fromkeys(HEADINGS, "") | {name: row[at].strip() for name, at in self.places.items()})
            except DataError as error:
                raise DataError(f"{where}: {error}") from error
            except ValueError as error:
                yield Skipped(where, str(error))

    def photo(self, cell: str) -> Path:
        """Relative to the table. Of a path from a Windows drive, the longest tail that exists there."""
        if not cell:
            raise ValueError("the file name is missing")
        folder = self.path.parent
        # macOS stores accents apart from their letters, so a typed name can differ from an equal-looking file's.
        for name in dict.fromkeys((cell, normalize("NFC", cell), normalize("NFD", cell))):
            windows = PureWindowsPath(name)
            tails = [windows.parts[start:] for start in range(1, len(windows.parts))] if windows.drive else []
            for path in (folder / name.replace("\\", "/"), *(folder.joinpath(*tail) for tail in tails)):
                if len(path.name.encode()) < 256 and path.is_file():
                    return path
        raise ValueError(f"there is no file {cell[:200]!r}")


def _find_header(table: Path, text: str, required: Sequence[str]) -> tuple[str, int, list[str]]:
    """The early row, under any delimiter, that names the required columns and the most others."""
    start, headers = text[: csv.field_size_limit()], []
    for delimiter in ",;\t|":
        rows = csv.reader(io.StringIO(start, newline=""), delimiter=delimiter, skipinitialspace=True)
        for number, row in enumerate(islice(rows, _HEADER_WITHIN)):
            if all(places_of(meaning, row) for meaning in required):
                headers.append((delimiter, number, row))
    if not headers:
        names = f"column{'s' * (len(required) > 1)} {' and '.join(required)}"
        raise DataError(f"{table} is not a CSV with a header row that names the {names}.")
    return max(headers, key=lambda found: (sum(bool(places_of(each, found[2])) for each in HEADINGS), -found[1]))
