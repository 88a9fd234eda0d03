"""Learns to see the drawn coverings in a descriptor's features, and what each costs the gender model."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit, logit
from sklearn.linear_model import LogisticRegression

from agelens.arrays import Floats
from agelens.predictors.coverings import NAMES, Coverings
from agelens.predictors.linear import Affine
from agelens_train.fitting.examples import Examples
from agelens_train.fitting.methods import whitened

_MOST_ROWS = 12_000
_FEWEST_OF_A_KIND = 3
_LEAST_DOUBT = 0.05


def fit_probe(examples: Examples, basis: Affine) -> Affine | None:
    """Strongly regularized, so that it leans on what drawn and real coverings share. None from too few faces."""
    examples = examples.sample(_MOST_ROWS)
    drawn = examples.covering[:, None] == np.arange(len(NAMES))
    if drawn.sum(axis=0).min() < _FEWEST_OF_A_KIND:
        return None
    basis = whitened(basis, examples.features, 0.5)
    rows = basis.predict(examples.features)
    fits = [LogisticRegression(C=30, class_weight={0: 1, 1: 3}, max_iter=300).fit(rows, each) for each in drawn.T]
    return basis.then(Affine(np.vstack([fit.coef_ for fit in fits]).T, np.hstack([fit.intercept_ for fit in fits])))


def fit_coverings(probe: Affine, held: Examples, male: Floats) -> Coverings:
    """`male` is the gender model's chance for each held-out face."""
    known = ~np.isnan(held.gender)
    covered = Coverings(probe, np.zeros(0)).chances(held.features[known])
    right = logit(male[known].clip(1e-6, 1 - 1e-6)) * (2 * held.gender[known] - 1)

    def cost(doubt: Floats) -> float:
        return float(np.square(doubt - 0.2).sum() - log_expit(right * np.exp(-covered @ doubt)).sum())

    return Coverings(probe, minimize(cost, np.full(len(NAMES), 0.2), bounds=[(_LEAST_DOUBT, 3)] * len(NAMES)).x)
