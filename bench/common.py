"""Timing and printing."""

import os
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
import psutil


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_ms[Item](work: Callable[[Item], object], items: Iterable[Item]) -> float:
    return 1000 * statistics.median(seconds(lambda: work(item)) for item in items)  # noqa: B023


def show(title: str, rows: dict[str, Any]) -> None:
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(f"\n{title}\n{table.to_string(float_format='{:.2f}'.format, na_rep='')}", flush=True)


CORES = sorted(os.sched_getaffinity(0))


@contextmanager
def on_cores(cores: list[int]) -> Iterator[None]:
    """Processes started meanwhile keep these cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def resident_mb(pid: int) -> list[float]:
    """Of a process and each of its descendants."""
    sizes = []
    try:
        for process in (parent := psutil.Process(pid), *parent.children(recursive=True)):
            sizes.append(process.memory_info().rss / 1e6)
    except psutil.NoSuchProcess:
        pass
    return sizes
