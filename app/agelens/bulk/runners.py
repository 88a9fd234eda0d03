"""Spreads a job over this machine's cores or a Ray cluster. Results come in order; memory stays level."""

import json
import logging
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, redirect_stdout
from functools import partial
from itertools import batched
from typing import Any

from agelens.bulk.job import Done, Job
from agelens.errors import OptionError
from agelens.process import available_cores

Runner = Callable[[Job, Iterable[str], int], Iterator[list[Done]]]  # takes the files, and how many they are
_Spread = Callable[[Iterable[Sequence[str]]], Iterator[list[Done]]]

_WORTH_A_POOL = 8  # files
_FILES_A_TASK = 32
_TASKS_A_RAY_DATASET = 625


@contextmanager
def runner(ray_address: str | None) -> Iterator[Runner]:
    if not ray_address:
        yield _on_all_cores
        return
    try:
        import ray
    except ImportError:
        raise OptionError("--ray needs agelens installed with its `ray` extra.") from None
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    # Ray prints notices from a thread of its own, up to its shutdown. They must not land among the rows.
    with redirect_stdout(None):
        ray.init(ray_address, log_to_driver=False, logging_level=logging.ERROR, include_dashboard=False)
        try:
            yield _on_ray
        finally:
            ray.shutdown()


def _outliving_workers(
    job: Job, spread: _Spread, batches: Iterator[Sequence[str]], deaths: tuple[type[Exception], ...]
) -> Iterator[list[Done]]:
    """When a worker dies, its work is done again. A file that kills a worker all by itself gets an error."""
    unanswered: deque[Sequence[str]] = deque()

    def remaining() -> Iterator[Sequence[str]]:
        yield from list(unanswered)
        for batch in batches:
            unanswered.append(batch)
            yield batch

    def alone(files: Sequence[str]) -> list[Done]:
        try:
            (answers,) = spread([files])
        except deaths:
            return [done for file in files for done in alone([file])] if len(files) > 1 else [job.fatal(files[0])]
        return answers

    while True:
        try:
            for answers in spread(remaining()):
                unanswered.popleft()
                yield answers
            return
        except deaths:
            if unanswered:
                yield alone(unanswered.popleft())


def _on_all_cores(job: Job, files: Iterable[str], count: int) -> Iterator[list[Done]]:
    if count < _WORTH_A_POOL:
        return map(job, batched(files, 1, strict=True))
    workers = min(available_cores(), count)
    batches = batched(files, min(_FILES_A_TASK, 1 + count // (8 * workers)), strict=False)
    return _outliving_workers(job, partial(_in_pool, job, workers), batches, (BrokenProcessPool,))


def _in_pool(job: Job, workers: int, batches: Iterable[Sequence[str]]) -> Iterator[list[Done]]:
    # Neither the pool's `map` nor joblib waits for the reader: behind a slow pipe, they would hold every row.
    pool = ProcessPoolExecutor(workers, initializer=_tie_to_parent)
    pending: deque[Future[list[Done]]] = deque()
    try:
        for batch in batches:
            pending.append(pool.submit(job, batch))
            if len(pending) > 4 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _tie_to_parent() -> None:
    """The parent handles Ctrl-C; and if it is killed outright, no worker stays behind."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _on_ray(job: Job, files: Iterable[str], count: int) -> Iterator[list[Done]]:
    """Every node needs agelens, and must see the photos and the model under the same paths."""
    import ray.data
    from ray.exceptions import NodeDiedError, ObjectLostError, OutOfMemoryError, WorkerCrashedError

    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # it would print a traceback for each dead worker

    def run(batch: dict[str, Any]) -> dict[str, list[str]]:
        # JSON carries file names that are not valid Unicode, which Ray's tables cannot hold.
        return {"done": [json.dumps(job(json.loads(names))) for names in batch["files"]]}

    def spread(batches: Iterable[Sequence[str]]) -> Iterator[list[Done]]:
        for window in batched(batches, _TASKS_A_RAY_DATASET, strict=False):
            tasks = [{"files": json.dumps(batch)} for batch in window]
            dataset = ray.data.from_items(tasks, override_num_blocks=len(tasks))
            # By default, Ray Data tries a task that kills its worker again for ever.
            for row in dataset.map_batches(run, batch_size=None, max_retries=0).iter_rows():
                yield [Done(*done) for done in json.loads(row["done"])]

    deaths = (NodeDiedError, ObjectLostError, OutOfMemoryError, WorkerCrashedError)
    return _outliving_workers(job, spread, batched(files, _FILES_A_TASK, strict=False), deaths)
