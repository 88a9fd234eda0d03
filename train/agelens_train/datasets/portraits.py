"""Labelled photos of one person each, from any mix of tables and folders."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from agelens_train.datasets.folders import read_folder
from agelens_train.datasets.records import Record, Skipped
from agelens_train.datasets.table import read_table
from agelens_train.errors import DataError


def counts(rows: pd.DataFrame) -> dict[str, int]:
    """Photos by source."""
    return {str(source): int(count) for source, count in rows["source"].value_counts(sort=False).items()}


def read_portraits(sources: Sequence[Path], estimated: Sequence[Path] = ()) -> tuple[pd.DataFrame, list[Skipped]]:
    """One row a photo, with Record's columns, `source` and `estimated`; and the rows that cannot be used."""
    tables: list[pd.DataFrame] = []
    skipped: list[Skipped] = []
    for source in (*sources, *estimated):
        read = list(read_folder(source) if source.is_dir() else read_table(source))
        records = [item for item in read if isinstance(item, Record)]
        skipped += [item for item in read if isinstance(item, Skipped)]
        if not records:
            cause = f" The first of {len(read)}, {read[0][0]}: {read[0][1]}." if read else ""
            raise DataError(f"{source} has no usable photo.{cause}")
        name = source.resolve().stem
        taken = {table["source"].iloc[0] for table in tables}
        name = f"{name} {len(tables) + 1}" if name in taken else name
        tables.append(pd.DataFrame(records).assign(source=name, estimated=source in estimated))
    rows = pd.concat(tables or [pd.DataFrame(columns=[*Record._fields, "source", "estimated"])], ignore_index=True)
    repeated = rows.duplicated("path")
    skipped += [
        Skipped(str(path), "it is listed more than once; the first row counts") for path in rows["path"][repeated]
    ]
    return rows[~repeated].reset_index(drop=True), skipped
