"""The last step of the papers' other methods: from features or scores to an age."""

from dataclasses import dataclass

import numpy as np

from agelens.arrays import Floats
from agelens.predictors.linear import Predictor


@dataclass(frozen=True)
class Quadratic:
    linear: Floats
    squared: Floats
    offset: float

    def predict(self, rows: Floats) -> Floats:
        ages: Floats = rows @ self.linear + np.square(rows) @ self.squared + self.offset
        return ages


@dataclass(frozen=True)
class Thresholds:
    """Ordinal regression: the age between whose thresholds the score falls."""

    thresholds: Floats  # ascending, one fewer than ages
    ages: Floats

    def predict(self, rows: Floats) -> Floats:
        ages: Floats = self.ages[np.searchsorted(self.thresholds, rows)]
        return ages


@dataclass(frozen=True)
class TopScore:
    """The age whose column scores highest."""

    ages: Floats

    def predict(self, rows: Floats) -> Floats:
        ages: Floats = self.ages[rows.argmax(axis=1)]
        return ages


@dataclass(frozen=True)
class MedianScore:
    """The median age, with the columns' scores read as log odds."""

    ages: Floats

    def predict(self, rows: Floats) -> Floats:
        mass = np.exp(rows - rows.max(axis=1, keepdims=True)).cumsum(axis=1)
        ages: Floats = self.ages[(mass < mass[:, -1:] / 2).sum(axis=1)]
        return ages


@dataclass(frozen=True)
class Corrected:
    """Another model's age, plus a correction that reads the features and that age."""

    base: Predictor
    correction: Predictor

    def predict(self, rows: Floats) -> Floats:
        ages = self.base.predict(rows)
        corrected: Floats = ages + self.correction.predict(np.column_stack([rows, ages]))
        return corrected


@dataclass(frozen=True)
class Recentred:
    """Another model's age, moved by a shift that is linear between knots."""

    base: Predictor
    knots: Floats  # ages, ascending
    shifts: Floats

    def predict(self, rows: Floats) -> Floats:
        ages = self.base.predict(rows)
        moved: Floats = ages + np.interp(ages, self.knots, self.shifts)
        return moved
