"""The quadratic aging function of Lanitis et al. 2002."""

from typing import Any, Self

import numpy as np
from sklearn.linear_model import Ridge

from agelens.predictors.decoders import Quadratic
from agelens_train.estimators.base import AgeEstimator


class QuadraticModel(AgeEstimator):
    """age = w1 . x + w2 . x² + offset, by least squares.

    Parameters
    ----------
    alpha : ridge penalty on the standardized terms.
    """

    predictor_: Quadratic

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def fit(self, X: Any, y: Any) -> Self:
        rows, ages = self._training_data(X, y)
        terms = np.hstack([rows, np.square(rows)])
        deviation = terms.std(axis=0)
        deviation[deviation < 1e-12] = 1
        terms /= deviation
        ridge = Ridge(self.alpha, copy_X=False).fit(terms, ages)
        linear, squared = np.split(ridge.coef_ / deviation, 2)
        self.predictor_ = Quadratic(linear, squared, float(ridge.intercept_))
        return self
