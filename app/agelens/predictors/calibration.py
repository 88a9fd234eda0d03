"""From an estimate and cues of doubt to a distribution over the true age."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from agelens.arrays import Floats
from agelens.errors import OptionError
from agelens.predictors.age_check import HeldOutFaces
from agelens.predictors.coverings import Coverings
from agelens.predictors.cues import CUES, Evidence, cue_values
from agelens.predictors.heads import OLDEST

_HALF_A_LABEL = 0.5  # ages are counted in whole years, so 18 begins half way from the label 17


@dataclass(frozen=True)
class Calibration:
    """The error is one shape, stretched by a scale below the estimate and another above it."""

    cues: tuple[str, ...]  # names in `CUES`
    knots: Floats  # ages between which the log scales are linear
    by_age: Floats  # (2, knots)
    by_cue: Floats  # (cues, 2)
    errors: Floats  # the shape: scaled errors, ascending,
    shares: Floats  # and the share of faces at or under each
    coverings: Coverings | None = None
    held_out: HeldOutFaces | None = None
    correlation: float = 1.0  # of the errors on different photos of one person
    open_below: float = 0.0  # where labels begin at 1, nothing rules out a newborn: an interval this low starts at 0

    def __post_init__(self) -> None:
        if unknown := [name for name in self.cues if name not in CUES]:
            raise ValueError(f"the cue {unknown[0]!r} is unknown")
        if len(self.cues) != len(self.by_cue):
            raise ValueError(f"{len(self.cues)} cues are named, and {len(self.by_cue)} have weights")

    def calibrated(self, evidence: Evidence) -> tuple[AgeDistribution, Floats]:
        """The distribution of each true age, and each chance of male."""
        male = evidence.male
        if self.coverings:
            covered = self.coverings.chances(evidence.features)
            evidence, male = replace(evidence, covered=covered), self.coverings.doubted(male, covered)
        return self.distribution(evidence.years, cue_values(self.cues, evidence)), male

    def pass_marks(self, ages: Sequence[int], false_pass: float) -> Floats:
        """For each age, the `margins` that at most `false_pass` of the people just under it exceed."""
        if (faces := self.held_out) is None:
            raise OptionError("This bundle is too old for false_pass. Refit it with `agelens-train fit`.")
        marks, ranked = [], self._ranked_margins
        for age in ages:
            chosen, allowed = faces.just_under(age, false_pass)
            if age not in ranked:
                said = AgeDistribution(self, faces.years[chosen], faces.below[chosen], faces.above[chosen])
                ranked[age] = np.sort(said.margins(np.array([age])))
            marks.append(ranked[age][-allowed])
        return np.array(marks)

    @cached_property
    def _ranked_margins(self) -> dict[int, Floats]:
        """Of the held-out faces just under each age that has been asked for."""
        return {}

    def distribution(self, years: Floats, cues: Floats) -> AgeDistribution:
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
        ends[ends[:, 0] <= self.shape.open_below, 0] = 0
        return ends.clip(0, OLDEST)

    def within(self, years: float) -> Floats:
        shares = self.share_under(self.years + np.array([-years, years]))
        inside: Floats = shares[:, 1] - shares[:, 0]
        return inside

    def at_least(self, ages: Floats) -> Floats:
        return 1 - self.share_under(ages - _HALF_A_LABEL)

    def margins(self, ages: Floats) -> Floats:
        """How far each face is past each age, discounted by its doubt.

        By the root only: the full scale would refuse many adults for a poor photo, and stop no more minors.
        """
        gaps = self.years - (ages - _HALF_A_LABEL)
        margins: Floats = gaps / np.sqrt(np.where(gaps > 0, self.below, self.above))
        return margins
