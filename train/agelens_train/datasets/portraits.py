"""Labelled photos of one person each, from any mix of tables and folders."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from agelens_train.datasets.columns import Columns
from agelens_train.datasets.folders import read_folder
from agelens_train.datasets.labels import parse_age, parse_gender, parse_split, word
from agelens_train.datasets.records import Record, Skipped
from agelens_train.datasets.table import Table
from agelens_train.errors import DataError

_REQUIRED, _OPTIONAL = ("file", "age"), ("gender", "ethnicity", "group", "split")


class Portraits(NamedTuple):
    rows: pd.DataFrame  # one a photo, with Record's columns, `source` and `estimated`
    skipped: list[Skipped]
    columns: dict[str, Columns]  # of each source that is a table


def counts(rows: pd.DataFrame) -> dict[str, int]:
    """Photos by source."""
    return {str(source): int(count) for source, count in rows["source"].value_counts(sort=False).items()}


def read_portraits(sources: Sequence[Path], estimated: Sequence[Path] = (), person: str | None = None) -> Portraits:
    """`person` is the heading of the column that says who is shown, in the tables that have it."""
    columns: dict[str, Columns] = {}
    tables: list[pd.DataFrame] = []
    skipped: list[Skipped] = []
    for source in (*sources, *estimated):
        table = None if source.is_dir() else Table.read(source, _REQUIRED, _OPTIONAL, person)
        read = list(table.parsed(partial(_record, table)) if table else read_folder(source))
        records = [item for item in read if isinstance(item, Record)]
        skipped += [item for item in read if isinstance(item, Skipped)]
        if not records:
            cause = f" The first of {len(read)}, {read[0][0]}: {read[0][1]}." if read else ""
            raise DataError(f"{source} has no usable photo.{cause}")
        name = source.resolve().stem
        taken = {each["source"].iloc[0] for each in tables}
        name = f"{name} {len(tables) + 1}" if name in taken else name
        tables.append(pd.DataFrame(records).assign(source=name, estimated=source in estimated))
        if table:
            columns[name] = table.columns
    if person and not any(word(each.used.get("group", "")) == word(person) for each in columns.values()):
        headings = dict.fromkeys(title for each in columns.values() for title in (*each.used.values(), *each.ignored))
        raise DataError(f"--person names {person!r}, but the columns are: {', '.join(headings) or 'none'}.")
    rows = pd.concat(tables or [pd.DataFrame(columns=[*Record._fields, "source", "estimated"])], ignore_index=True)
    repeated = rows.duplicated("path")
    skipped += [
        Skipped(str(path), "it is listed more than once; the first row counts") for path in rows["path"][repeated]
    ]
    return Portraits(rows[~repeated].reset_index(drop=True), skipped, columns)


def _record(table: Table, cells: dict[str, str]) -> Record:
    if re.fullmatch(r"-?\d+([.,]0+)?|true|false", cells["gender"].lower()):
        raise DataError(
            f"the gender {cells['gender']!r} is ambiguous, because data sets disagree on which number is which. "
            "Write female and male, or F and M."
        )
    return Record(
        table.photo(cells["file"]),
        *parse_age(cells["age"]),
        parse_gender(cells["gender"]),
        word(cells["ethnicity"]),
        word(cells["group"]),
        parse_split(cells["split"]),
    )
