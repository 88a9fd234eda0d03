"""Finds photos in folders, and tells them from videos."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from agelens.errors import AgelensError, FileError, NotAnImageError, TooLargeError

PHOTO_SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".heic", ".heif", ".hif", ".avif", ".tif", ".tiff",
    ".bmp", ".gif",
)  # fmt: skip
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".avi")


def photos_under(paths: Iterable[Path], videos: set[Path] | None = None) -> Iterator[Path]:
    """Files as given; from folders, in a fixed order, what is named like a photo and not hidden.

    The videos that are passed over are added to `videos`.
    """
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        # A folder that cannot be listed is passed on, so that it is reported like any bad file.
        unlisted: list[OSError] = []
        for folder, subfolders, names in os.walk(path, onerror=unlisted.append):
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            for name in sorted(name for name in names if not name.startswith(".")):
                if name.lower().endswith(PHOTO_SUFFIXES):
                    yield Path(folder, name)
                elif videos is not None and name.lower().endswith(VIDEO_SUFFIXES):
                    videos.add(Path(folder, name))
        yield from (Path(error.filename) for error in unlisted)


def explained(error: AgelensError | OSError, file: Path) -> AgelensError:
    """Why a file could not be read as a photo, as a command reports it."""
    if isinstance(error, OSError):
        return FileError(f"{error.strerror or error}.")
    if isinstance(error, NotAnImageError | TooLargeError) and file.name.lower().endswith(VIDEO_SUFFIXES):
        return NotAnImageError("This is a video. `agelens track` reads videos.")
    return error
