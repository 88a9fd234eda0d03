"""Affine maps, and chains of predictors."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from agelens.arrays import Floats


class Predictor(Protocol):
    def predict(self, rows: Floats) -> Floats: ...


@dataclass(frozen=True)
class Affine:
    weights: Floats  # (inputs,) for one score a row, or (inputs, outputs)
    bias: Floats | float

    def predict(self, rows: Floats) -> Floats:
        mapped: Floats = rows @ self.weights + self.bias
        return mapped

    def then(self, following: Affine) -> Affine:
        """Both maps as one matrix."""
        return Affine(self.weights @ following.weights, following.predict(np.asarray(self.bias)))


@dataclass(frozen=True)
class Chain:
    steps: tuple[Predictor, ...]

    def predict(self, rows: Floats) -> Floats:
        for step in self.steps:
            rows = step.predict(rows)
        return rows
