"""Fits the aging tables: what differs between ages when ethnicity, source, pose and expression are held still."""

import cv2
import numpy as np
import pandas as pd
from scipy import linalg

from agelens.aging import points as scheme
from agelens.aging.matte import ramp
from agelens.aging.model import PaperTable
from agelens.aging.skin import FINE, LUMA, SIDE, Sheet, blurred, log_levels
from agelens.arrays import Floats, Pixels
from agelens_train.estimators import QuadraticModel

AGES = np.array([1.0, 4, 8, 13, 19, 27, 37, 47, 57, 68, 80])
# Real faces turn fastest late in life, and a mean face shows little of middle age.
# So the skin of each adult age above is shown at the age below.
SHOWN_AT = np.array([1.0, 4, 8, 13, 19, 27, 35, 43, 51, 62, 84])
SMALL = SIDE // 4
PAPER_PARAMETERS = 55
_PAPER_DRAWS = 100_000
_GROWN = 19
_WRINKLED_FROM = 65
_WRINKLE_DONORS = 12


def passing_traits(shapes: Floats) -> Floats:
    """Yaw, smile and open mouth, from shapes in the mean shape's frame."""
    corners = shapes[:, scheme.MOUTH_CORNERS]
    upper, lower = (shapes[:, lip, 1].mean(axis=1) for lip in scheme.INNER_LIPS)
    yaw = shapes[:, scheme.NOSE_TIP, 0] - shapes[:, scheme.JAW, 0].mean(axis=1)
    return np.column_stack([yaw, upper - corners[..., 1].mean(axis=1), lower - upper, np.ptp(corners[..., 0], axis=1)])


class AgeRegression:
    """Least squares of anything on age, piecewise linear for each gender, beside the other influences."""

    def __init__(self, rows: pd.DataFrame, traits: Floats) -> None:
        hats = np.column_stack([np.interp(rows["low"], AGES, unit) for unit in np.eye(len(AGES))])
        male = rows[["gender"]].to_numpy()
        groups = pd.get_dummies(rows["source"] + "/" + rows["ethnicity"]).to_numpy(float)
        others = np.hstack([(traits - traits.mean(axis=0)) / traits.std(axis=0), groups - groups.mean(axis=0)])
        design = np.hstack([hats * (1 - male), hats * male, others])
        # A mild pull toward a smooth curve and toward the other gender's, for ages with few faces.
        bends, same = np.diff(np.eye(len(AGES)), 2, axis=0), np.eye(len(AGES))
        pulls = np.vstack([3 * linalg.block_diag(bends, bends), 0.5 * np.hstack([same, -same])])
        penalty = linalg.block_diag(pulls.T @ pulls, np.eye(others.shape[1]))
        self._solver = np.linalg.solve(design.T @ design + penalty, design.T).astype(np.float32)
        self._traits = slice(2 * len(AGES), 2 * len(AGES) + traits.shape[1])

    def table(self, values: Floats) -> Floats:
        """From (faces, ...) to (2, ages, ...)."""
        table = np.zeros((2 * len(AGES), *values.shape[1:]), np.float32)
        for part in np.array_split(np.arange(len(values)), 1 + len(values) // 500):
            table += np.tensordot(self._solver[: len(table), part], values[part].astype(np.float32), 1)
        return table.reshape(2, len(AGES), *values.shape[1:])

    def trait_directions(self, values: Floats) -> Floats:
        directions: Floats = linalg.orth((self._solver[self._traits] @ values).T).T
        return directions


def layers(sheet: Sheet, flat: Pixels) -> tuple[Floats, Floats, Floats]:
    """A flattened face's smooth log levels, its fine log luma, and how strong that is locally."""
    levels = log_levels(flat)
    smooth = blurred(levels, FINE)
    fine = ((levels - smooth) @ LUMA).clip(-0.3, 0.3)
    weight = _small(sheet.skin) + 0.02
    roughness = blurred(_small(np.abs(fine).clip(max=0.12)) * weight, 1.5) / blurred(weight, 1.5)
    return tuple(each.astype(np.float16) for each in (_small(smooth), fine, 1.25 * roughness))  # type: ignore[return-value]


def _small(image: Floats) -> Floats:
    return cv2.resize(image, (SMALL, SMALL), interpolation=cv2.INTER_AREA)


def local_shading(table: Floats, sheet: Sheet) -> Floats:
    """Without its broadest part, which is fashions in hair and light more than age."""
    weight = np.square(_small(sheet.inner_face))[..., None] + 1e-3
    broad = [
        blurred(each * weight, 4.5) / blurred(weight, 4.5)[..., None] for each in table.reshape(-1, SMALL, SMALL, 3)
    ]
    local: Floats = table - np.reshape(broad, table.shape)
    return local


def without_fringes(sheet: Sheet, shading: Floats, folds: Floats, wrinkles: Floats) -> list[Floats]:
    """The three tables, less the smudge and streaks that women's fringes leave on the forehead. Few men wear one."""
    brows = float(sheet.points[[*scheme.BROWS[0], *scheme.BROWS[1]], 1].min())
    forehead = ramp(np.indices((SIDE, SIDE), np.float32)[0], brows - 2, brows - 16)
    weights = _small(sheet.skin * (1 - forehead))
    plain = np.average(shading[0].astype(np.float32), (1, 2), weights, keepdims=True)
    tables = [each.astype(np.float16) for each in (shading, folds, wrinkles)]
    tables[0][0] += _small(forehead)[..., None] * (plain - shading[0])
    for table in tables[1:]:
        table[0] += forehead * (0.8 * table[1] - table[0])
    return tables


def gentler_in_children(table: Floats) -> Floats:
    """A child differs so much from an adult that the tables' usual enlargement would erase the nose."""
    grown = table[:, AGES == _GROWN]
    gentler: Floats = np.concatenate([grown + 0.65 * (table[:, AGES < _GROWN] - grown), table[:, AGES >= _GROWN]], 1)
    return gentler


def roughness_of_age(table: Floats) -> Floats:
    """Most of a young face's fine detail is its features, so that much is taken off at all ages."""
    young = table[:, 2:6].mean(axis=1, keepdims=True)
    excess = np.sqrt(np.maximum(np.square(table) - 0.85 * np.square(young), 0.15 * np.square(young)))
    rising: Floats = np.minimum.accumulate(excess[:, ::-1], axis=1)[:, ::-1]
    return rising + 1e-4


def lighting(shading: Floats, sheet: Sheet) -> Floats:
    """How much brighter each face is on one side, and toward the top."""
    weight = _small(sheet.skin)
    grid = np.stack(np.meshgrid(*2 * [np.arange(SMALL)]), axis=-1)
    ramps = (grid - np.average(grid.reshape(-1, 2), axis=0, weights=weight.ravel())) * weight[..., None]
    slopes: Floats = np.tensordot(shading[..., 1].astype(np.float32), ramps.astype(np.float32), 2)
    return slopes


def wrinkle_pattern(sheet: Sheet, rows: pd.DataFrame, shading: Floats, fine: Floats, folds: Floats) -> Floats:
    """The mean fine detail of a dozen lined faces, less a young face's, at unit strength. No one face shows in it."""
    old = np.flatnonzero(rows["low"] >= min(_WRINKLED_FROM, rows["low"].quantile(0.8)))
    detail, skin = fine[old].astype(np.float32), sheet.skin > 0.9
    lined = np.abs(detail[:, skin]).clip(max=0.08).mean(axis=1)
    hard_edges = (np.abs(detail[:, skin]) > 0.25).mean(axis=1)  # glasses and strands of hair
    patchy = shading[old][:, _small(sheet.skin) > 0.9].astype(np.float32)
    patchy = (patchy[..., 0] - patchy[..., 2]).std(axis=1) + patchy[..., 1].std(axis=1) / 2  # beards, hats, shadows
    rank = sum(
        pd.Series(each).rank().to_numpy() * weight for each, weight in ((-lined, 1.6), (hard_edges, 1), (patchy, 0.6))
    )
    pattern = detail[np.argsort(rank)[:_WRINKLE_DONORS]].clip(-0.16, 0.16).mean(axis=0) - folds
    pattern = _combed(_combed(pattern - blurred(pattern, 2 * FINE)))
    unit: Floats = (pattern / pattern[skin].std()).clip(-3, 1.8) * sheet.skin
    return unit


def _combed(pattern: Floats) -> Floats:
    """Smoothed along its own lines, which keeps wrinkles and loses blotches."""
    down, across = np.gradient(blurred(pattern, 1))
    doubled = np.square(across + 1j * down)
    normal = np.arctan2(blurred(doubled.imag, 5), blurred(doubled.real, 5)) / 2
    columns, rows = np.meshgrid(*2 * [np.arange(SIDE, dtype=np.float32)])
    step_x, step_y = -np.sin(normal).astype(np.float32), np.cos(normal).astype(np.float32)
    along = [cv2.remap(pattern, columns + k * step_x, rows + k * step_y, cv2.INTER_CUBIC) for k in range(-3, 4)]
    combed: Floats = np.mean(along, axis=0)
    return combed


def paper_table(parameters: Floats, ages: Floats) -> PaperTable:
    """Least squares finds the aging function exactly, where the paper searches with a genetic algorithm."""
    leading = parameters[:, :PAPER_PARAMETERS]
    function = QuadraticModel(alpha=1e-6).fit(leading, ages).predictor_
    draws = np.random.default_rng(0).standard_normal((_PAPER_DRAWS, leading.shape[1])).clip(-3, 3) * leading.std(axis=0)
    by_age = pd.DataFrame(draws).groupby(function.predict(draws).round().astype(int)).mean()
    return PaperTable(function, by_age.reindex(range(int(AGES[-1]) + 1), method="nearest").to_numpy(np.float32))
