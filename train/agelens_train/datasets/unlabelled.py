"""Photos without labels, for a teacher to label."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from agelens.files.photos import photos_under
from agelens_train.errors import DataError


def read_unlabelled(source: Path) -> Iterator[Path]:
    """From a folder, or from a CSV with a column `file`; where that has a `split`, only its train rows."""
    if source.is_dir():
        return photos_under([source])
    rows = pd.read_csv(source, dtype=str, keep_default_na=False, encoding_errors="replace", on_bad_lines="warn")
    if "file" not in rows:
        raise DataError(f"{source} is neither a folder nor a comma-separated table with a column named file.")
    rows = rows[rows["split"].isin(("train", ""))] if "split" in rows else rows
    return (path for name in rows["file"].unique() if (path := source.parent / name).is_file())
