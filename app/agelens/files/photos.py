"""Finds photos in folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

PHOTO_SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".heic", ".heif", ".hif", ".avif", ".tif", ".tiff",
    ".bmp", ".gif",
)  # fmt: skip


def photos_under(paths: Iterable[Path]) -> Iterator[Path]:
    """Files as given; from folders, in a fixed order, what is named like a photo and not hidden."""
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        # A folder that cannot be listed is passed on, so that it is reported like any bad file.
        unlisted: list[OSError] = []
        for folder, subfolders, names in os.walk(path, onerror=unlisted.append):
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            for name in sorted(names):
                if name.lower().endswith(PHOTO_SUFFIXES) and not name.startswith("."):
                    yield Path(folder, name)
        yield from (Path(error.filename) for error in unlisted)
