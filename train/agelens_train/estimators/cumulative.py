"""Cumulative attributes (Chen et al. 2013) with learned feature relationships (Tian et al. 2018)."""

from typing import Any, Self

import numpy as np
from scipy import linalg, sparse

from agelens.arrays import Floats
from agelens.predictors.decoders import TopScore
from agelens.predictors.linear import Affine, Chain
from agelens_train.estimators.base import AgeEstimator, checked_gender


class CumulativeAttributes(AgeEstimator):
    """Minimizes |Y - XW - 1bᵀ|² + alpha |W|² + relation tr(Wᵀ Ω⁻¹ W), where Y[i, k] = 1 if k <= age i.

    Parameters
    ----------
    alpha : λ1.
    relation : λ2. 0 is plain cumulative coding.
    gender_aware : the last column of X is the gender, 0 for female and 1 for male. Each gender gets
        its own W and b, and one Ω spans both.
    max_iter, tol : the alternation stops when the objective falls by less than this share.

    Attributes
    ----------
    coef_ : W, (features, ages); gender-aware, the female rows above the male.
    relationships_ : Ω, with trace 1.
    objective_ : the objective after each round.
    predictors_ : one for each gender, or one for all.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        relation: float = 0.0,
        gender_aware: bool = False,
        max_iter: int = 30,
        tol: float = 1e-5,
    ) -> None:
        self.alpha = alpha
        self.relation = relation
        self.gender_aware = gender_aware
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: Any) -> Self:
        rows, ages = self._training_data(X, y)
        ages = np.round(ages)
        classes = np.arange(ages.min(), ages.max() + 1)
        rows, parts = self._by_gender(rows)
        if not all(part.any() for part in parts):
            raise ValueError("A gender-aware model needs faces of both genders.")
        grams, crosses, means, code_means, energies = zip(
            *(_moments(rows[part], ages[part], classes) for part in parts), strict=True
        )
        self.coef_ = self._alternate(linalg.block_diag(*grams), np.vstack(crosses), sum(energies))

        # The nearest age's own code is the one with the largest running sum of (predicted code - 1/2).
        self.predictors_ = tuple(
            Chain((Affine(weights.cumsum(axis=1), (code - mean @ weights - 0.5).cumsum()), TopScore(classes)))
            for weights, mean, code in zip(np.split(self.coef_, len(parts)), means, code_means, strict=True)
        )
        self.predictor_ = self.predictors_[0]
        return self

    def predict(self, X: Any) -> Floats:
        rows, parts = self._by_gender(self._rows(X))
        ages = np.zeros(len(rows))
        for part, predictor in zip(parts, self.predictors_, strict=True):
            ages[part] = predictor.predict(rows[part])
        return ages

    def _by_gender(self, rows: Floats) -> tuple[Floats, list[Floats]]:
        if not self.gender_aware:
            return rows, [np.ones(len(rows), bool)]
        gender = checked_gender(rows[:, -1], len(rows))
        return rows[:, :-1], [gender == 0, gender == 1]

    def _alternate(self, gram: Floats, cross: Floats, energy: float) -> Floats:
        identity = np.eye(len(gram))
        ridge = gram + self.alpha * identity
        self.relationships_, self.objective_ = identity / len(gram), []
        for self.n_iter_ in range(1, self.max_iter + 1):  # noqa: B020
            if self.relation:  # multiplied through by Ω, which may be singular
                system = self.relationships_ @ ridge + self.relation * identity
                weights = np.linalg.solve(system, self.relationships_ @ cross)
            else:
                weights = np.linalg.solve(ridge, cross)
            axes, strengths, _ = linalg.svd(weights, full_matrices=False)
            misfit = energy + np.sum(weights * (ridge @ weights - 2 * cross))
            self.objective_.append(float(misfit + self.relation * strengths.sum() ** 2))
            if not self.relation or not strengths.any():
                break
            self.relationships_ = (axes * strengths) @ axes.T / strengths.sum()
            if self.n_iter_ > 1 and self.objective_[-2] - self.objective_[-1] < self.tol * self.objective_[-1]:
                break
        return weights


def _moments(rows: Floats, ages: Floats, classes: Floats) -> tuple[Floats, Floats, Floats, Floats, float]:
    """XᵀX and XᵀY about their means, the two means, and |Y|² about its own; Y itself is never built."""
    index = (ages - classes[0]).astype(int)
    mean = rows.mean(axis=0)
    centred = rows - mean
    membership = sparse.csr_array((np.ones(len(rows)), (index, np.arange(len(rows)))), shape=(len(classes), len(rows)))
    cross = (membership @ centred)[::-1].cumsum(axis=0)[::-1].T
    code_mean = np.bincount(index, minlength=len(classes))[::-1].cumsum()[::-1] / len(rows)
    return centred.T @ centred, cross, mean, code_mean, float(len(rows) * code_mean @ (1 - code_mean))
