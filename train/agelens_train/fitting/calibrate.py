"""Fits the distribution of the true age around an estimate, on held-out faces."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from agelens.arrays import Floats
from agelens.predictors.calibration import Calibration
from agelens_train.datasets.labels import ADULT, teenage_minors

_KNOTS = np.array([0.0, 2, 5, 10, 15, 20, 27, 35, 45, 60, 75, 95])
_USUAL_LOG_SCALE = np.log(0.4 + 0.07 * _KNOTS)  # the trend that sparse data falls back on
_ENOUGH_EXACT = 200  # with this many exact ages, bands are left out
_SHAPE_POINTS = 201
_PRIOR_FACES = 20  # the weight of a logistic shape beside the measured one
_LEAST_SHARE = 1e-6
_TEENAGE_SHARE, _MOST_TEENAGE_WEIGHT = 0.12, 4


def calibrate(years: Floats, cues: Floats, low: Floats, high: Floats, names: tuple[str, ...]) -> Calibration:
    """`years` are estimates for faces that the model did not see; `low` to `high` holds each true age.

    `cues` has a column for each of `names`.
    """
    if (exact := low == high).sum() >= _ENOUGH_EXACT:
        years, cues, low, high, exact = (column[exact] for column in (years, cues, low, high, exact))
    low, high = _with_newborns(low, high)
    weights = _weights(years, teenage_minors(low, high))
    by_age, by_cue = _log_scales(years, cues, low - 0.5 - years, high + 0.5 - years, low <= 0, weights)
    shares = expit(np.linspace(logit(_LEAST_SHARE), -logit(_LEAST_SHARE), _SHAPE_POINTS))
    logistic = Calibration(names, _KNOTS, by_age, by_cue, logit(shares), shares)

    # A label in whole years stands for a range of one year; spreading it undoes the rounding.
    spread = low[:, None] + np.linspace(-0.4, 0.4, 5)
    errors = np.sort(logistic.distribution(years, cues).scaled_errors(spread)[exact].ravel())
    grid = np.sinh(np.linspace(-4, 4, _SHAPE_POINTS))
    measured = np.searchsorted(errors, grid) / spread.shape[1]
    return replace(logistic, errors=grid, shares=(measured + _PRIOR_FACES * expit(grid)) / (exact.sum() + _PRIOR_FACES))


def _with_newborns(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Labels that begin at 1, as UTKFace's do, hold the first year of life too. Every second one then counts as 0."""
    newborn = (low.min() == 1) & (high == 1) & ((high == 1).cumsum() % 2 == 0)
    return low - newborn, high - newborn


def _weights(years: Floats, teenager: Floats) -> Floats:
    """Where teenagers are few, a young adult's interval would leave them out; so those read as adults count more."""
    weight = np.clip(_TEENAGE_SHARE * len(years) / max(teenager.sum(), 1), 1, _MOST_TEENAGE_WEIGHT)
    return np.where(teenager & (years >= ADULT), weight, 1)


def _log_scales(
    years: Floats, cues: Floats, lower: Floats, upper: Floats, unbounded: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Maximum likelihood for a logistic with its own scale on each side, from errors known only to a range."""
    hats = np.column_stack([np.interp(years, _KNOTS, unit) for unit in np.eye(len(_KNOTS))])
    cue_mean = cues.mean(axis=0)
    design = np.hstack([hats, cues - cue_mean])
    usual = np.append(_USUAL_LOG_SCALE, np.zeros(cues.shape[1]))[:, None]
    steps = np.diff(np.eye(len(usual))[: len(_KNOTS)], axis=0)
    penalty = 8 * steps.T @ steps + np.diag(np.append(np.full(len(_KNOTS), 0.01), np.full(cues.shape[1], 4.0)))
    ends = np.column_stack([np.where(unbounded, -1e3, lower), upper])
    side = (ends > 0).astype(int)

    def cost(flat: Floats) -> tuple[float, Floats]:
        change = flat.reshape(-1, 2)
        scaled = ends / np.exp(np.take_along_axis(design @ (usual + change), side, axis=1))
        under = expit(scaled)
        chance = under[:, 1] - under[:, 0] + 1e-5  # the floor keeps wrong labels from ruling the fit
        by_end = under * (1 - under) * scaled * (-1, 1) * (weights / chance)[:, None]
        by_side = np.column_stack([(by_end * (side == each)).sum(axis=1) for each in (0, 1)])
        value = -weights @ np.log(chance) + np.sum(change * (penalty @ change)) / 2
        return value, (design.T @ by_side + penalty @ change).ravel()

    start = np.zeros(2 * len(usual))
    fitted = usual + minimize(cost, start, jac=True, method="L-BFGS-B", bounds=[(-5, 5)] * len(start)).x.reshape(-1, 2)
    by_age, by_cue = np.split(fitted, [len(_KNOTS)])
    return (by_age - cue_mean @ by_cue).T.copy(), by_cue
