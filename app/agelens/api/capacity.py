"""Bounds the work that one worker takes on, and keeps large photos out of the way of small ones."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from starlette.requests import ClientDisconnect

from agelens.api.memory import PhotoMemory
from agelens.api.problems import BusyError
from agelens.api.settings import Settings
from agelens.errors import AgelensError, TooLargeError

Reserve = Callable[[int], None]  # work tells it its peak in bytes, once, before it takes them
type Work[Result] = Callable[[Reserve], Result]

_ORDINARY_BYTES = 128 * 2**20  # enough for a 12-megapixel JPEG
_ALWAYS_ROOM_FOR = 4  # jobs a thread, however slow they are
_REMEMBERED = 32
_FULL = "The service is full. Try again shortly."


class _NotOrdinary(BaseException):
    """Ends work that belongs in the other lane. No Exception, which would be taken for a decoder's failure."""


class Lane:
    """Jobs in line for some threads, and what recent ones cost, which depends on the bundle, photos and machine."""

    def __init__(self, name: str, threads: int, first_guess: float) -> None:
        self.pool, self._threads = ThreadPoolExecutor(threads, name), threads
        self.jobs = 0
        self.seconds = deque([first_guess], _REMEMBERED)

    def is_short(self) -> bool:
        return self.jobs < _ALWAYS_ROOM_FOR * self._threads

    def expected_wait(self) -> float:
        return self.jobs / self._threads * sum(self.seconds) / len(self.seconds)


class Capacity:
    """Its counts are touched only from the event loop, so they need no lock."""

    def __init__(self, settings: Settings, threads: int, shared: Path | None, cores: int) -> None:
        self.settings = settings
        self.ordinary = Lane("ordinary", threads, first_guess=0.01)
        # With no folder for locks, it is the single thread that makes large photos take turns.
        self.large = Lane("large", threads if shared else 1, first_guess=1)
        self.photo_memory = PhotoMemory(settings.max_photo_memory, cores, shared) if shared else None

    def check(self, lane: Lane) -> float:
        """Refuses a newcomer, or gives the seconds after which it should give up, as the guess was wrong."""
        if self.settings.max_queue:
            if self.ordinary.jobs + self.large.jobs >= self.settings.max_queue:
                raise BusyError(_FULL)
        elif not lane.is_short():
            if lane.expected_wait() > self.settings.max_wait:
                raise BusyError(_FULL)
            return 2 * self.settings.max_wait
        return math.inf


class Ticket:
    """One request's place. Its photos run one at a time, so that other requests get their turn in between."""

    def __init__(self, capacity: Capacity) -> None:
        capacity.check(capacity.ordinary)  # refuse before the upload, not after
        self._capacity = capacity
        self._begun = self._abandoned = False
        self._job: Future[Any] | None = None

    def abandon(self) -> None:
        """The client has left: drop whatever has not begun."""
        self._abandoned = True
        if self._job:
            self._job.cancel()

    async def run[Result](self, work: Work[Result], is_photo: bool = True) -> Result:
        """Run off the event loop. Once one photo is done, the request's others are never refused."""
        outcome = await self._run_in(self._capacity.ordinary, work)
        if isinstance(outcome, _NotOrdinary):
            outcome = await self._run_in(self._capacity.large, work)
        self._begun |= is_photo
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    async def _run_in[Result](self, lane: Lane, work: Work[Result]) -> Result | BaseException:
        deadline = math.inf if self._begun else time.monotonic() + self._capacity.check(lane)
        self._check_wanted()
        lane.jobs += 1
        try:
            self._job = job = lane.pool.submit(self._timed, lane, work, deadline)
            outcome, seconds = await asyncio.wrap_future(job)
        except asyncio.CancelledError:
            self._check_wanted()
            raise
        finally:
            lane.jobs -= 1
            self._job = None
        self._check_wanted()
        if not isinstance(outcome, _NotOrdinary):
            lane.seconds.append(seconds)
        return outcome

    def _check_wanted(self) -> None:
        if self._abandoned:
            raise ClientDisconnect

    def _timed[Result](self, lane: Lane, work: Work[Result], deadline: float) -> tuple[Result | BaseException, float]:
        """A failure is returned, since its time counts too: a photo may be decoded whole and then refused."""
        start = time.monotonic()
        if start > deadline:
            raise BusyError(_FULL)
        with ExitStack() as held:
            try:
                return work(lambda count: self._reserve(lane, count, held)), time.monotonic() - start
            except (AgelensError, ClientDisconnect, _NotOrdinary) as error:
                # Its frames hold pixels and copies of the file, which must go before their memory is given back.
                error.__traceback__ = error.__cause__ = error.__context__ = None
                return error, time.monotonic() - start

    def _reserve(self, lane: Lane, count: int, held: ExitStack) -> None:
        capacity, most = self._capacity, self._capacity.settings.max_photo_memory
        if count > most:
            raise TooLargeError(
                f"The image would take {count / 2**20:,.0f} MiB of memory; the limit is {most / 2**20:,.0f} MiB. "
                "Send it with fewer pixels."
            )
        if lane is capacity.ordinary:
            if count > _ORDINARY_BYTES:
                raise _NotOrdinary
        elif capacity.photo_memory:
            held.enter_context(capacity.photo_memory.held(count, self._check_wanted))
