"""A larger bundle labels each training face, so that a small network can be distilled from it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from agelens.arrays import Floats
from agelens.bundle.folder import Bundle
from agelens_train.coverings import COVERINGS
from agelens_train.faces import describe_faces
from agelens_train.fitting.heads import principal_basis
from agelens_train.fitting.methods import whitened

HINTS = 96  # principal components of the teacher's features, which the student also learns to predict
_TRUE_SHARE, _ESTIMATED_SHARE = 0.6, 0.35  # of a label in the target; the teacher has the rest
_GENDER_SHARE = 0.5
_WRONG_BEYOND = 15  # years; a label that is further from the teacher pulls no harder
_BASIS_ROWS = 10_000


class Targets(NamedTuple):
    years: Floats
    male: Floats
    hints: Floats  # (faces, HINTS)
    covered: Floats  # (faces, coverings): real ones, as the teacher sees them


def teacher_targets(rows: pd.DataFrame, teacher: Bundle, cache: Path | None) -> Targets:
    """The teacher's features are cached, so an interrupted run goes on where it stopped."""
    features = describe_faces(rows, teacher.descriptor, cache).features
    for_gender = (
        describe_faces(rows, teacher.gender_descriptor, cache).features if teacher.gender_descriptor else features
    )
    male = teacher.heads.male_chance(for_gender)
    years = teacher.heads.years(teacher.heads.manifold.predict(features), male)

    sample = features[:: 1 + len(features) // _BASIS_ROWS]
    leading = whitened(principal_basis(sample), sample, 0.5).predict(features)[:, :HINTS]
    hints = np.pad(leading / leading.std(), ((0, 0), (0, HINTS - leading.shape[1])))
    seen = teacher.calibration.coverings
    covered = seen.chances(for_gender) if seen else np.zeros((len(rows), len(COVERINGS)))
    return Targets(*(column.astype(np.float32) for column in (*with_labels(rows, years, male), hints, covered)))


def with_labels(rows: pd.DataFrame, years: Floats, male: Floats) -> tuple[Floats, Floats]:
    """The teacher's answers, drawn toward the labels where there are any."""
    gaps = pd.Series(years.clip(rows["low"], rows["high"]) - years, rows.index).fillna(0)
    # Estimated labels lean older or younger by who made them, so each such source's usual gap is taken off.
    gaps -= gaps.groupby(rows["source"]).transform("median") * rows["estimated"]
    pull = np.where(rows["estimated"], _ESTIMATED_SHARE, _TRUE_SHARE) * gaps.clip(-_WRONG_BEYOND, _WRONG_BEYOND)
    return (years + pull.to_numpy()).clip(0), male + _GENDER_SHARE * (rows["gender"] - male).fillna(0).to_numpy()
