"""Joint gender and age estimation in nearly orthogonal spaces (Tian and Chen 2018)."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.optimize import nnls

from agelens.arrays import Floats, Integers
from agelens.predictors.decoders import Thresholds
from agelens.predictors.linear import Affine, Chain, Predictor
from agelens_train.estimators import hinge
from agelens_train.estimators.base import AgeEstimator, age_classes, check_choice, checked_gender, members
from agelens_train.estimators.nystroem import kernel_features, scaled_gamma, weighted


class Solution(NamedTuple):
    direction: Floats
    thresholds: Floats
    objective: float  # without the coupling


# Solves one task with the penalty (v . direction)² for the v that it is given.
Task = Callable[[Floats], Solution]


class JointGenderAge(AgeEstimator):
    """Minimizes SVM(w_g) + Ordinal(w_a) + coupling * (w_g . w_a)², by alternation.

    Parameters
    ----------
    ordinal : "kdlor" or "svor".
    coupling : λ3. 0 gives the two separate models; stable up to 1e15.
    C_gender : the SVM's cost.
    C_age : SVOR's cost, or the weight λ of KDLOR's margin.
    shrinkage : added to the diagonal of KDLOR's scatter, as a share of its mean.
    n_ranks : ages are pooled into at most this many ranks of like size to find w_a, because the noise
        between a hundred adjacent ages hides their order. None keeps each age a rank, as the paper does.
    kernel : "linear" or "rbf", with `gamma` over the total variance of X. The kernel is exact up to
        `n_centres` rows and approximated on that many beyond.
    n_rounds : of alternation.

    Attributes
    ----------
    angle_ : degrees between the two directions.
    objective_ : the objective after each half round.
    """

    def __init__(
        self,
        ordinal: str = "kdlor",
        coupling: float = 1e3,
        C_gender: float = 1.0,
        C_age: float = 1.0,
        shrinkage: float = 0.1,
        n_ranks: int | None = 8,
        kernel: str = "linear",
        gamma: float = 0.5,
        n_centres: int = 400,
        n_rounds: int = 3,
        random_state: Any = 0,
    ) -> None:
        self.ordinal = ordinal
        self.coupling = coupling
        self.C_gender = C_gender
        self.C_age = C_age
        self.shrinkage = shrinkage
        self.n_ranks = n_ranks
        self.kernel = kernel
        self.gamma = gamma
        self.n_centres = n_centres
        self.n_rounds = n_rounds
        self.random_state = random_state

    def fit(self, X: Any, y: Any, gender: Any = None) -> Self:
        """y is the age; `gender` is 0 for female and 1 for male. Without it, only age is fitted."""
        check_choice("ordinal", self.ordinal, ("kdlor", "svor"))
        check_choice("kernel", self.kernel, ("linear", "rbf"))
        rows, ages = self._training_data(X, y)
        features = None
        if self.kernel == "rbf":
            features = kernel_features(rows, scaled_gamma(rows, self.gamma), self.n_centres, self.random_state)
            rows = features.predict(rows)
        mean = rows.mean(axis=0)
        rows = rows - mean

        def scorer(direction: Floats, bias: float) -> Predictor:
            bias -= float(mean @ direction)
            return weighted(features, direction, bias) if features else Affine(direction, bias)

        classes, index = age_classes(ages)
        rank = pooled_ranks(index, self.n_ranks)
        age_task = self._age_task(rows, index, rank)
        age = age_task(np.zeros(rows.shape[1]))
        if gender is not None:
            gender_task = _hinge_task(rows, hinge.classification(checked_gender(gender, len(rows)), self.C_gender))
            sex, age = self._alternate(gender_task, age_task, age)
            self.gender_direction_ = sex.direction
            self.gender_predictor_ = scorer(sex.direction, float(sex.thresholds[0]))
        self.age_direction_ = age.direction
        thresholds = np.maximum.accumulate(age.thresholds)
        if len(thresholds) < len(classes) - 1:  # ranks were pooled: give each age its share of the scores
            thresholds = np.quantile(rows @ age.direction, np.bincount(index).cumsum()[:-1] / len(rows))
        self.predictor_ = Chain((scorer(age.direction, 0.0), Thresholds(thresholds, classes)))
        return self

    def gender_score(self, X: Any) -> Floats:
        """Positive for male."""
        rows = self._rows(X)
        return self.gender_predictor_.predict(rows)

    def _age_task(self, rows: Floats, index: Integers, rank: Integers) -> Task:
        if not rank.any():
            return lambda _: Solution(np.zeros(rows.shape[1]), np.zeros(0), 0.0)
        if self.ordinal == "svor":
            return _hinge_task(rows, hinge.ordinal(rank, self.C_age))
        return _kdlor_task(rows, index, rank, self.C_age, self.shrinkage)

    def _alternate(self, gender_task: Task, age_task: Task, age: Solution) -> tuple[Solution, Solution]:
        root = np.sqrt(self.coupling)
        self.objective_ = []
        for _ in range(max(1, self.n_rounds) if self.coupling else 1):
            sex = gender_task(root * age.direction)
            before, age = age, age_task(root * sex.direction)
            self.objective_ += [
                sex.objective + each.objective + self.coupling * (sex.direction @ each.direction) ** 2
                for each in (before, age)
            ]
        lengths = np.linalg.norm(sex.direction) * np.linalg.norm(age.direction)
        self.angle_ = float(np.degrees(np.arccos(np.clip(sex.direction @ age.direction / (lengths or 1), -1, 1))))
        return sex, age


def pooled_ranks(index: Integers, most: int | None) -> Integers:
    counts = np.bincount(index)
    if most is None or len(counts) <= most:
        return index
    middles = (counts.cumsum() - counts / 2) / len(index)
    ranks: Integers = np.unique((middles * most).astype(int), return_inverse=True)[1][index]
    return ranks


def _squeezed(rows: Floats, vector: Floats) -> Floats:
    """`rows` times (I + v vᵀ)^(-1/2), in closed form, so that no ill-conditioned matrix is formed."""
    squared = float(vector @ vector)
    if not squared:
        return rows
    squeezed: Floats = rows - np.multiply.outer(rows @ vector, vector * (1 - (1 + squared) ** -0.5) / squared)
    return squeezed


def _hinge_task(rows: Floats, problem: hinge.HingeProblem) -> Task:
    def solve(other: Floats) -> Solution:
        vector = np.sqrt(2) * other  # the regularizer is half of |w|²
        direction, thresholds = problem.solve(_squeezed(rows, vector))
        direction = _squeezed(direction, vector)
        return Solution(direction, thresholds, direction @ direction / 2 + problem.loss(rows, direction, thresholds))

    return solve


def _kdlor_task(rows: Floats, index: Integers, rank: Integers, margin_weight: float, shrinkage: float) -> Task:
    """Minimizes wᵀ S w - λ r, where r is the least gap between adjacent ranks' means along w.

    A pooled rank spans several ages, so gaps are counted per age, and aging inside a rank is no scatter.
    """
    by_rank = members(rank)
    means = np.array([rows[peers].mean(axis=0) for peers in by_rank])
    places = np.array([index[peers].mean() for peers in by_rank])
    counts, gaps = np.bincount(rank), np.diff(means, axis=0) / np.diff(places)[:, None]
    residuals = rows - make_interp_spline(places, means, k=1)(np.arange(index.max() + 1))[index]
    scatter = residuals.T @ residuals / len(rows)
    scatter += np.eye(len(scatter)) * (shrinkage * np.trace(scatter) / len(scatter) + 1e-10)
    values, vectors = np.linalg.eigh(scatter)  # scipy's default can fail on many equal eigenvalues
    whiten = vectors / np.sqrt(values)
    between = (means[:-1] * counts[:-1, None] + means[1:] * counts[1:, None]) / (counts[:-1] + counts[1:])[:, None]

    def solve(other: Floats) -> Solution:
        vector = other @ whiten
        white_gaps = _squeezed(gaps @ whiten, vector)
        # The dual asks for the point of the gaps' convex hull that is nearest the origin.
        system = np.vstack([white_gaps.T, np.ones(len(gaps))])
        mix = nnls(system, np.eye(len(system))[-1], maxiter=50 * len(gaps))[0]
        direction = whiten @ _squeezed(mix @ white_gaps * margin_weight / (2 * mix.sum()), vector)
        objective = direction @ scatter @ direction - margin_weight * (gaps @ direction).min()
        return Solution(direction, between @ direction, objective)

    return solve
