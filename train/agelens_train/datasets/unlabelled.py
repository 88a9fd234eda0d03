"""Photos without labels, for a teacher to label."""

from pathlib import Path

from agelens.files.photos import photos_under
from agelens_train.datasets.labels import parse_split
from agelens_train.datasets.records import Skipped
from agelens_train.datasets.table import Table


def read_unlabelled(source: Path) -> tuple[list[Path], list[Skipped]]:
    """From a folder, or from a CSV with a column `file`; where that has a `split`, only its train rows."""
    if source.is_dir():
        return list(photos_under([source])), []
    table = Table.read(source, ("file",), ("split",))
    read = list(
        table.parsed(lambda row: table.photo(row["file"]) if parse_split(row["split"]) in ("train", "") else None)
    )
    photos = dict.fromkeys(item for item in read if isinstance(item, Path))
    return list(photos), [item for item in read if isinstance(item, Skipped)]
