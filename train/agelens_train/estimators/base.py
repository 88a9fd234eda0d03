"""What the age estimators share: they fit here and predict through the arrays that serve."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from agelens.arrays import Floats, Integers
from agelens.predictors.linear import Predictor


class AgeEstimator(RegressorMixin, BaseEstimator):
    predictor_: Predictor

    def predict(self, X: Any) -> Floats:
        """Ages, shape (n,), for X of shape (n, features)."""
        rows = self._rows(X)
        return self.predictor_.predict(rows)

    def _rows(self, X: Any) -> Floats:
        check_is_fitted(self)
        rows: Floats = validate_data(self, X, dtype=np.float64, reset=False)
        return rows

    def _training_data(self, X: Any, y: Any) -> tuple[Floats, Floats]:
        rows, ages = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        return rows, ages.astype(np.float64)


def age_classes(ages: Floats) -> tuple[Floats, Integers]:
    """The whole years present, ascending, and each row's place among them."""
    classes, index = np.unique(np.round(ages), return_inverse=True)
    return classes, index


def members(index: Integers) -> list[Integers]:
    """The rows of each class."""
    return np.split(np.argsort(index, kind="stable"), np.bincount(index).cumsum()[:-1])


def checked_gender(gender: Any, count: int) -> Floats:
    values = np.asarray(gender, np.float64)
    if values.shape != (count,) or not np.isin(values, (0, 1)).all():
        raise ValueError(f"gender must hold {count} values, each 0 (female) or 1 (male).")
    return values


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}.")
