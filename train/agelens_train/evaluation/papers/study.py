"""An experiment's data, and features that are fitted anew inside each fold."""

from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

from agelens.arrays import Floats, Integers, Pixels
from agelens.bundle.folder import Folder
from agelens.vision.decode import decode
from agelens_train.aging.appearance import appearance_model, procrustes_frame
from agelens_train.aging.build import found_points
from agelens_train.cache import code_digest, for_each_photo
from agelens_train.datasets.points import fgnet_points
from agelens_train.errors import DataError
from agelens_train.faces import describe_faces
from agelens_train.fitting.fit import descriptor_named
from agelens_train.fitting.heads import principal_basis
from agelens_train.inputs import Inputs

_MOST_ROWS = 4000  # the papers' sets are of this order


def _appearance_features(close_ups: Pixels, points: Floats, training: Integers, code: str) -> Floats:
    frame = procrustes_frame(points[training])
    vectors = np.array([frame.symmetric_vector(grey, inside) for grey, inside in zip(close_ups, points, strict=True)])
    return appearance_model(frame, vectors[training]).parameters(vectors)


@dataclass(frozen=True)
class Faces:
    rows: pd.DataFrame
    descriptor: str
    raw: Floats  # descriptors; for the AAM, grey close-ups
    points: Floats | None
    cache: Path

    @property
    def ages(self) -> Floats:
        ages: Floats = self.rows["low"].to_numpy()
        return ages

    @property
    def groups(self) -> Integers:
        """A number for each person, or for each photo that names none."""
        numbers: Integers = (
            self.rows["group"].where(self.rows["group"] != "", self.rows["path"].map(str)).factorize()[0]
        )
        return numbers

    def features(self, training: Integers) -> Floats:
        """Up to 200 numbers for every face, from an AAM or a PCA that saw only the `training` rows."""
        if self.points is None:
            return principal_basis(self.raw[training]).predict(self.raw)
        remembered = joblib.Memory(self.cache, verbose=0).cache(_appearance_features)
        features: Floats = remembered(self.raw, self.points, training, code_digest())
        return features

    def __str__(self) -> str:
        return f"{len(self.rows):,} faces of {self.rows['source'].iloc[0]}, {self.descriptor} features"


@dataclass(frozen=True)
class Study:
    inputs: Inputs
    bundle: Folder
    descriptor: str | None  # in place of the paper's
    cache: Path

    def sources(self) -> list[pd.DataFrame]:
        """Each source's rows with exact ages, in the order given."""
        exact = self.inputs.portraits.query("low == high")
        if exact.empty:
            raise DataError("The experiments need photos with exact ages.")
        return [rows for _, rows in exact.groupby("source", sort=False)]

    def faces(self, rows: pd.DataFrame, papers_descriptor: str) -> Faces:
        name = self.descriptor or papers_descriptor
        rows = rows.sample(min(len(rows), _MOST_ROWS), random_state=0).sort_index().reset_index(drop=True)
        points = [fgnet_points(path) for path in rows["path"]]
        marked = all(each is not None for each in points)
        if name != "aam" or not marked:
            rows = self.inputs.faces(self.bundle.stage("detector"), self.cache, rows)
        if name != "aam":
            described = describe_faces(rows, descriptor_named(name, self.bundle), self.cache)
            return Faces(rows, name, described.features, None, self.cache)
        if not marked:
            items = list(zip(rows["path"], rows["landmarks"], strict=True))
            points = for_each_photo(
                found_points, self.bundle.stage("aging").finder, items, self.cache, "Finding points"
            )
        shapes = np.array(points)
        upright = procrustes_frame(shapes[:1])  # any one face will do to frame the close-ups
        close_ups, inside = zip(
            *(upright.grey_close_up(decode(path), shape) for path, shape in zip(rows["path"], shapes, strict=True)),
            strict=True,
        )
        return Faces(rows, name, np.array(close_ups), np.array(inside), self.cache)
