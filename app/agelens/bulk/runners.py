"""Spreads a job over this machine's cores or a Ray cluster. Results come in order; memory stays level."""

import json
import logging
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import redirect_stdout
from itertools import islice
from typing import Any

from agelens.bulk.job import Done, Job
from agelens.errors import OptionError
from agelens.process import available_cores

_WORTH_A_POOL = 8  # files
_FILES_A_TASK = 32
_FILES_A_RAY_DATASET = 20_000


def _batches(files: Iterable[str], size: int) -> Iterator[list[str]]:
    remaining = iter(files)
    while batch := list(islice(remaining, size)):
        yield batch


def on_all_cores(job: Job, files: Iterable[str], count: int) -> Iterator[list[Done]]:
    if count < _WORTH_A_POOL or (cores := available_cores()) == 1:
        yield from map(job, _batches(files, min(_FILES_A_TASK, 1 + count // _WORTH_A_POOL)))
        return
    pool = ProcessPoolExecutor(min(cores, count), initializer=_tie_to_parent)
    pending: deque[Future[list[Done]]] = deque()
    try:
        for batch in _batches(files, min(_FILES_A_TASK, 1 + count // (8 * cores))):
            pending.append(pool.submit(job, batch))
            if len(pending) > 4 * cores:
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


def on_ray(job: Job, files: Iterable[str], address: str) -> Iterator[list[Done]]:
    """Every node needs agelens, and must see the photos and the model under the same paths."""
    try:
        import ray
        import ray.data
    except ImportError:
        raise OptionError("--ray needs agelens installed with its `ray` extra.") from None

    def run(batch: dict[str, Any]) -> dict[str, list[str]]:
        # JSON carries file names that are not valid Unicode, which Ray's tables cannot hold.
        return {"done": [json.dumps(job(json.loads(names))) for names in batch["files"]]}

    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    with redirect_stdout(None):
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR, include_dashboard=False)
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = False
        try:
            for window in _batches(files, _FILES_A_RAY_DATASET):
                tasks = [{"files": json.dumps(batch)} for batch in _batches(window, _FILES_A_TASK)]
                dataset = ray.data.from_items(tasks, override_num_blocks=len(tasks))
                for row in dataset.map_batches(run, batch_size=None).iter_rows():
                    yield [Done(*done) for done in json.loads(row["done"])]
        finally:
            ray.shutdown()
