"""Remembers results and checkpoints on disk, each under a key of all that shapes it."""

import ast
import hashlib
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2
import joblib
import numpy as np
import PIL
import pillow_heif

import agelens
from agelens.bundle.stored import freeze, thaw
from agelens.process import claim_process
from agelens_train.parallel import in_parallel

_PHOTOS_A_CHUNK = 256
_ROOTS = (Path(agelens.__file__).parents[1], Path(__file__).parents[1])
_PHOTO_CODE = (
    "agelens/arrays.py",
    "agelens/limits.py",
    "agelens/vision/**/*.py",
    "agelens/aging/appearance.py",
    "agelens/aging/mesh.py",
    "agelens/aging/points.py",
    "agelens_train/augment.py",
    "agelens_train/coverings.py",
    "agelens_train/faces.py",
    "agelens_train/aging/*.py",
)
_NETWORK_CODE = (*_PHOTO_CODE, "agelens/aging/matte.py", "agelens_train/networks/*.py", "agelens_train/datasets/*.py")
_Frozen = tuple[Any, dict[str, bytes]]


def for_each_photo(
    function: Callable[..., Any], stage: object, items: Sequence[tuple[Any, ...]], cache: Path | None, title: str
) -> list[Any]:
    """`function(stage, *item)` for each item, whose first entry is a photo's path.

    A result is reused while the stage, the item, the file's size and time, and the code are the same.
    """
    frozen = freeze("stage", stage)
    digest = joblib.hash(frozen)
    memory = joblib.Memory(cache, verbose=0).cache(_run_chunk, ignore=["frozen", "items"])
    jobs = [(function, digest, frozen, chunk, (code_digest(), _fingerprint(chunk))) for chunk in _chunks(items)]
    return [result for part in in_parallel(memory, jobs, title) for result in part]


def checkpoint_folder(cache: Path, items: Sequence[tuple[Any, ...]], *settings: object) -> Path:
    """A folder that only a run with the same code, items and settings resumes from.

    An item is a file's path, then all that training knows of it, such as its labels and landmarks.
    """
    key = joblib.hash((code_digest(_NETWORK_CODE), _fingerprint(items), repr(settings)))
    folder = cache / "checkpoints" / str(key)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _chunks(items: Sequence[tuple[Any, ...]]) -> Iterator[Sequence[tuple[Any, ...]]]:
    """Cut where the names say so, not every n rows: a new row then disturbs only its own chunk."""
    start = 0
    for end, item in enumerate(items, 1):
        if end == len(items) or zlib.crc32(bytes(item[0])) % _PHOTOS_A_CHUNK == 0:
            yield items[start:end]
            start = end


def _fingerprint(chunk: Sequence[tuple[Any, ...]]) -> str:
    digest = hashlib.sha256()
    for path, *rest in chunk:
        status = path.stat()
        values = [value.tolist() if hasattr(value, "tolist") else value for value in rest]
        digest.update(ascii((str(path.absolute()), status.st_size, status.st_mtime_ns, values)).encode())
    return digest.hexdigest()


@lru_cache
def code_digest(patterns: tuple[str, ...] = _PHOTO_CODE) -> str:
    """Of the code, without its layout and comments, and of the libraries that cached results can depend on."""
    sources = sorted({file for root in _ROOTS for pattern in patterns for file in root.glob(pattern)})
    libraries = [library.__version__ for library in (cv2, np, PIL, pillow_heif)] + [version("onnxruntime")]
    return str(joblib.hash([libraries, [ast.dump(ast.parse(source.read_bytes())) for source in sources]]))


_thawed: dict[str, Any] = {}  # in each worker, the stage that it ran last


def _run_chunk(
    function: Callable[..., Any], digest: str, frozen: _Frozen, items: Sequence[tuple[Any, ...]], key: object
) -> list[Any]:
    if digest not in _thawed:
        _thawed.clear()
        _thawed[digest] = thaw("stage", frozen[0], frozen[1].__getitem__)
    claim_process()
    return [function(_thawed[digest], *item) for item in items]
