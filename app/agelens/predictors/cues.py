"""Named cues of doubt, which widen or narrow a face's age interval."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from agelens.arrays import Floats, Records
from agelens.errors import BundleError
from agelens.predictors import coverings


def age_quantiles(chances: Floats, shares: Sequence[float]) -> Floats:
    """(faces, shares): the ages under which those shares of a descriptor's own chances lie."""
    ends = np.arange(chances.shape[1]) + 0.5
    return np.array([np.interp(shares, under, ends) for under in chances.cumsum(axis=1)])


@dataclass(frozen=True)
class Evidence:
    """What the earlier stages found, one row a face."""

    years: Floats
    male: Floats
    features: Floats  # those that the gender model reads
    chances: Floats | None  # the descriptor's own, of ages 0, 1, 2, ...
    quality: Records
    covered: Floats | None = None  # the chance of each covering

    @cached_property
    def spread(self) -> tuple[Floats, Floats] | None:
        """Log of how many years the descriptor's own chances leave open below the estimate, and above it."""
        if self.chances is None:
            return None
        gaps = np.arange(self.chances.shape[1]) - self.years[:, None]
        above = (self.chances * np.maximum(gaps, 0)).sum(axis=1)
        below = above - (self.chances * gaps).sum(axis=1)
        return np.log(0.2 + below), np.log(0.2 + above)

    @cached_property
    def reach(self) -> tuple[Floats, Floats] | None:
        """As `spread`, but to the ends of the range that holds nine tenths of those chances."""
        if self.chances is None:
            return None
        low, high = age_quantiles(self.chances, (0.05, 0.95)).T
        return np.log(0.5 + np.maximum(self.years - low, 0)), np.log(0.5 + np.maximum(high - self.years, 0))


def _covered(column: int, evidence: Evidence) -> Floats | None:
    return None if evidence.covered is None else evidence.covered[:, column]


# Bundles store these names, so a released cue never changes. Each gives one number a face, or None if it cannot.
CUES: dict[str, Callable[[Evidence], Floats | None]] = {
    "enlargement": lambda evidence: evidence.quality["enlargement"],
    "sharpness": lambda evidence: evidence.quality["sharpness"],
    "greyness": lambda evidence: evidence.quality["greyness"],
    "spread_below": lambda evidence: evidence.spread and evidence.spread[0],
    "spread_above": lambda evidence: evidence.spread and evidence.spread[1],
    "reach_below": lambda evidence: evidence.reach and evidence.reach[0],
    "reach_above": lambda evidence: evidence.reach and evidence.reach[1],
    **{name: partial(_covered, column) for column, name in enumerate(coverings.NAMES)},
}


def available_cues(evidence: Evidence) -> tuple[str, ...]:
    return tuple(name for name, cue in CUES.items() if cue(evidence) is not None)


def cue_values(names: Sequence[str], evidence: Evidence) -> Floats:
    """(faces, names)"""
    values = np.empty((len(evidence.years), len(names)))
    for column, name in enumerate(names):
        if (cue := CUES[name](evidence)) is None:
            raise BundleError(f"The calibration reads the cue {name}, which this bundle's descriptor cannot give.")
        values[:, column] = cue
    return values
