"""Runs jobs through joblib, on whatever backend is set, with a progress bar."""

from collections.abc import Callable, Sequence
from typing import Any

import joblib
from rich.console import Console
from rich.progress import track

_JOBS_A_WORKER = 12  # between updates of the bar


def in_parallel(function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]], title: str) -> list[Any]:
    """In waves, because joblib's Ray backend cannot stream results."""
    workers = -1 if len(jobs) > 1 else 1
    wave = _JOBS_A_WORKER * joblib.effective_n_jobs(workers)
    console, results = Console(stderr=True), []
    with joblib.Parallel(workers) as parallel:
        for start in track(
            range(0, len(jobs), wave), title, console=console, transient=True, disable=not console.is_terminal
        ):
            results += parallel(joblib.delayed(function)(*job) for job in jobs[start : start + wave])
    return results
