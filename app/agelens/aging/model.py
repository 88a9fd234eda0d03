"""How faces change with age: tables over the appearance model, and over the skin at full detail."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from agelens.aging.appearance import AppearanceModel
from agelens.aging.points import PointFinder
from agelens.aging.render import Change
from agelens.aging.skin import SIDE, Sheet, blurred
from agelens.arrays import Floats
from agelens.predictors.decoders import Quadratic


@dataclass(frozen=True)
class Relative:
    parameters: Floats
    years: float
    male: float


@dataclass(frozen=True)
class PaperTable:
    """For the paper's experiment only: an aging function, and the mean of random faces at each estimated age."""

    function: Quadratic
    table: Floats  # (ages from 0, parameters)


@dataclass(frozen=True)
class AgingModel:
    """Each table has one row for women and one for men, and one entry for each of `ages`."""

    finder: PointFinder
    appearance: AppearanceModel
    sheet: Sheet
    ages: Floats
    table: Floats  # (2, ages, parameters): the usual face
    shading: Floats  # (2, ages, side, side, 3): its smooth log levels, at reduced size
    folds: Floats  # (2, ages, SIDE, SIDE): its fine log luma, such as the lines beside the mouth
    roughness: Floats  # (2, ages, side, side): how strong the fine detail is that comes with age
    wrinkles: Floats  # (2, SIDE, SIDE): a pattern of unit strength, for the detail that averaging loses
    passing: Floats  # (directions, parameters), orthonormal: pose, expression and light
    strength: float  # tables are means and so understate; hair and neck do not age at all
    paper: PaperTable | None
    younger_share: float = 0.8  # of the strength, toward a lower age: lines that go count for more than lines that come
    shape_share: float = 0.68  # of the strength, for the face's shape
    hue_share: float = 0.35  # of the strength, for colour, which shows as stains when it is enlarged
    family_reach: float = 15.0  # years over which a relative's photo says something about an age
    family_prior: float = 2.0  # photos that earn half of the largest lean toward the family
    family_lean: float = 0.7  # the largest lean
    family_texture: float = 0.2  # from the lean's standardized texture to log levels

    def _at(self, table: Floats, years: float, male: float) -> Floats:
        place = float(np.interp(years, self.ages, np.arange(len(self.ages))))
        first = min(int(place), len(self.ages) - 2)
        weights = np.outer([1 - male, male], [first + 1 - place, place - first]).astype(np.float32)
        mixed: Floats = np.tensordot(weights, table[:, first : first + 2].astype(np.float32), 2)
        return mixed

    def change(
        self, years: float, target: float, male: float, family: Sequence[Relative] = (), scale: float = 1.0
    ) -> Change:
        """Only a difference is applied, times `scale`, so all that is the person's own stays."""

        def ends(table: Floats) -> tuple[Floats, Floats]:
            return self._at(table, years, male), self._at(table, target, male)

        (table_now, table_then), (shading_now, shading_then) = ends(self.table), ends(self.shading)
        (folds_now, folds_then), (rough_now, rough_then) = ends(self.folds), map(_enlarged, ends(self.roughness))
        strength = scale * self.strength * (self.younger_share if target < years else 1)
        kept = np.minimum(1, rough_then / rough_now) ** strength
        smoothing = (1 - kept) * self.sheet.skin
        # New wrinkles are independent of the person's own, so variances add; the softened root starts gently.
        missing = np.maximum(np.square(rough_then) - np.square(rough_now), 0)
        added = missing / np.sqrt(missing + np.square(rough_now) / 2)
        pattern = (1 - male) * self.wrinkles[0].astype(np.float32) + male * self.wrinkles[1].astype(np.float32)
        fine = strength * (folds_then - folds_now + added * pattern) + smoothing * folds_now
        shading = strength * _enlarged(shading_then - shading_now) + fine[..., None]

        shape = self.shape_share * strength * self.appearance.change(table_then - table_now)[0]
        if family:
            lean = scale * (self._family_trait(family, target) - self._family_trait(family, years))
            lean_shape, lean_texture = self.appearance.change(lean - lean @ self.passing.T @ self.passing)
            shape, shading = shape + lean_shape, shading + self.family_texture * self.on_sheet(lean_texture)
        return Change(shape, self.sheet.evened(shading) * self.sheet.face[..., None], smoothing, self.hue_share)

    def _family_trait(self, family: Sequence[Relative], years: float) -> Floats:
        """How the family differs from the usual face around an age; nearer 0 the fewer photos show it."""
        traits = np.array([each.parameters - self._at(self.table, each.years, each.male) for each in family])
        weights = np.exp(-np.square((np.array([each.years for each in family]) - years) / self.family_reach) / 2)
        trust = self.family_lean * len(family) / (len(family) + self.family_prior)
        trait: Floats = trust * weights @ traits / (weights.sum() + 0.25 * len(family))
        return trait

    def on_sheet(self, texture: Floats) -> Floats:
        """An appearance model's texture on the sheet, fading out at its edge."""
        inside = self.appearance.frame.raster.inside
        image = np.zeros(inside.shape, np.float32)
        image[inside] = texture
        fade = np.maximum(2 * blurred(inside.astype(np.float32), 2) - 1, 0)
        return _enlarged(image * fade)[..., None]


def _enlarged(image: Floats) -> Floats:
    return cv2.resize(image, (SIDE, SIDE))
