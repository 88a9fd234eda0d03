"""How faces change with age: tables over the appearance model, and over the skin at full detail."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from agelens.aging.appearance import AppearanceModel
from agelens.aging.matte import capped, times
from agelens.aging.parts import Segmenter
from agelens.aging.points import PointFinder
from agelens.aging.render import Change
from agelens.aging.skin import SIDE, Sheet, blurred
from agelens.arrays import Floats
from agelens.predictors.decoders import Quadratic

_DEEPEST_LINE = 0.38  # in log levels; anything deeper looks drawn
_SURELY_GREY = 0.7  # at an age with a smaller share of grey, pale hair may as well be fair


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
class HeadModel:
    """What ages beyond the face, and what suits the change to a photo. Each curve runs over `ages`."""

    segmenter: Segmenter
    ages: Floats
    grey: Floats  # the share of the hair that is grey; under 1
    beard: Floats  # how much of a beard grows; over 0
    lines: Floats  # how lined the neck is
    trial_gain: Floats  # the years that a trial of aging usually adds to the estimate, from each age

    def applied(self, change: Change, years: float, target: float, scale: float) -> Change:
        grey, beard, lines = (
            np.interp([years, target], self.ages, each) for each in (self.grey, self.beard, self.lines)
        )
        # Of what is left to turn, or of what has turned. Hair that is still dark late in life turns slowly.
        greying = (grey[1] - grey[0]) / (1 - grey[0] / 2 if grey[1] >= grey[0] else max(grey[0], _SURELY_GREY))
        return replace(
            change,
            shading=capped(change.shading, _DEEPEST_LINE) if target > years else change.shading,
            greying=float(np.clip(scale * greying, -1, 1)),
            shaving=float(np.clip(scale * (1 - beard[1] / beard[0]), 0, 1)),
            lines=float(scale * (lines[1] - lines[0])),
            # The segmenter guards glasses and hair, so deeper lines can go; a child has none.
            deepest_wrinkle=float(np.interp(target, (8, 30), (1.0, 0.4))),
        )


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
    strength: float  # tables are means and so understate
    paper: PaperTable | None
    head: HeadModel | None  # without it, only the face changes
    younger_share: float = 0.8  # of the strength, toward a lower age: lines that go count for more than lines that come
    shape_share: float = 0.68  # of the strength, for the face's shape
    hue_share: float = 0.35  # of the strength, for colour, which shows as stains when it is enlarged
    crispness: float = 0.7  # 1 makes new lines as much deeper as the face's own fine detail is; 0 ignores that
    family_reach: float = 15.0  # years over which a relative's photo says something about an age
    family_prior: float = 2.0  # photos that earn half of the largest lean toward the family
    family_lean: float = 0.7  # the largest lean
    family_texture: float = 0.2  # from the lean's standardized texture to log levels

    @cached_property
    def _widened(self) -> list[Floats]:
        """The skin's tables are stored in half precision, which is slow to compute with."""
        return [each.astype(np.float32) for each in (self.shading, self.folds, self.roughness, self.wrinkles)]

    def _at(self, table: Floats, years: float, male: float) -> Floats:
        place = float(np.interp(years, self.ages, np.arange(len(self.ages))))
        first = min(int(place), len(self.ages) - 2)
        weights = np.array([first + 1 - place, place - first], np.float32)
        women, men = (weights @ each[first : first + 2].reshape(2, -1) for each in table)
        mixed: Floats = (women + np.float32(male) * (men - women)).reshape(table.shape[2:])
        return mixed

    def change(
        self,
        years: float,
        target: float,
        male: float,
        family: Sequence[Relative] = (),
        scale: float = 1.0,
        lead: float = 0.0,
    ) -> Change:
        """Only a difference is applied, times `scale`, so all that is the person's own stays.

        The face's shape and skin stop `lead` years short of the target; the hair and neck do not.
        """

        def ends(table: Floats) -> tuple[Floats, Floats]:
            return self._at(table, years, male), self._at(table, target - lead, male)

        shading, folds, roughness, wrinkles = self._widened
        (table_now, table_then), (shading_now, shading_then) = ends(self.table), ends(shading)
        (folds_now, folds_then), (rough_now, rough_then) = ends(folds), map(_enlarged, ends(roughness))
        strength = scale * self.strength * (self.younger_share if target < years else 1)
        kept = np.minimum(1, rough_then / rough_now) ** strength
        smoothing = (1 - kept) * self.sheet.skin
        # New wrinkles are independent of the person's own, so variances add; the softened root starts gently.
        missing = np.maximum(np.square(rough_then) - np.square(rough_now), 0)
        added = missing / np.sqrt(missing + np.square(rough_now) / 2)
        pattern = (1 - male) * wrinkles[0] + male * wrinkles[1]
        fine = strength * (folds_then - folds_now + added * pattern) + smoothing * folds_now
        shading = _enlarged(strength * (shading_then - shading_now)) + cv2.merge([fine] * 3)

        shape = self.shape_share * strength * self.appearance.change(table_then - table_now)[0]
        if family:
            lean = scale * (self._family_trait(family, target) - self._family_trait(family, years))
            lean_shape, lean_texture = self.appearance.change(lean - lean @ self.passing.T @ self.passing)
            shape, shading = shape + lean_shape, shading + self.family_texture * self.on_sheet(lean_texture)
        change = Change(
            shape, times(self.sheet.evened(shading), self.sheet.face), smoothing, self.hue_share, self.crispness
        )
        return self.head.applied(change, years, target, scale) if self.head else change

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
