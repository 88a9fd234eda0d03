"""Builds the aging model from labelled faces, whose 68 points are model-labelled by the point finder."""

from pathlib import Path

import numpy as np
import pandas as pd

from agelens.aging.appearance import ShapeFrame
from agelens.aging.model import AgingModel, HeadModel
from agelens.aging.parts import Segmenter
from agelens.aging.points import PointFinder
from agelens.aging.skin import Sheet
from agelens.arrays import Floats
from agelens.vision.decode import decode
from agelens_train.aging.appearance import appearance_model, procrustes_frame
from agelens_train.aging.sheet import sheet_around
from agelens_train.aging.tables import (
    AGES,
    SHOWN_AT,
    AgeRegression,
    gentler_in_children,
    layers,
    lighting,
    local_shading,
    paper_table,
    passing_traits,
    roughness_of_age,
    without_fringes,
    wrinkle_pattern,
)
from agelens_train.cache import for_each_photo
from agelens_train.errors import DataError

STRENGTH = 2.9
_OLDEST = 89
_MOST_A_BAND = 260  # faces of one gender in five years of age
_FEWEST_A_GENDER = 30
_APPEARANCE_FACES = 2500
_FRONTAL = 0.05  # the nose's distance from the middle of the jaw, in the unit square


def balanced(rows: pd.DataFrame) -> pd.DataFrame:
    """Faces with an exact age and a gender; no age has many more than another."""
    known = rows[(rows["low"] == rows["high"]) & (rows["low"] <= _OLDEST) & rows["gender"].notna()].sample(
        frac=1, random_state=0
    )
    chosen = known.groupby(["gender", known["low"] // 5]).head(_MOST_A_BAND).sort_index()
    if min((chosen["gender"] == each).sum() for each in (0, 1)) < _FEWEST_A_GENDER:
        raise DataError(f"The aging tables need at least {_FEWEST_A_GENDER} faces of each gender with exact ages.")
    return chosen


def head_model(segmenter: Segmenter) -> HeadModel:
    """The trial's gains were chosen on `val` photos, and the rest by eye: no data set says who dyes their hair."""
    return HeadModel(
        segmenter,
        ages=np.array([10.0, 18, 30, 40, 50, 60, 70, 80, 120]),
        grey=np.array([0, 0, 0, 0.08, 0.3, 0.58, 0.82, 0.94, 0.97]),
        beard=np.array([0.05, 0.8, 1, 1, 1, 1, 1, 1, 1]),
        lines=np.array([0, 0, 0, 0.1, 0.3, 0.55, 0.8, 1, 1]),
        trial_gain=np.array([31.0, 31, 27, 23, 19.5, 14, 5, 0, 0]),
    )


def found_points(finder: PointFinder, path: Path, landmarks: Floats) -> Floats:
    return finder.points(decode(path), landmarks)


def _flatten(stage: tuple[ShapeFrame, Sheet], path: Path, points: Floats) -> tuple[Floats, ...]:
    (frame, sheet), photo = stage, decode(path)
    return frame.vector(*frame.grey_close_up(photo, points)), *layers(sheet, sheet.flattened(photo, points))


def build_aging_model(
    rows: pd.DataFrame, finder: PointFinder, segmenter: Segmenter | None
) -> tuple[AgingModel, pd.DataFrame]:
    """The model, and the rows that it was built from."""
    rows = balanced(rows)
    items = list(zip(rows["path"], rows["landmarks"], strict=True))
    points = np.array(for_each_photo(found_points, finder, items, None, "Finding points"))
    frame = procrustes_frame(points)
    traits = passing_traits(np.array([frame.shape(each) for each in points]))
    frontal = np.abs(traits[:, 0]) < _FRONTAL
    rows, points, traits = rows[frontal].reset_index(drop=True), points[frontal], traits[frontal]

    sheet = sheet_around(frame.mean_shape)
    flat = for_each_photo(_flatten, (frame, sheet), list(zip(rows["path"], points, strict=True)), None, "Warping faces")
    vectors, shading, fine, roughness = map(np.array, zip(*flat, strict=True))
    appearance = appearance_model(frame, vectors[np.random.default_rng(0).permutation(len(rows))[:_APPEARANCE_FACES]])
    parameters = appearance.parameters(vectors)

    by_age = AgeRegression(rows, np.hstack([traits, lighting(shading, sheet)]))
    folds = gentler_in_children(by_age.table(fine))
    genders = [(rows["gender"] == each).to_numpy() for each in (0, 1)]
    wrinkles = [
        wrinkle_pattern(sheet, rows[own], shading[own], fine[own], usual[len(AGES) // 2])
        for own, usual in zip(genders, folds, strict=True)
    ]
    shadings, folds, patterns = without_fringes(
        sheet, local_shading(gentler_in_children(by_age.table(shading)), sheet), folds, np.array(wrinkles)
    )
    model = AgingModel(
        finder,
        appearance,
        sheet,
        SHOWN_AT,
        table=by_age.table(parameters),
        shading=shadings,
        folds=folds,
        roughness=roughness_of_age(by_age.table(roughness)).astype(np.float16),
        wrinkles=patterns,
        passing=by_age.trait_directions(parameters),
        strength=STRENGTH,
        paper=paper_table(parameters, rows["low"].to_numpy()),
        head=head_model(segmenter) if segmenter else None,
    )
    return model, rows
