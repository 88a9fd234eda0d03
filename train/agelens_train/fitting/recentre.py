"""Moves estimates off the lean that a data set's own mix of ages gives them."""

import numpy as np
from scipy.optimize import Bounds, minimize

from agelens.arrays import Floats
from agelens_train.datasets.labels import even_mix
from agelens_train.fitting.calibrate import KNOTS

_BALANCE = 0.5  # a wholly even mix reads teenagers better still, but errs more on everyday photos
_STIFFNESS = 20  # in years of one face's error, against a shift that bends
_FLATTEST = -0.5  # slope of the shift; older estimates stay older
_ENOUGH_TO_BEND = 50  # estimates past a knot; with fewer, chance would move the oldest by years
_CORNER = 0.5  # years over which the absolute error is rounded


def median_shifts(years: Floats, true_ages: Floats) -> Floats:
    """At each knot, what takes an estimate to the median true age of the faces that get it.

    A model leans toward its training set's commonest ages, so it reads teenagers older. The faces are therefore
    weighted part of the way to an even mix.
    """
    spans, weights = np.diff(KNOTS), even_mix(true_ages, true_ages) ** _BALANCE
    ramps = np.column_stack([np.ones(len(years)), (years[:, None] - KNOTS[:-1]).clip(0, spans)])
    penalty = _STIFFNESS * np.append(0, spans)

    def cost(slopes: Floats) -> tuple[float, Floats]:
        errors = years + ramps @ slopes - true_ages
        sizes = np.hypot(errors, _CORNER)
        return weights @ sizes + penalty @ slopes**2 / 2, ramps.T @ (weights * errors / sizes) + penalty * slopes

    seen = np.count_nonzero(years[:, None] > KNOTS[:-1], axis=0) >= _ENOUGH_TO_BEND
    least, most = np.append(-np.inf, np.where(seen, _FLATTEST, 0)), np.append(np.inf, np.where(seen, np.inf, 0))
    best = minimize(cost, np.zeros(len(KNOTS)), jac=True, method="L-BFGS-B", bounds=Bounds(least, most))
    shifts: Floats = np.cumsum(best.x * np.append(1, spans))
    return shifts
