"""Bounds the memory for bodies, in each worker, and for the pixels of large photos, across all workers."""

import ctypes
import math
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from agelens.api.problems import BusyError
from agelens.vision.decode import Header

Claim = Callable[[int], None]  # takes this many bytes more, or gives them back if negative
_POLL = 0.01  # seconds

# Bytes, from measured peaks.
_PYRAMID_A_PIXEL = 4
_PROGRESSION_A_PIXEL = 12  # the photo, the changed copy, and that as an image and as a file
_PROGRESSION = 2**25  # whatever the photo's size
_PREVIEW_A_PIXEL = 10  # of the preview: as an array, as an image and as a file
_SEARCH_A_PLACE = 4096  # for each square of side min_face
_MOST_PLACES = 200**2


def to_predict(header: Header, min_face: int | None = None) -> int:
    """The peak, in bytes. The default `min_face` makes a search too small to count."""
    places = min(header.pixels // min_face**2, _MOST_PLACES) if min_face else 0
    return max(header.decode_bytes, _PYRAMID_A_PIXEL * header.pixels + _SEARCH_A_PLACE * places)


def to_progress(header: Header) -> int:
    return max(header.decode_bytes, _PROGRESSION + _PROGRESSION_A_PIXEL * header.pixels)


def to_preview(header: Header, long_side: int) -> int:
    return max(
        header.decode_bytes, _PYRAMID_A_PIXEL * header.pixels + _PREVIEW_A_PIXEL * min(header.pixels, long_side**2)
    )


class BodyMemory:
    """The uploads and undelivered answers that one worker holds. Only the event loop touches it."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = self._free = max_bytes
        # Small bodies may overdraw a little, so that large ones never crowd them out.
        self._small, self._overdraft = max_bytes // 256, max_bytes // 32

    @contextmanager
    def held(self) -> Iterator[Claim]:
        """Bytes are claimed as they arrive; a header's promise claims none."""
        held = 0

        def claim(count: int) -> None:
            nonlocal held
            if count > max(0, self._free + self._overdraft * (held + count <= self._small)):
                raise BusyError("The service holds as much data as it can. Try again shortly.")
            self._free -= count
            held += count

        try:
            yield claim
        finally:
            self._free += held


class PhotoMemory:
    """Shares of half of `max_bytes` each: one a core, and two at least.

    Each is a lock in a folder that all workers see, so the system frees it if its holder is killed.
    """

    def __init__(self, max_bytes: int, cores: int, shared: Path) -> None:
        self._share_bytes = max_bytes / 2
        self._turn = FileLock(shared / "large-photo.lock")
        self._shares = [FileLock(shared / f"share-{number}.lock") for number in range(max(2, cores))]

    @contextmanager
    def held(self, count: int, check_wanted: Callable[[], None]) -> Iterator[None]:
        """Waits for the shares, unless `check_wanted` raises meanwhile."""
        with ExitStack() as shares:
            # One photo gathers at a time, so none starves and no two hold half of what each needs.
            with _any_of([self._turn], check_wanted):
                for _ in range(math.ceil(count / self._share_bytes)):
                    shares.enter_context(_any_of(self._shares, check_wanted))
            shares.callback(_return_freed_memory)
            yield


def _return_freed_memory() -> None:
    """glibc would keep about 100 MB of what a large photo has freed, which no share accounts for."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _any_of(locks: list[FileLock], check_wanted: Callable[[], None]) -> ExitStack:
    while True:
        check_wanted()
        for lock in locks:
            if not lock.is_locked:  # by this thread
                with suppress(Timeout), ExitStack() as taken:
                    taken.enter_context(lock.acquire(blocking=False))
                    return taken.pop_all()
        time.sleep(_POLL)
