"""Cross-validation in which nothing, settings included, is chosen with a test face in view."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold

from agelens.arrays import Floats, Integers
from agelens.predictors.linear import Affine
from agelens_train.errors import DataError
from agelens_train.evaluation.papers.study import Faces
from agelens_train.fitting.methods import whitened
from agelens_train.fitting.search import Grid, Settings, search
from agelens_train.parallel import in_parallel

BLOCKS = 5
_MOST_PEOPLE = 200  # with more, a block is left out at a time


@dataclass(frozen=True)
class Contender:
    """`estimate(training rows, their ages, test rows, **settings)` gives ages; `whiten` is applied before it."""

    estimate: Callable[..., Any]
    grid: Grid

    def run(self, features: Floats, ages: Floats, training: Integers, test: Integers, settings: Settings) -> Any:
        settings = dict(settings)
        unit = Affine(np.eye(features.shape[1]), np.zeros(features.shape[1]))
        rows = whitened(unit, features[training], settings.pop("whiten", 0.5)).predict(features)
        return self.estimate(rows[training], ages[training], rows[test], **settings)

    def tuned(
        self,
        features: Floats,
        ages: Floats,
        groups: Integers,
        training: Integers,
        folds: int = 3,
        loss: Callable[[Any, Floats], Floats] = lambda said, true: np.abs(said - true),
    ) -> Settings:
        def errors(settings: Settings) -> Floats:
            return np.concatenate([
                loss(self.run(features, ages, training[inner], training[held], settings), ages[training[held]])
                for inner, held in splits(groups[training], folds)
            ])  # fmt: skip

        return search(errors, self.grid, jobs=1)[0]


def plain(estimator: Callable[..., Any]) -> Callable[..., Floats]:
    return partial(_fit_and_predict, estimator)


def _fit_and_predict(
    estimator: Callable[..., Any], rows: Floats, ages: Floats, test: Floats, **settings: Any
) -> Floats:
    predicted: Floats = estimator(**settings).fit(rows, ages).predict(test)
    return predicted


def splits(groups: Integers, count: int) -> list[tuple[Integers, Integers]]:
    if len(np.unique(groups)) < count:
        raise DataError(f"The experiment needs photos of more people or groups than {len(np.unique(groups))}.")
    return list(GroupKFold(count, shuffle=True, random_state=0).split(groups, groups=groups))


def _tune(faces: Faces, contenders: dict[str, Contender], training: Integers) -> dict[str, Settings]:
    features = faces.features(training)
    return {name: each.tuned(features, faces.ages, faces.groups, training, 4) for name, each in contenders.items()}


def tune_blocks(faces: Faces, contenders: dict[str, Contender]) -> list[dict[str, Settings]]:
    """For each block of people, settings chosen on the other blocks, which all of its folds train on."""
    return in_parallel(_tune, [(faces, contenders, training) for training, _ in splits(faces.groups, BLOCKS)], "Tuning")


Fold = Callable[[Floats, Floats, Integers, Integers, dict[str, Settings]], dict[str, Floats]]


def each_of(contenders: dict[str, Contender]) -> Fold:
    return lambda features, ages, training, test, settings: {
        name: each.run(features, ages, training, test, settings[name]) for name, each in contenders.items()
    }


def _one_fold(faces: Faces, fold: Fold, test: Integers, settings: dict[str, Settings]) -> dict[str, Floats]:
    training = np.setdiff1d(np.arange(len(faces.ages)), test)
    return fold(faces.features(training), faces.ages, training, test, settings)


def by_person(faces: Faces) -> bool:
    return len(np.unique(faces.groups)) <= _MOST_PEOPLE


def protocol_name(faces: Faces) -> str:
    return "leave one person out" if by_person(faces) else f"{BLOCKS} folds by group"


def errors_left_out(
    faces: Faces, fold: Fold, settings: list[dict[str, Settings]], whole_blocks: bool = False
) -> dict[str, Floats]:
    """Each method's absolute error on each face, with that face's person, or block, left out."""
    groups, jobs = faces.groups, []
    for (_, block), chosen in zip(splits(groups, BLOCKS), settings, strict=True):
        people = [block[groups[block] == person] for person in np.unique(groups[block])]
        jobs += [(faces, fold, test, chosen) for test in (people if by_person(faces) and not whole_blocks else [block])]
    results = in_parallel(_one_fold, jobs, "Folds")
    order = np.argsort(np.concatenate([job[2] for job in jobs]))
    return {name: np.abs(np.concatenate([each[name] for each in results])[order] - faces.ages) for name in results[0]}
