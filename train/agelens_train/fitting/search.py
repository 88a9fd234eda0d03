"""Chooses settings on held-out rows, one setting at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import joblib
import numpy as np

from agelens.arrays import Floats

Settings = dict[str, Any]
Grid = Mapping[str, Sequence[Any]]


def clearly_lower(challenger: Floats, holder: Floats) -> bool:
    """By more than a standard error of the row-by-row difference, so that noise changes nothing."""
    gain = holder - challenger
    return bool(gain.mean() > gain.std() / np.sqrt(len(gain)))


def search(losses: Callable[[Settings], Floats], grid: Grid, jobs: int = -1) -> tuple[Settings, Floats]:
    """The best settings and their loss on each held-out row. Each list starts with its default."""
    best = {name: values[0] for name, values in grid.items()}
    lowest = losses(best)
    with joblib.Parallel(jobs) as parallel:
        for name, values in grid.items():
            trials = [best | {name: value} for value in values[1:]]
            results = parallel(joblib.delayed(losses)(trial) for trial in trials)
            for trial, result in sorted(zip(trials, results, strict=True), key=lambda pair: pair[1].mean())[:1]:
                if clearly_lower(result, lowest):
                    best, lowest = trial, result
    return best, lowest
