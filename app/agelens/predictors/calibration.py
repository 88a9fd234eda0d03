"""From an estimate and cues of doubt to a distribution over the true age."""

from dataclasses import dataclass

import numpy as np

from agelens.arrays import Floats
from agelens.predictors.cues import CUES, Evidence, cue_values
from agelens.predictors.heads import OLDEST


@dataclass(frozen=True)
class Calibration:
    """The error is one shape, stretched by a scale below the estimate and another above it."""

    cues: tuple[str, ...]  # names in `CUES`
    knots: Floats  # ages between which the log scales are linear
    by_age: Floats  # (2, knots)
    by_cue: Floats  # (cues, 2)
    errors: Floats  # the shape: scaled errors, ascending,
    shares: Floats  # and the share of faces at or under each

    def __post_init__(self) -> None:
        if unknown := [name for name in self.cues if name not in CUES]:
            raise ValueError(f"the cue {unknown[0]!r} is unknown")
        if len(self.cues) != len(self.by_cue):
            raise ValueError(f"{len(self.cues)} cues are named, and {len(self.by_cue)} have weights")

    def ages(self, evidence: Evidence) -> "AgeDistribution":
        return self.distribution(evidence.years, cue_values(self.cues, evidence))

    def distribution(self, years: Floats, cues: Floats) -> "AgeDistribution":
        by_age = np.array([np.interp(years, self.knots, side) for side in self.by_age])
        below, above = np.exp(by_age + (cues @ self.by_cue).T)[:, :, None]
        return AgeDistribution(self, years[:, None], below, above)


@dataclass(frozen=True)
class AgeDistribution:
    """One row a face."""

    shape: Calibration
    years: Floats
    below: Floats
    above: Floats

    def scaled_errors(self, ages: Floats) -> Floats:
        gaps = ages - self.years
        scaled: Floats = gaps / np.where(gaps < 0, self.below, self.above)
        return scaled

    def share_under(self, ages: Floats) -> Floats:
        shares: Floats = np.interp(self.scaled_errors(ages), self.shape.errors, self.shape.shares) * (ages > 0)
        return shares

    def interval(self, coverage: float) -> Floats:
        """Columns low and high. The estimate always lies between them."""
        low, high = np.interp([0.5 - coverage / 2, 0.5 + coverage / 2], self.shape.shares, self.shape.errors)
        ends: Floats = self.years + np.hstack([min(low, 0) * self.below, max(high, 0) * self.above])
        return ends.clip(0, OLDEST)

    def within(self, years: float) -> Floats:
        shares = self.share_under(self.years + np.array([-years, years]))
        inside: Floats = shares[:, 1] - shares[:, 0]
        return inside

    def at_least(self, ages: Floats) -> Floats:
        # Ages are counted in whole years, so 18 begins half way from the label 17.
        return 1 - self.share_under(ages - 0.5)
