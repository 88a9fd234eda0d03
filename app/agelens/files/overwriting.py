"""The one rule for every file that a command writes: never replace an input, or a file that agelens did not write."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path
from typing import BinaryIO

from agelens.errors import OptionError

ANNOTATED_MARK = "agelens annotated copy"
FIGURE_MARK = "agelens figure"
_MARK_WITHIN = 4096  # bytes


class Written(Enum):
    """Each kind of output, by the mark near its start that tells it from a user's own file."""

    rows = (
        rb"\Aface +age +\S+ range +gender +(?:passed +)?box +flags +file\n"
        rb"|\Afile,face,x,y,width,height,detection_confidence,[\w,]+,error(?:,omitted(?:,passed_\d+)*)?\r\n"
        rb"|\A\[(?:\n\]\n)?\Z"
        rb'|\A(?:\[\n)?\{"file": ?"(?:[^"\\]|\\.)*", ?"(?:result":\{"model"|error": \{"code")'
    )
    tracks = (
        rb"\Atrack +start +end +frames +age +\S+ range +gender(?: +passed)?\n"
        rb"|\Atrack,start,end,frames,age,[\w,]+,gender_confidence(?:,passed_\d+)*\r\n"
        rb"|\A\[\n\]\n\Z"
        rb'|\A(?:\[\n)?\{"track":0,"start":'
    )
    journal = rb"\A[0-9a-f]{16}\n"
    lock = rb"\A\Z"
    annotated = ANNOTATED_MARK.encode()
    progressed = rb'CreatorTool="agelens age progression'
    report = rb"<title>agelens evaluation</title>"
    figure = FIGURE_MARK.encode()

    def marks(self, path: Path) -> bool:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return bool(re.search(self.value, file.read(_MARK_WITHIN)))


def check_outputs(outputs: Iterable[tuple[Path, Written]], inputs: Iterable[Path]) -> None:
    """Call before any work. Files are compared by identity, so links and other spellings do not get past it."""
    replaced = {}
    for path, kind in outputs:
        if path.is_dir():
            raise OptionError(f"{path} is a folder. Choose another name for the output.")
        if path.is_file():  # a pipe or a device loses nothing
            if path.stat().st_size and not kind.marks(path):
                raise OptionError(f"{path} would be overwritten, and agelens did not write it. Choose another place.")
            replaced[_identity(path)] = path
    for path in inputs if replaced else ():
        if os.path.isfile(path) and (output := replaced.get(_identity(path))):  # noqa: PTH113 (never raises)
            raise OptionError(f"{output} would be overwritten, and it is an input. Choose another place.")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """The file appears complete or not at all, so a failed run leaves the earlier output as it was."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        with path.open("wb") as stream:
            yield stream
        return
    unfinished = path.with_name(f".agelens-{os.urandom(8).hex()}")
    try:
        with unfinished.open("xb") as file:
            if path.exists():
                shutil.copymode(path, unfinished)  # an output that was made private stays so
            yield file
        unfinished.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        unfinished.unlink(missing_ok=True)
