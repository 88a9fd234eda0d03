"""Age estimation by multi-label ranking with a trace norm."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import linalg
from scipy.special import expit

from agelens.arrays import Floats, Integers
from agelens.predictors.decoders import MedianScore, TopScore
from agelens.predictors.linear import Affine, Chain
from agelens_train.estimators.base import AgeEstimator, check_choice

_ROWS_AT_ONCE = 256  # keeps the (rows, relevant, ages) array in the processor's cache
_EXPONENT_CAP = 40.0


class MultiLabelRanking(AgeEstimator):
    """Scores each age linearly, so that a face's age and its neighbours rank above all others.

    Solved by accelerated proximal gradient with backtracking, restarted when a step would rise.

    Parameters
    ----------
    loss : "ranking", the mean of log(1 + exp(s_k - s_j)) over relevant j and irrelevant k; or
        "classification", a logistic loss on each label alone.
    norm : "trace", for alpha |W|_*; or "frobenius", for alpha |W|_F.
    radius : ages this near a face's own are relevant to it.
    decode : "top", the paper's highest score; or "median", of the scores read as log odds.
    max_iter, tol : stops when the objective falls by less than this share.

    Attributes
    ----------
    coef_ : (features + 1, ages), for centred X of unit total variance; the last row meets a constant.
    objective_ : the objective after each step.
    """

    def __init__(
        self,
        loss: str = "ranking",
        norm: str = "trace",
        alpha: float = 1e-3,
        radius: int = 1,
        decode: str = "top",
        max_iter: int = 200,
        tol: float = 1e-4,
    ) -> None:
        self.loss = loss
        self.norm = norm
        self.alpha = alpha
        self.radius = radius
        self.decode = decode
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: Any) -> Self:
        check_choice("loss", self.loss, ("ranking", "classification"))
        check_choice("norm", self.norm, ("trace", "frobenius"))
        check_choice("decode", self.decode, ("top", "median"))
        rows, ages = self._training_data(X, y)
        ages = np.round(ages)
        # Labels run past both ends, so that the youngest and oldest sit amid their relevant ones too.
        labels = np.arange(ages.min() - self.radius, ages.max() + self.radius + 1)
        relevant = (ages - ages.min()).astype(int)[:, None] + np.arange(2 * self.radius + 1)
        mean, scale = rows.mean(axis=0), float(np.sqrt(rows.var(axis=0).sum())) or 1.0
        constant = 0.3
        design = np.column_stack([(rows - mean) / scale, np.full(len(rows), constant)])
        terms = ranking_terms if self.loss == "ranking" else classification_terms
        self.coef_ = self._minimize(
            partial(mean_loss, terms, design, relevant), np.zeros((design.shape[1], len(labels)))
        )
        weights = self.coef_[:-1] / scale
        scores = Affine(weights, constant * self.coef_[-1] - mean @ weights)
        decoder = TopScore if self.decode == "top" else MedianScore
        self.predictor_ = Chain((scores, decoder(labels.clip(ages.min(), ages.max()))))
        return self

    def _shrunk(self, weights: Floats, step: float) -> tuple[Floats, float]:
        """The proximal step, and the penalty of its result."""
        if self.norm == "frobenius":
            length = float(np.linalg.norm(weights))
            shrunk = max(length - step * self.alpha, 0)
            return weights * (shrunk / (length or 1)), self.alpha * shrunk
        left, strengths, right = linalg.svd(weights, full_matrices=False, check_finite=False)
        strengths = np.maximum(strengths - step * self.alpha, 0)
        return (left * strengths) @ right, self.alpha * float(strengths.sum())

    def _minimize(self, smooth: Callable[[Floats], tuple[float, Floats]], weights: Floats) -> Floats:
        ahead, momentum, step = weights, 1.0, 1000.0
        self.objective_ = [smooth(weights)[0]]
        for self.n_iter_ in range(1, self.max_iter + 1):  # noqa: B020
            value, gradient = smooth(ahead)
            step *= 1.3
            while True:
                moved, penalty = self._shrunk(ahead - step * gradient, step)
                change, reached = moved - ahead, smooth(moved)[0]
                if reached <= value + np.sum(change * (gradient + change / (2 * step))) + 1e-12:
                    break
                step /= 2
            fall = self.objective_[-1] - reached - penalty
            if fall < 0 and momentum > 1:
                ahead, momentum = weights, 1.0
                continue
            following = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
            ahead, weights, momentum = moved + (momentum - 1) / following * (moved - weights), moved, following
            self.objective_.append(reached + penalty)
            if fall <= self.tol * self.objective_[-1] and momentum > 3:
                break
        return weights


Terms = Callable[[Floats, Integers], tuple[float, Floats]]


def mean_loss(terms: Terms, design: Floats, relevant: Integers, weights: Floats) -> tuple[float, Floats]:
    """The loss averaged over rows, and its gradient in the weights."""
    total, gradient = 0.0, np.zeros_like(weights)
    for start in range(0, len(design), _ROWS_AT_ONCE):
        part = design[start : start + _ROWS_AT_ONCE]
        value, by_score = terms(part @ weights, relevant[start : start + _ROWS_AT_ONCE])
        total += value
        gradient += part.T @ by_score
    return total / len(design), gradient / len(design)


def ranking_terms(scores: Floats, relevant: Integers) -> tuple[float, Floats]:
    rows = np.arange(len(scores))[:, None]
    # exp(s_k - s_j) factors, which saves an exponential for each pair.
    others = np.exp(np.clip(scores - scores[rows, relevant].mean(axis=1, keepdims=True), -_EXPONENT_CAP, _EXPONENT_CAP))
    wanted = 1 / others[rows, relevant]
    others[rows, relevant] = 0
    odds = wanted[:, :, None] * others[:, None, :]
    one_more = 1 + odds
    odds /= one_more
    gradient = odds.sum(axis=1)
    gradient[rows, relevant] = -odds.sum(axis=2)
    pairs = max(1, relevant.shape[1] * (scores.shape[1] - relevant.shape[1]))
    return float(np.log(one_more).sum()) / pairs, gradient / pairs


def classification_terms(scores: Floats, relevant: Integers) -> tuple[float, Floats]:
    sign = np.ones_like(scores)
    sign[np.arange(len(scores))[:, None], relevant] = -1
    against = sign * scores
    return float(np.logaddexp(0, against).sum()) / scores.shape[1], sign * expit(against) / scores.shape[1]
