"""The queue's bound and the shares of memory, with stand-ins for photos of any cost."""

import asyncio
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from agelens.api.capacity import Capacity, Ticket
from agelens.api.memory import BodyMemory, PhotoMemory
from agelens.api.problems import BusyError
from agelens.api.settings import Settings


def answered(capacity, clients, seconds_held=0.0):
    """How many of a burst are answered, when none of them can finish before all have come."""
    gate = threading.Event()

    async def client():
        return await Ticket(capacity).run(lambda reserve: gate.wait())

    async def burst():
        tasks = [asyncio.create_task(client()) for _ in range(clients)]
        await asyncio.sleep(seconds_held)
        gate.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    outcomes = asyncio.run(burst())
    assert all(each is True or isinstance(each, BusyError) for each in outcomes)
    return outcomes.count(True)


def worker(recent_seconds=None, **settings):
    capacity = Capacity(Settings(**settings), 1, None, 1)
    capacity.ordinary.seconds.extend([recent_seconds] * 99 if recent_seconds else [])
    return capacity


@pytest.mark.parametrize(("seconds", "room"), [(0.004, 200), (0.06, 84), (0.3, 17), (9, 4)])
def test_the_line_holds_five_seconds_of_work_and_four_photos_at_least(seconds, room):
    assert answered(worker(seconds), 200) == room


def test_the_cost_is_learnt():
    capacity = worker(max_wait=1)
    assert answered(capacity, 1, seconds_held=0.5) == 1
    assert 4 <= answered(capacity, 50) < 10
    assert answered(worker(max_wait=1), 50) == 50


def test_those_let_in_on_too_low_a_guess_give_up():
    assert answered(worker(0.0001, max_wait=0.05), 50, seconds_held=0.2) == 4


def test_max_queue_counts_requests_whatever_they_cost():
    assert answered(worker(9, max_queue=30), 50) == answered(worker(0.001, max_queue=30), 50) == 30


def test_what_a_large_photo_took_to_read_its_header_is_freed_while_it_waits():
    copies = []

    def work(reserve):
        alive = [each() is not None for each in copies]
        copy = threading.Event()
        copies.append(weakref.ref(copy))
        reserve(2**29)
        return alive

    assert asyncio.run(Ticket(worker()).run(work)) == [False]


def test_large_bodies_leave_room_for_small_ones():
    memory = BodyMemory(256_000)
    with memory.held() as large, memory.held() as small:
        large(256_000)
        small(1000)
        for claim in (large, small):
            with pytest.raises(BusyError):
                claim(1)


def test_workers_together_never_hold_more_than_the_photo_memory(tmp_path):
    held, totals = [], []

    def work(count):
        with PhotoMemory(100, 2, tmp_path).held(count, lambda: None):
            held.append(count)
            time.sleep(0.02)
            totals.append(sum(held))
            held.remove(count)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [50, 100, 30, 51, 50, 50, 90, 10] * 2))
    assert max(totals) == 100


def test_two_middling_photos_run_side_by_side(tmp_path):
    meeting = threading.Barrier(2, timeout=30)

    def work(count):
        with PhotoMemory(100, 2, tmp_path).held(count, lambda: None):
            return meeting.wait()

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(work, [50, 50])) == [0, 1]
