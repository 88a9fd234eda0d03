"""Locally adjusted robust regression (Guo et al. 2008): a global estimate, then votes around it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from agelens.arrays import Floats, Integers
from agelens.predictors.linear import Predictor

_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Larr:
    regressor: Predictor  # of the age raised to `power`
    power: float
    ages: Floats  # those seen in training, ascending
    # pairs[i, k] scores "ages[i + k + 1] rather than ages[i]"; its last entry is the bias.
    pairs: Floats  # (ages, window - 1, features + 1)
    soft: bool

    @property
    def window(self) -> int:
        return int(self.pairs.shape[1]) + 1

    def global_estimate(self, rows: Floats) -> Floats:
        raised = self.regressor.predict(rows)
        estimate: Floats = np.sign(raised) * np.abs(raised) ** (1 / self.power)
        return estimate

    def predict(self, rows: Floats) -> Floats:
        if len(rows) > _ROWS_AT_ONCE:
            return np.concatenate([self.predict(part) for part in np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE)])
        estimate = self.global_estimate(rows)
        if self.window == 1:
            return estimate
        place = np.interp(estimate, self.ages, np.arange(len(self.ages)))
        first = np.minimum(np.maximum(np.floor(place + 1 - self.window / 2), 0), len(self.ages) - self.window)
        window = first.astype(int)[:, None] + np.arange(self.window)
        return self._soft_vote(rows, window, place) if self.soft else self._knock_out(rows, window)

    def _older(self, rows: Floats, younger: Integers, older: Integers) -> Floats:
        classifiers = self.pairs[younger, older - younger - 1]
        scores: Floats = (classifiers[..., :-1] @ rows[:, :, None])[..., 0] + classifiers[..., -1]
        return scores

    def _knock_out(self, rows: Floats, standing: Integers) -> Floats:
        """The paper's tree: neighbours meet in pairs until one age is left; an odd one has a bye."""
        while (count := standing.shape[1]) > 1:
            younger, older = standing[:, 0 : count - 1 : 2], standing[:, 1::2]
            winners = np.where(self._older(rows, younger, older) > 0, older, younger)
            standing = np.hstack([winners, standing[:, count - count % 2 :]])
        winner: Floats = self.ages[standing[:, 0]]
        return winner

    @cached_property
    def _matches(self) -> tuple[Integers, Integers, Floats, Floats]:
        younger, older = np.triu_indices(self.window, 1)
        return younger, older, np.eye(self.window)[younger], np.eye(self.window)[older]

    def _soft_vote(self, rows: Floats, window: Integers, place: Floats) -> Floats:
        """The mean age, weighted by all matches and tapered so that it moves smoothly with the window."""
        younger, older, is_younger, is_older = self._matches
        scores = self._older(rows, window[:, younger], window[:, older])
        lost = np.logaddexp(0, scores) @ is_younger + np.logaddexp(0, -scores) @ is_older
        # Near the youngest and oldest age the taper narrows, so that it stays centred on the estimate.
        reach = np.minimum(np.minimum(place + 1, len(self.ages) - place), self.window / 2)
        taper = np.maximum(1 - np.abs(window - place[:, None]) / reach[:, None], 1e-9)
        weights = taper * np.exp((lost.min(axis=1, keepdims=True) - lost) * (4 / self.window))
        mean: Floats = (weights * self.ages[window]).sum(axis=1) / weights.sum(axis=1)
        return mean
