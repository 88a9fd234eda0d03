"""Described faces with their labels, as arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from agelens.arrays import Floats, Integers, Records
from agelens_train.datasets.splits import ALWAYS_TRAINED

_IN_COLOUR = 0.2  # greyness


@dataclass(frozen=True)
class Examples:
    features: Floats
    chances: Floats | None  # the descriptor's own, of each age
    quality: Records
    covering: Integers
    copy: Integers  # which `Copy` of its face each row is
    estimated: Floats  # whether the age is an estimate, beside others that are documented
    group: Integers  # shared by one person's rows, as far as is known
    low: Floats  # the age, or the ends of its band
    high: Floats
    ages: Floats  # to fit on: inside a band, a guess
    own: Floats  # the age that the descriptor itself reads; NaN if it has no chances
    gender: Floats  # as labelled: 0 female, 1 male, NaN unknown
    male: Floats  # to fit on: where unknown, a guess
    source: Integers
    fold: Integers

    def __len__(self) -> int:
        return len(self.ages)

    def __getitem__(self, rows: Any) -> Examples:
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: column[rows] for name, column in columns.items() if column is not None})

    def folds(self) -> Iterator[tuple[Examples, Examples]]:
        """Training and held-out rows; the latter, joined, are `held_out()`."""
        for number in np.unique(self.fold[self.fold != ALWAYS_TRAINED]):
            yield self[self.fold != number], self[self.fold == number]

    def held_out(self) -> Examples:
        held = np.flatnonzero(self.fold != ALWAYS_TRAINED)
        return self[held[np.argsort(self.fold[held], kind="stable")]]

    def sample(self, most: int) -> Examples:
        return self[np.sort(np.random.default_rng(0).permutation(len(self))[:most])]

    def for_ages(self) -> Examples:
        """Estimated ages count for less: bands go, and the rest are thinned to half of the rows with true ages.

        So do black-and-white photos, whose people get judged older than they were.
        """
        usable = np.flatnonzero(self.estimated & (self.low == self.high) & (self.quality["greyness"] < _IN_COLOUR))
        kept = np.random.default_rng(0).permutation(usable)[: np.count_nonzero(~self.estimated) // 2]
        return self[np.union1d(kept, np.flatnonzero(~self.estimated))] if self.estimated.any() else self

    def toward_own(self, share: float) -> Examples:
        """Labels err by years, and a network that learnt from them has averaged much of that away."""
        return replace(self, ages=self.ages + share * (self.own - self.ages)) if share else self

    def errors(self, years: Floats) -> Floats:
        """Years from the true age, or from its band."""
        errors: Floats = np.abs(years - years.clip(self.low, self.high))
        return errors
