"""Tunes and fits the manifold, the gender model and the age models, and predicts the held-out rows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from agelens.arrays import Floats, logistic
from agelens.predictors.decoders import Recentred
from agelens.predictors.heads import OLDEST, Heads
from agelens.predictors.linear import Affine, Predictor
from agelens_train.datasets.labels import even_mix
from agelens_train.datasets.splits import ALWAYS_TRAINED
from agelens_train.estimators import JointGenderAge
from agelens_train.faces import UNCOVERED, Copy
from agelens_train.fitting.calibrate import KNOTS
from agelens_train.fitting.examples import Examples
from agelens_train.fitting.methods import DEFAULT_METHOD, METHODS, Adaptation, Method, whitened
from agelens_train.fitting.recentre import median_shifts
from agelens_train.fitting.search import Settings, clearly_lower, search
from agelens_train.parallel import in_parallel

_BASIS_WIDTH, _WIDEST_BASIS, _ROWS_AN_AXIS = 200, 500, 16
_SEARCH_ROWS = 8000
_AGE_SEARCH_ROWS = 20_000  # with fewer, the search picks too narrow a manifold for the final fit
_FAINTEST = 3e-4  # of the leading variance; OLPP would take fainter directions for smooth ones
_NUISANCE_DIRECTIONS = 10
_FEW_ROWS = 4000
_ENOUGH_TO_RECENTRE = 2000
_ESTIMATED_SHARE = 0.25
_GENDER_GRID = {"C_gender": (1.0, 0.2, 5.0), "coupling": (1e3, 1.0)}
_NETWORK_GRID = {"own_share": (0.0, 0.5, 0.9)}
_UNUSED = Affine(np.zeros(0), 0.0)


@dataclass(frozen=True)
class Fitted:
    heads: Heads
    settings: Settings
    held_out_years: Floats
    held_out_male: Floats
    basis: Affine  # the features' principal components


def principal_basis(features: Floats, faintest: float = 1e-7, width: int = _BASIS_WIDTH) -> Affine:
    pca = PCA(min(width, features.shape[1], len(features) - 1), random_state=0).fit(features)
    axes = pca.components_[pca.explained_variance_ > faintest * pca.explained_variance_[0]].T
    return Affine(axes, -pca.mean_ @ axes)


def _fitting_basis(features: Floats) -> Affine:
    """Wider where there are rows enough. A wide descriptor is standardized, or its largest features would fill it."""
    width = int(np.clip(len(features) // _ROWS_AN_AXIS, _BASIS_WIDTH, _WIDEST_BASIS))
    if features.shape[1] <= _WIDEST_BASIS:
        return principal_basis(features, _FAINTEST, width)
    deviation = features.std(axis=0) + 1e-3 * features.std()
    basis = principal_basis(features / deviation, _FAINTEST, width)
    return Affine(basis.weights / deviation[:, None], basis.bias)


def _without_nuisance(basis: Affine, examples: Examples) -> Affine:
    """`basis` less the few directions along which degrading a photo moves it most, if it has directions to spare."""
    width, training = basis.weights.shape[1], examples[(examples.fold == ALWAYS_TRAINED) & ~examples.estimated]
    if width <= _BASIS_WIDTH or not len(training):
        return basis
    clean, degraded = (
        pd.DataFrame(basis.predict(part.features)).groupby(part.group).mean()
        for part in (training[training.copy == copy] for copy in (Copy.clean, Copy.degraded))
    )
    moves = (degraded - clean).dropna().to_numpy()
    nuisance = np.linalg.eigh(moves.T @ moves)[1][:, -_NUISANCE_DIRECTIONS:]
    return basis.then(Affine(np.eye(width) - nuisance @ nuisance.T, np.zeros(width))) if len(moves) > width else basis


def fit_heads(examples: Examples, method: str | None, adaptable: Heads | None, gender: Predictor | None) -> Fitted:
    """With no `method`, `adaptable` is adapted unless the default method does clearly better.

    `gender` is a model to keep, for data with too few gender labels; `examples.male` then holds its guesses.
    """
    principal = _fitting_basis(examples.sample(_SEARCH_ROWS).features)
    basis = _without_nuisance(principal, examples)
    # The search runs in the basis, which spares each trial the descriptor's full width.
    reduced = replace(examples, features=basis.predict(examples.features))
    unit = Affine(np.eye(reduced.features.shape[1]), np.zeros(reduced.features.shape[1]))
    name = method or DEFAULT_METHOD
    chosen: Method | Adaptation = METHODS[name]
    grid = {**({} if np.isnan(examples.own).any() else _NETWORK_GRID), **chosen.grid}
    if name in ("larr", "svr", "quadratic") and len(examples) < _FEW_ROWS:
        grid["by_gender"] = (True, False)
    settings, errors = search(partial(_age_errors, chosen, unit, reduced), grid)
    if adaptable and not method:
        adaptation = Adaptation(adaptable)
        correction, adapted_errors = search(partial(_age_errors, adaptation, basis, examples), adaptation.grid)
        if not clearly_lower(errors, adapted_errors):
            name, chosen, settings, gender = "adapted", adaptation, correction, adaptable.gender

    gender_settings: Settings = {}
    if gender is None:
        gender_settings, _ = search(partial(_gender_errors, unit, reduced), _GENDER_GRID)
    fit = partial(_fit_once, chosen, basis, settings, gender, gender_settings)
    folds = list(examples.folds())
    by_fold = in_parallel(fit, [(training,) for training, _ in folds], "Fitting")
    heads = by_fold[0] if (examples.fold == ALWAYS_TRAINED).any() else fit(examples)

    male = examples.held_out().male
    if gender is None:
        scores = np.concatenate(
            [each.gender.predict(held.features) for each, (_, held) in zip(by_fold, folds, strict=True)]
        )
        bare = examples.held_out().covering == UNCOVERED  # what a covering costs is fitted later
        platt = _platt(scores[bare], examples.held_out().gender[bare])
        assert isinstance(heads.gender, Affine)
        heads = replace(heads, gender=Affine(heads.gender.weights * platt[0], heads.gender.bias * platt[0] + platt[1]))
        male = logistic(scores * platt[0] + platt[1])
    by_fold_male = np.split(male, np.cumsum([len(held) for _, held in folds])[:-1])
    years = [
        each.years(each.manifold.predict(held.features), chance)
        for each, (_, held), chance in zip(by_fold, folds, by_fold_male, strict=True)
    ]
    fitted = Fitted(heads, {"method": name} | settings | gender_settings, np.concatenate(years), male, principal)
    return fitted if name == "adapted" else _recentred(fitted, examples.held_out())


def _recentred(fitted: Fitted, held: Examples) -> Fitted:
    known = ~held.estimated & (held.low == held.high) & (held.covering == UNCOVERED)
    if known.sum() < _ENOUGH_TO_RECENTRE:
        return fitted
    years = fitted.held_out_years
    shifts = median_shifts(years[known], held.low[known])
    heads = replace(fitted.heads, ages=tuple(Recentred(model, KNOTS, shifts) for model in fitted.heads.ages))
    return replace(fitted, heads=heads, held_out_years=(years + np.interp(years, KNOTS, shifts)).clip(0, OLDEST))


def _fit_once(
    method: Method | Adaptation,
    basis: Affine,
    settings: Settings,
    gender: Predictor | None,
    gender_settings: Settings,
    examples: Examples,
) -> Heads:
    manifold, ages = method.fit(basis, examples.for_ages(), settings)
    # The manifold is made for age and drops some of the gender signal, so the descriptor is read too.
    manifold = Affine(manifold.weights.astype(np.float32), manifold.bias)  # the largest array; features are no finer
    return Heads(manifold, gender or _fit_gender([manifold, basis], examples, gender_settings), ages)


def _fit_gender(views: list[Affine], examples: Examples, settings: Settings) -> Affine:
    views = [whitened(view, examples.features, 0.5) for view in views]
    both = Affine(np.hstack([view.weights for view in views]), np.hstack([view.bias for view in views]))
    known = examples[~np.isnan(examples.gender)]
    score = JointGenderAge(**settings).fit(both.predict(known.features), known.ages, known.gender).gender_predictor_
    assert isinstance(score, Affine)
    return both.then(score)


def _age_errors(method: Method | Adaptation, basis: Affine, examples: Examples, settings: Settings) -> Floats:
    """Weighted toward an even mix of ages. Each source counts alike, and one with estimated ages less."""
    errors = []
    for training, held in examples.folds():
        manifold, ages = method.fit(basis, training.for_ages().sample(_AGE_SEARCH_ROWS), settings)
        errors.append(held.errors(Heads(manifold, _UNUSED, ages).years(manifold.predict(held.features), held.male)))
    held = examples.held_out()
    # Among few faces, the rare ages' weights would drown every gain in noise.
    shares = even_mix(held.low, held.high) if len(held) >= _FEW_ROWS else np.ones(len(held))
    shares *= np.where(held.estimated, _ESTIMATED_SHARE, 1) / np.bincount(held.source, shares)[held.source]
    weighted: Floats = np.concatenate(errors) * shares
    return weighted


def _gender_errors(basis: Affine, examples: Examples, settings: Settings) -> Floats:
    wrong = []
    for training, held in examples.folds():
        known = training[~np.isnan(training.gender)].sample(_SEARCH_ROWS)
        wrong.append((_fit_gender([basis], known, settings).predict(held.features) > 0) == (1 - held.gender))
    return np.concatenate(wrong).astype(float)


def _platt(scores: Floats, gender: Floats) -> tuple[float, float]:
    """Slope and offset to log odds. Four made-up faces keep it finite when none is wrong."""
    known = ~np.isnan(gender)
    fit = LogisticRegression(alpha=0.01).fit(
        np.append(scores[known], [-1, -1, 1, 1])[:, None],
        np.append(gender[known], [0, 1, 0, 1]),
        np.append(np.ones(known.sum()), [0.8, 0.2, 0.2, 0.8]),
    )
    return float(fit.coef_[0, 0]), float(fit.intercept_[0])
