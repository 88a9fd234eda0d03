"""Bounds what one worker takes on: jobs in line, bytes held, and very large photos at a time."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from agelens.api.problems import BusyError
from agelens.vision.decode import Admit, Header

Result = TypeVar("Result")
_VERY_LARGE = 16_000_000  # pixels


class Capacity:
    """The counters are touched only from the event loop, so they need no lock."""

    def __init__(self, threads: int, max_jobs: int, max_bytes: int, shared: Path) -> None:
        self._pool = ThreadPoolExecutor(threads, "inference")
        self._free_jobs, self._free_bytes = max_jobs, max_bytes
        self._large_photo = FileLock(shared / "large-photo.lock")

    def check(self) -> None:
        if self._free_jobs <= 0:
            raise BusyError("The service is full. Try again shortly.")

    @contextmanager
    def job(self) -> Iterator[None]:
        self.check()
        self._free_jobs -= 1
        try:
            yield
        finally:
            self._free_jobs += 1

    @contextmanager
    def memory(self) -> Iterator[Callable[[int], None]]:
        """Yields a function that claims bytes as they arrive; a header's promise claims none."""
        held = 0

        def claim(count: int) -> None:
            nonlocal held
            if count > self._free_bytes:
                raise BusyError("The service holds as many uploads as it can. Try again shortly.")
            self._free_bytes -= count
            held += count

        try:
            yield claim
        finally:
            self._free_bytes += held

    async def run(self, work: Callable[[Admit], Result]) -> Result:
        """Run off the event loop. `work` reports a photo's header before it decodes the pixels."""
        return await asyncio.get_running_loop().run_in_executor(self._pool, self._taking_turns, work)

    def _taking_turns(self, work: Callable[[Admit], Result]) -> Result:
        # All workers share the lock, and the system frees it if its holder is killed.
        with ExitStack() as turn:

            def admit(header: Header) -> None:
                if header.pixels > _VERY_LARGE:
                    turn.enter_context(self._large_photo)

            return work(admit)
