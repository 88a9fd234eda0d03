"""An age check with a known false-pass rate, by split conformal prediction."""

import math
from dataclasses import dataclass

import numpy as np

from agelens.arrays import Floats
from agelens.errors import OptionError

YEARS_UNDER = 5  # the rate holds for people up to this many years under the age


@dataclass(frozen=True)
class HeldOutFaces:
    """The true age of each face that the model did not train on, and what it said of that face. No more is kept."""

    true_ages: Floats
    years: Floats
    below: Floats
    above: Floats
    copies: int = 1  # rows a face: as it is, and as a poor photo might show it

    def just_under(self, age: int, false_pass: float) -> tuple[Floats, int]:
        """Which rows are up to five years under `age`, and how many of them the threshold may reach."""
        chosen = (self.true_ages < age) & (self.true_ages >= age - YEARS_UNDER)
        count = int(np.count_nonzero(chosen)) // self.copies
        # A new face ranks anywhere among them alike, so it beats the k-th in k of count + 1 cases.
        if (allowed := math.floor(false_pass * (count + 1) + 1e-9)) < 1:
            lowest = math.ceil(10_000 / (count + 1)) / 10_000
            remedy = f"the lowest false_pass that it supports is {lowest:g}" if count else "it cannot check that age"
            raise OptionError(
                f"This bundle has {count} held-out faces up to {YEARS_UNDER} years under {age}, so {remedy}."
            )
        return chosen, allowed * self.copies
