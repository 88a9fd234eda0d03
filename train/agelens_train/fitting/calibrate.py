"""Fits the distribution of the true age around an estimate, on held-out faces."""

from dataclasses import replace

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit, logit

from agelens.arrays import Floats, Integers
from agelens.predictors.age_check import HeldOutFaces
from agelens.predictors.calibration import Calibration
from agelens.predictors.coverings import NAMES as COVERING_NAMES
from agelens.predictors.cues import Evidence, available_cues, cue_values
from agelens.predictors.linear import Affine
from agelens_train.datasets.labels import calibration_mix
from agelens_train.faces import UNCOVERED, Copy
from agelens_train.fitting.coverings import fit_coverings
from agelens_train.fitting.examples import Examples

KNOTS = np.array([0.0, 2, 5, 10, 15, 20, 27, 35, 45, 60, 75, 95])
_USUAL_LOG_SCALE = np.log(0.4 + 0.07 * KNOTS)  # the trend that sparse data falls back on
_ENOUGH_EXACT = 200  # with this many exact ages, bands are left out
_SHAPE_POINTS = 201
_PRIOR_FACES = 20  # the weight of a logistic shape beside the measured one
_LEAST_SHARE = 1e-6
_MOST_CHANGE = 5  # of a log scale
_LEAST_WIDENING = 0.1  # a covering never narrows an interval, however few faces show what it costs
_FOLDS = 20  # with ten, the width depends on the split by up to 1%
_ENOUGH_GROUPS = 20
_WRONG_LABEL = 5  # scaled errors beyond this are shared by all of a photo's copies, and say nothing of the model


def fit_calibration(held: Examples, years: Floats, male: Floats, probe: Affine | None) -> Calibration:
    """`years` and `male` are the heads' answers for the `held` faces, which they did not train on."""
    coverings = fit_coverings(probe, held, male) if probe else None
    true = ~held.estimated
    held, years = held[true], years[true]
    covered = coverings.chances(held.features) if coverings else None
    evidence = Evidence(years, male[true], held.features, held.chances, held.quality, covered)
    names = available_cues(evidence)
    cues = cue_values(names, evidence)
    calibration = calibrate(years, cues, held.low, held.high, names, held.group)

    said, exact = calibration.distribution(years, cues), held.low == held.high
    like_photos = exact & (held.covering == UNCOVERED)
    columns = np.column_stack([held.low, years, said.below, said.above])[like_photos].astype(np.float32)
    true_ages, estimates, below, above = columns[np.lexsort(columns.T)].T  # their order tells nothing of the files
    faces = HeldOutFaces(true_ages, estimates, below, above, copies=len(np.unique(held.copy[like_photos])) or 1)
    correlation = error_correlation(said.scaled_errors(held.low[:, None])[like_photos, 0], held[like_photos])
    return replace(calibration, coverings=coverings, held_out=faces, correlation=correlation)


def error_correlation(errors: Floats, held: Examples) -> float:
    """Between two photos of one person. Where few people have several, a photo's degraded copy stands in for one."""
    clean = held.copy == Copy.clean
    if np.count_nonzero(np.bincount(held.group[clean]) > 1) >= _ENOUGH_GROUPS:
        errors, held = errors[clean], held[clean]
    errors = errors.clip(-_WRONG_LABEL, _WRONG_LABEL)
    sizes, sums, squares = (np.bincount(held.group, weights) for weights in (None, errors, errors**2))
    several = sizes > 1
    shared = ((sums**2 - squares)[several] / (sizes[several] - 1)).sum()
    return float(np.clip(shared / squares[several].sum(), 0, 1)) if several.any() else 1.0


def calibrate(
    years: Floats, cues: Floats, low: Floats, high: Floats, names: tuple[str, ...], groups: Integers | None = None
) -> Calibration:
    """`years` are estimates for faces that the model did not see; `low` to `high` holds each true age.

    `cues` has a column for each of `names`. Faces are weighted toward one stated mix of ages: with the data's own mix,
    an estimate near its commonest ages would be trusted too much. Rows of one person share a number in `groups`.
    """
    folds: Integers = (np.arange(len(years)) if groups is None else np.unique(groups, return_inverse=True)[1]) % _FOLDS
    if (exact := low == high).sum() >= _ENOUGH_EXACT:
        years, cues, low, high, folds, exact = (column[exact] for column in (years, cues, low, high, folds, exact))
    weights = calibration_mix(low, high)
    least = np.array([_LEAST_WIDENING if name in COVERING_NAMES else -_MOST_CHANGE for name in names])
    shares = expit(np.linspace(logit(_LEAST_SHARE), -logit(_LEAST_SHARE), _SHAPE_POINTS))
    columns = low - 0.5 - years, high + 0.5 - years, low <= 0, weights

    def scaled_on(rows: Floats) -> Calibration:
        by_age, by_cue = _log_scales(years[rows], cues[rows], least, *(column[rows] for column in columns))
        return Calibration(names, KNOTS, by_age, by_cue, logit(shares), shares)

    logistic = scaled_on(np.ones(len(years), bool))
    # A label in whole years stands for a range of one year; spreading it undoes the rounding.
    errors = low[:, None] + np.linspace(-0.4, 0.4, 5)
    # Scales fit their own faces too well, so each error is scaled by a fit on other people.
    for own in (folds == fold for fold in np.unique(folds[exact])):
        others = logistic if own.all() else scaled_on(~own)
        errors[own] = others.distribution(years[own], cues[own]).scaled_errors(errors[own])
    errors = errors[exact]
    # A label that belongs to someone else would be multiplied for an age that the face does not have.
    weights = np.where(np.abs(errors[:, 2]) > _WRONG_LABEL, weights[exact].clip(max=1), weights[exact])
    grid = np.sinh(np.linspace(-4, 4, _SHAPE_POINTS))
    counted = np.bincount(np.searchsorted(grid, errors.ravel()), np.repeat(weights / 5, 5), len(grid) + 1)
    shares = (counted.cumsum()[:-1] + _PRIOR_FACES * expit(grid)) / (counted.sum() + _PRIOR_FACES)
    return replace(logistic, errors=grid, shares=shares, open_below=float(low.min() == 1))


def _log_scales(
    years: Floats, cues: Floats, least: Floats, lower: Floats, upper: Floats, unbounded: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Maximum likelihood for a logistic with its own scale on each side, from errors known only to a range.

    `least` bounds each cue's weight from below.
    """
    hats = np.column_stack([np.interp(years, KNOTS, unit) for unit in np.eye(len(KNOTS))])
    cue_mean = cues.mean(axis=0)
    design = np.hstack([hats, cues - cue_mean])
    usual = np.append(_USUAL_LOG_SCALE, np.zeros(cues.shape[1]))[:, None]
    steps = np.diff(np.eye(len(usual))[: len(KNOTS)], axis=0)
    penalty = 8 * steps.T @ steps + np.diag(np.append(np.full(len(KNOTS), 0.01), np.full(cues.shape[1], 4.0)))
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

    lowest = np.repeat(np.append(np.full(len(KNOTS), -_MOST_CHANGE), least), 2)
    best = minimize(cost, lowest.clip(0), jac=True, method="L-BFGS-B", bounds=Bounds(lowest, _MOST_CHANGE))
    fitted = usual + best.x.reshape(-1, 2)
    by_age, by_cue = np.split(fitted, [len(KNOTS)])
    return (by_age - cue_mean @ by_cue).T.copy(), by_cue
