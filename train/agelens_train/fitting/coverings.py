"""Learns to see the drawn coverings in a descriptor's features, and what each costs the gender model."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit, logit
from sklearn.linear_model import LogisticRegression

from agelens.arrays import Floats
from agelens.predictors.coverings import NAMES, Coverings
from agelens.predictors.linear import Affine
from agelens_train.faces import UNCOVERED
from agelens_train.fitting.examples import Examples
from agelens_train.fitting.methods import whitened

_MOST_ROWS = 12_000
_FEWEST_OF_A_KIND = 3
_LEAST_DOUBT = 0.1
_REAL_SHARE = 0.03  # of ordinary faces, about, have each covering
_USUAL_LOG_ODDS = -6


def fit_probe(examples: Examples, basis: Affine) -> Affine | None:
    """None from too few faces."""
    examples = examples.sample(_MOST_ROWS)
    drawn = examples.covering[:, None] == np.arange(len(NAMES))
    if drawn.sum(axis=0).min() < _FEWEST_OF_A_KIND:
        return None
    basis = whitened(basis, examples.features, 0.5)
    rows = basis.predict(examples.features)
    weights = np.column_stack(
        [LogisticRegression(alpha=1 / 3, max_iter=300).fit(rows, each).coef_[0] for each in drawn.T]
    )
    # A real covering scores between bare faces and drawn ones, and some of the undrawn faces wear one. So the
    # even odds are set at the top of the undrawn faces, not half way to the drawn.
    usual, top = np.quantile(rows[examples.covering == UNCOVERED] @ weights, [0.5, 1 - _REAL_SHARE], axis=0)
    slope = _USUAL_LOG_ODDS / (usual - top - 1e-9)
    return basis.then(Affine(weights * slope, -top * slope))


def fit_coverings(probe: Affine, held: Examples, male: Floats) -> Coverings:
    """`male` is the gender model's chance for each held-out face."""
    known = ~np.isnan(held.gender)
    covered = Coverings(probe, np.zeros(0)).chances(held.features[known])
    right = logit(male[known].clip(1e-6, 1 - 1e-6)) * (2 * held.gender[known] - 1)

    def cost(doubt: Floats) -> float:
        return float(np.square(doubt - 0.2).sum() - log_expit(right * np.exp(-covered @ doubt)).sum())

    return Coverings(probe, minimize(cost, np.full(len(NAMES), 0.2), bounds=[(_LEAST_DOUBT, 3)] * len(NAMES)).x)
