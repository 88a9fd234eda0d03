"""Locally adjusted robust regression (Guo, Fu, Dyer and Huang 2008)."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.svm import SVR

from agelens.arrays import Floats
from agelens.predictors.kernel import RbfExpansion
from agelens.predictors.larr import Larr
from agelens_train.estimators import hinge
from agelens_train.estimators.base import AgeEstimator, age_classes, check_choice, members
from agelens_train.estimators.nystroem import kernel_features, scaled_gamma, weighted

_EXACT_UP_TO = 2000  # rows
_MAX_PAIR_ROUNDS = 12


class LARR(AgeEstimator):
    """An RBF support vector regression, adjusted by linear SVMs between the ages around its estimate.

    Parameters
    ----------
    window : how many ages compete. 1 is the regression alone; as many as there are ages, the SVMs alone.
    vote : "knockout" is the paper's tree, which gives whole years; "soft" weighs all matches.
    C, epsilon : of the regression, whose target is the age raised to `power`.
    gamma : the kernel's, over the total variance of X.
    pair_C : of the pairwise SVMs (squared hinge, both ages weighted alike), on X scaled to unit total variance.
    n_centres : above 2,000 rows the kernel is approximated on this many of them.
    """

    predictor_: Larr

    def __init__(
        self,
        window: int = 8,
        vote: str = "knockout",
        C: float = 3.0,
        gamma: float = 0.5,
        epsilon: float = 0.05,
        power: float = 0.5,
        pair_C: float = 1.0,
        n_centres: int = 400,
        random_state: Any = 0,
    ) -> None:
        self.window = window
        self.vote = vote
        self.C = C
        self.gamma = gamma
        self.epsilon = epsilon
        self.power = power
        self.pair_C = pair_C
        self.n_centres = n_centres
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        check_choice("vote", self.vote, ("knockout", "soft"))
        if self.window < 1:
            raise ValueError(f"window must be at least 1, not {self.window}.")
        rows, ages = self._training_data(X, y)
        classes, index = age_classes(ages)
        regressor = self._regression(rows, np.sign(ages) * np.abs(ages) ** self.power)
        pairs = self._pairs([rows[peers] for peers in members(index)], self.pair_C * scaled_gamma(rows, 1))
        self.predictor_ = Larr(regressor, self.power, classes, pairs, self.vote == "soft")
        return self

    def _regression(self, rows: Floats, targets: Floats) -> RbfExpansion:
        gamma = scaled_gamma(rows, self.gamma)
        if len(rows) <= _EXACT_UP_TO:
            svr = SVR(C=self.C, gamma=gamma, epsilon=self.epsilon).fit(rows, targets)
            return RbfExpansion(svr.support_vectors_, gamma, svr.dual_coef_[0], float(svr.intercept_[0]))
        features = kernel_features(rows, gamma, self.n_centres, self.random_state)
        mean, unit = targets.mean(), targets.std() or 1.0
        problem = hinge.regression((targets - mean) / unit, self.epsilon / unit, self.C / unit)
        direction, bias = problem.solve(features.predict(rows), corner=0.03)
        return weighted(features, direction * unit, float(bias[0] * unit + mean))

    def _pairs(self, by_age: list[Floats], cost: float) -> Floats:
        """Only ages that can meet inside one window get a classifier."""
        reach = min(self.window, len(by_age)) - 1
        pairs = np.zeros((len(by_age), reach, by_age[0].shape[1] + 1), np.float32)
        for first, younger in enumerate(by_age):
            for gap, older in enumerate(by_age[first + 1 : first + 1 + reach]):
                pairs[first, gap] = pair_svm(younger, older, cost)
        return pairs


def narrowed(model: Larr, window: int, vote: str) -> Larr:
    """What fitting with a smaller window gives, at no cost."""
    return replace(model, pairs=model.pairs[:, : window - 1].copy(), soft=vote == "soft")


def pair_svm(younger: Floats, older: Floats, cost: float) -> Floats:
    """Weights and bias of a squared-hinge SVM: ridge regression on the rows inside the margin, until they settle."""
    middle = (younger.mean(axis=0) + older.mean(axis=0)) / 2
    counts = np.array([len(younger), len(older)])
    # A row's weight and sign are folded into it; `unit` puts the bias on the scale of the weights.
    target = np.repeat(np.sqrt(cost * counts.sum() / counts), counts)
    rows = np.vstack([younger, older]) - middle
    unit = float(np.sqrt(np.square(rows).sum() / len(rows))) or 1.0
    rows = np.column_stack([rows, np.full(len(rows), unit)]) * (target * np.repeat([-1, 1], counts))[:, None]
    inside = np.ones(len(rows), bool)
    for _ in range(_MAX_PAIR_ROUNDS):
        active, wanted = rows[inside], target[inside]
        if len(active) < rows.shape[1]:
            weights = np.linalg.solve(active @ active.T + np.eye(len(active)), wanted) @ active
        else:
            weights = np.linalg.solve(active.T @ active + np.eye(rows.shape[1]), wanted @ active)
        before, inside = inside, rows @ weights < target
        if (inside == before).all():
            break
    return np.append(weights[:-1], weights[-1] * unit - weights[:-1] @ middle)
