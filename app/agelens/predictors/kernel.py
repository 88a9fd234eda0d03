"""A weighted sum of Gaussian bumps: what SVR and the kernel joint model come down to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from agelens.arrays import Floats

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class RbfExpansion:
    centres: Floats  # (centres, features)
    gamma: float
    weights: Floats  # (centres,) or (centres, outputs)
    bias: Floats | float

    @cached_property
    def _exponent(self) -> tuple[Floats, Floats]:
        return 2 * self.gamma * self.centres.T, -self.gamma * np.square(self.centres).sum(axis=1)

    def predict(self, rows: Floats) -> Floats:
        if len(rows) > _ROWS_AT_ONCE:
            return np.concatenate([self.predict(part) for part in np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE)])
        slope, offset = self._exponent
        bumps = np.exp(rows @ slope + offset - self.gamma * np.square(rows).sum(axis=1, keepdims=True))
        summed: Floats = bumps @ self.weights + self.bias
        return summed
