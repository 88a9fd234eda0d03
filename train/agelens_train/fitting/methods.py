"""The age methods that `fit` offers, each with the settings that it searches."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from agelens.arrays import Floats
from agelens.predictors.decoders import Corrected
from agelens.predictors.heads import Heads
from agelens.predictors.linear import Affine, Predictor
from agelens_train.estimators import (
    LARR,
    OLPP,
    CumulativeAttributes,
    GroupLassoRidge,
    JointGenderAge,
    MultiLabelRanking,
    QuadraticModel,
    hinge,
)
from agelens_train.estimators.base import AgeEstimator
from agelens_train.fitting.examples import Examples
from agelens_train.fitting.search import Grid, Settings

AgeModels = tuple[Predictor, ...]
_FEWEST_OF_A_GENDER = 40


def has_both_genders(male: Floats) -> bool:
    return bool(min((male == 0).sum(), (male == 1).sum()) >= _FEWEST_OF_A_GENDER)


def whitened(basis: Affine, features: Floats, power: float) -> Affine:
    """`basis` with each output over its deviation to this power, and a total variance of 1."""
    deviation = basis.predict(features[:5000]).std(axis=0) + 1e-9
    scale = deviation**-power / np.linalg.norm(deviation ** (1 - power))
    return Affine(basis.weights * scale, basis.bias * scale)


@dataclass(frozen=True)
class Method:
    """The settings `own_share`, `whiten` and `components` (of OLPP) are used here; the rest go to `fit_ages`."""

    fit_ages: Callable[..., AgeModels]
    grid: Grid

    def fit(self, basis: Affine, examples: Examples, settings: Settings) -> tuple[Affine, AgeModels]:
        """The map from a descriptor to the manifold, and the age models on it."""
        settings = dict(settings)
        examples = examples.toward_own(settings.pop("own_share", 0))
        manifold = whitened(basis, examples.features, settings.pop("whiten"))
        if components := settings.pop("components", None):
            olpp = OLPP(components).fit(manifold.predict(examples.features), examples.ages)
            manifold = whitened(manifold.then(olpp.predictor_), examples.features, 0)
        return manifold, self.fit_ages(manifold.predict(examples.features), examples.ages, examples.male, **settings)


def _per_gender(
    estimator: Callable[..., AgeEstimator],
    rows: Floats,
    ages: Floats,
    male: Floats,
    by_gender: bool = True,
    **settings: Any,
) -> AgeModels:
    parts = [male == 0, male == 1] if by_gender and has_both_genders(male) else [slice(None)]
    return tuple(estimator(**settings).fit(rows[part], ages[part]).predictor_ for part in parts)


def _told_gender(estimator: Callable[..., Any], rows: Floats, ages: Floats, male: Floats, **settings: Any) -> AgeModels:
    return (estimator(**settings).fit(rows, ages, male if has_both_genders(male) else None).predictor_,)


def _cumulative(rows: Floats, ages: Floats, male: Floats, aware: bool = False, **settings: Any) -> AgeModels:
    aware = aware and has_both_genders(male)
    model = CumulativeAttributes(gender_aware=aware, **settings)
    return model.fit(np.column_stack([rows, male]) if aware else rows, ages).predictors_


_WHITEN = {"whiten": (0.5, 0.0, 1.0)}
_MANIFOLD = {"whiten": (0.25, 0.0, 0.5, 1.0), "components": (32, 8, 16, 64, 150)}
_SVR = {"gamma": (0.2, 0.07, 0.6), "C": (5.0, 1.0, 20.0)}
_PENALTY = (1.0, 0.1, 10.0)
_RELATION = _WHITEN | {"alpha": _PENALTY, "relation": (0.1, 0.01, 1.0)}
_ALONE = {"by_gender": (False,)}
_JOINT = _WHITEN | {"coupling": (1e3, 1.0), "n_ranks": (8, 4, 16)}
_KDLOR = _JOINT | {"shrinkage": (0.1, 0.01, 1.0)}
_SVOR = _JOINT | {"C_age": (1.0, 10.0)}
# A wider window errs less on adults, but reads children and teenagers older.
# The paper's knockout tree is not offered: its whole years make an estimate jump when a photo is saved again.
_VOTES = {"vote": ("soft",), "window": (16, 4, 8), "pair_C": (5.0, 0.5, 25.0)}

METHODS = {
    "larr": Method(partial(_per_gender, LARR), _MANIFOLD | _SVR | _VOTES),
    "svr": Method(partial(_per_gender, partial(LARR, window=1)), _MANIFOLD | _SVR),
    "quadratic": Method(partial(_per_gender, QuadraticModel), _MANIFOLD | {"alpha": (10.0, 1.0, 100.0)}),
    "joint-kdlor": Method(partial(_told_gender, JointGenderAge), _KDLOR),
    "joint-svor": Method(partial(_told_gender, partial(JointGenderAge, "svor")), _SVOR),
    "joint-kdlor-rbf": Method(partial(_told_gender, partial(JointGenderAge, kernel="rbf")), _KDLOR),
    "joint-svor-rbf": Method(partial(_told_gender, partial(JointGenderAge, "svor", kernel="rbf")), _SVOR),
    "cumulative": Method(_cumulative, _WHITEN | {"alpha": _PENALTY}),
    "cumulative-related": Method(_cumulative, _RELATION),
    "cumulative-gender": Method(partial(_cumulative, aware=True), _RELATION),
    "ranking": Method(
        partial(_per_gender, MultiLabelRanking),
        _WHITEN | _ALONE | {"alpha": (3e-4, 1e-4, 1e-3), "radius": (2, 4), "decode": ("median", "top")},
    ),
    "group-lasso": Method(partial(_told_gender, GroupLassoRidge), _WHITEN | {"alpha": (0.01, 0.002, 0.05)}),
}
DEFAULT_METHOD = "larr"


@dataclass(frozen=True)
class Adaptation:
    """Keeps another bundle's age models and learns only how they err on the new photos."""

    base: Heads

    @property
    def grid(self) -> Grid:
        return {"C": (None, 0.003, 0.03, 0.3)}

    def fit(self, basis: Affine, examples: Examples, settings: Settings) -> tuple[Affine, AgeModels]:
        if settings["C"] is None:
            return self.base.manifold, self.base.ages
        manifold = self.base.manifold.predict(examples.features)
        years = self.base.years(manifold, examples.male)
        # The age itself is scaled up, so that a plain stretch of the estimates comes cheapest.
        scale = np.append(np.full(manifold.shape[1], 3.0), 0.2)
        rows = np.column_stack([manifold, years]) * scale
        weights, bias = hinge.regression(examples.ages - years, 0.25, settings["C"]).solve(rows, corner=0.1)
        correction = Affine(weights * scale, float(bias[0]))
        return self.base.manifold, tuple(Corrected(model, correction) for model in self.base.ages)
