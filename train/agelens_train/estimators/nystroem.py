"""RBF kernel features: exact when every row is a centre, Nyström's approximation otherwise."""

from typing import Any

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils import check_random_state

from agelens.arrays import Floats
from agelens.predictors.kernel import RbfExpansion


def scaled_gamma(rows: Floats, gamma: float) -> float:
    """`gamma` over the rows' total variance, so that one value suits any scale of features."""
    return gamma / (float(rows.var(axis=0).sum()) or 1.0)


def kernel_features(rows: Floats, gamma: float, n_centres: int, random_state: Any) -> RbfExpansion:
    centres = rows[np.sort(check_random_state(random_state).permutation(len(rows))[:n_centres])]
    values, vectors = np.linalg.eigh(rbf_kernel(centres, gamma=gamma))
    kept = values > 1e-9 * values[-1]
    return RbfExpansion(centres, gamma, vectors[:, kept] / np.sqrt(values[kept]), 0.0)


def weighted(features: RbfExpansion, direction: Floats, bias: float) -> RbfExpansion:
    """A linear model on kernel features, as one expansion."""
    return RbfExpansion(features.centres, features.gamma, features.weights @ direction, bias)
