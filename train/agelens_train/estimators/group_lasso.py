"""The multi-task baseline of the joint paper: features chosen for both genders at once, then ridge."""

from typing import Any, Self

import numpy as np
from sklearn.linear_model import Ridge

from agelens.predictors.linear import Affine
from agelens_train.estimators.base import AgeEstimator, checked_gender


class GroupLassoRidge(AgeEstimator):
    """Minimizes the sum over genders of |y_g - X_g w_g - b_g|² / 2n, plus alpha times the norms of W's rows.

    scikit-learn's MultiTaskLasso needs the same rows for each task; here each gender has its own.

    Parameters
    ----------
    alpha : as a share of the smallest penalty that keeps no feature.
    ridge : penalty of the final regression on the kept features.

    Attributes
    ----------
    task_coef_ : W, (features, genders).
    support_ : the kept features.
    """

    def __init__(self, alpha: float = 0.02, ridge: float = 1.0, max_iter: int = 2000, tol: float = 1e-6) -> None:
        self.alpha = alpha
        self.ridge = ridge
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: Any, gender: Any = None) -> Self:
        """`gender` is 0 for female and 1 for male. Without it there is one task: the lasso."""
        rows, ages = self._training_data(X, y)
        task = np.zeros(len(rows)) if gender is None else checked_gender(gender, len(rows))
        parts = [(rows[task == each] - rows[task == each].mean(axis=0), ages[task == each]) for each in np.unique(task)]
        grams = np.array([part.T @ part for part, _ in parts]) / len(rows)
        crosses = np.array([part.T @ target for part, target in parts]) / len(rows)
        step = 1 / (np.linalg.eigvalsh(grams).max() or 1.0)
        self.penalty_ = self.alpha * np.linalg.norm(crosses, axis=0).max()

        weights = ahead = np.zeros_like(crosses)
        for self.n_iter_ in range(1, self.max_iter + 1):  # noqa: B020
            moved = ahead - step * ((grams @ ahead[:, :, None])[..., 0] - crosses)
            moved *= np.maximum(1 - step * self.penalty_ / np.maximum(np.linalg.norm(moved, axis=0), 1e-30), 0)
            change, weights = moved - weights, moved
            ahead = weights + change * (self.n_iter_ - 1) / (self.n_iter_ + 2)
            if np.abs(change).max() <= self.tol * np.abs(weights).max():
                break
        self.task_coef_, self.support_ = weights.T, weights.any(axis=0)
        ridge = Ridge(self.ridge).fit(rows * self.support_, ages)
        self.predictor_ = Affine(ridge.coef_, float(ridge.intercept_))
        return self
