"""One primal solver for the SVM, support vector regression and ordinal regression.

Each minimizes |w|^2 / 2 + sum of cost * hinge(margin - sign * x.w - t[plus] + t[minus]) over a direction
w and free thresholds t. Newton's method runs on a hinge whose corner is rounded, ever less, so
time and memory grow linearly with the rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import brentq

from agelens.arrays import Floats, Integers

_MAX_NEWTON_STEPS = 60
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class HingeProblem:
    """One entry a hinge term."""

    row: Integers
    sign: Floats
    margin: Floats
    cost: Floats
    thresholds: sparse.csr_array  # (terms, thresholds): what the thresholds add to each term's score

    def _scores(self, rows: Floats, solution: Floats) -> Floats:
        width = rows.shape[1]
        scores: Floats = self.sign * (rows @ solution[:width])[self.row] + self.thresholds @ solution[width:]
        return scores

    def loss(self, rows: Floats, direction: Floats, thresholds: Floats) -> float:
        return float(self.cost @ np.maximum(self.margin - self._scores(rows, np.append(direction, thresholds)), 0))

    def solve(self, rows: Floats, corner: float = 1e-3) -> tuple[Floats, Floats]:
        """The direction and thresholds. Each term ends within `corner` / 2 of the exact hinge."""
        solution = np.zeros(rows.shape[1] + self.thresholds.shape[1])
        for rounding in np.geomspace(1, corner, 1 + round(-np.log10(corner))):
            for _ in range(_MAX_NEWTON_STEPS):
                if not self._step(rows, solution, rounding):
                    break
        return solution[: rows.shape[1]], solution[rows.shape[1] :]

    def _step(self, rows: Floats, solution: Floats, rounding: float) -> bool:
        width = rows.shape[1]
        slack = self.margin - self._scores(rows, solution)
        pull = self.cost * np.clip(slack / rounding, 0, 1)
        by_row = np.bincount(self.row, pull * self.sign, len(rows))
        gradient = np.append(solution[:width] - by_row @ rows, -(self.thresholds.T @ pull))

        # A threshold with no term in the rounded corner has no curvature; damping keeps its step finite.
        hessian = np.diag(np.append(np.ones(width), np.full(len(solution) - width, 0.1 * self.cost.min())))
        curved = np.flatnonzero((slack > 0) & (slack <= rounding))
        for terms in np.array_split(curved, 1 + len(curved) // _ROWS_AT_ONCE):
            part = np.hstack([rows[self.row[terms]] * self.sign[terms, None], self.thresholds[terms].toarray()])
            part *= np.sqrt(self.cost[terms, None] / rounding)
            hessian += part.T @ part
        step = -linalg.cho_solve(linalg.cho_factor(hessian, check_finite=False), gradient, check_finite=False)
        if -(gradient @ step) <= 1e-7 * (solution[:width] @ solution[:width] + pull @ slack) + 1e-14:
            return False

        change = self._scores(rows, step)
        along, squared, weighted = solution[:width] @ step[:width], step[:width] @ step[:width], self.cost * change

        def slope(length: float) -> float:
            return float(along + length * squared - weighted @ np.clip((slack - length * change) / rounding, 0, 1))

        longest = 1.0
        while slope(longest) < 0 and longest < 1e6:
            longest *= 4
        solution += step * (brentq(slope, 0, longest, rtol=1e-3) if slope(0) < 0 <= slope(longest) else 0.0)
        return True


def _one_bias(sign: Floats) -> sparse.csr_array:
    return sparse.csr_array(sign[:, None])


def classification(positive: Floats, cost: float) -> HingeProblem:
    """The SVM; its one threshold is the bias."""
    sign, ones = np.where(positive, 1.0, -1.0), np.ones(len(positive))
    return HingeProblem(np.arange(len(sign)), sign, ones, cost * ones, _one_bias(sign))


def regression(targets: Floats, epsilon: float, cost: float) -> HingeProblem:
    """Support vector regression; its one threshold is the bias."""
    row, sign = np.tile(np.arange(len(targets)), 2), np.repeat([1.0, -1.0], len(targets))
    return HingeProblem(row, sign, sign * targets[row] - epsilon, np.full(len(row), cost), _one_bias(sign))


def ordinal(rank: Integers, cost: float) -> HingeProblem:
    """SVOR (Chu and Keerthi): each row keeps a margin to the two thresholds beside its rank."""
    count = int(rank.max())
    over, under = np.flatnonzero(rank > 0), np.flatnonzero(rank < count)
    identity = sparse.eye_array(count, format="csr")
    sizes = [len(over), len(under), count - 1]
    # The last terms keep the thresholds in order: they cost more than all rows could gain.
    return HingeProblem(
        row=np.concatenate([over, under, np.zeros(count - 1, int)]),
        sign=np.repeat([1.0, -1.0, 0.0], sizes),
        margin=np.repeat([1.0, 1.0, 0.0], sizes),
        cost=np.repeat([cost, cost, 2 * cost * len(rank)], sizes),
        thresholds=sparse.vstack(
            [-identity[rank[over] - 1], identity[rank[under]], identity[1:] - identity[:-1]], "csr"
        ),
    )
