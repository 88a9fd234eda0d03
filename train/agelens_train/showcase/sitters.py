"""Chooses the faces that each composite averages. Their ages, genders and points are model-labelled."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from agelens.aging.points import EYES, JAW, NOSE_TIP
from agelens.aging.progressor import Progressor
from agelens.aging.skin import LUMA
from agelens.arrays import Floats
from agelens.errors import AgelensError
from agelens_train.errors import DataError

FACES_A_COMPOSITE = 100  # so many that nobody can be made out
_NARROWEST = 100  # pixels across the jaw
_MOST_TURN = 0.11  # the nose's distance from the middle of the jaw, over the jaw's width


@dataclass(frozen=True)
class Sitter:
    path: Path
    points: Floats  # (68, 2)
    years: float
    male: float
    tone: float  # the skin's luma


@dataclass(frozen=True)
class Role:
    youngest: float
    oldest: float
    male: bool
    tone: float  # 0 takes the darkest skin among the faces that fit, and 1 the lightest


def sitters_in(progressor: Progressor, paths: Sequence[Path]) -> list[Sitter]:
    """The largest face of each photo, if it is large and looks toward the camera."""
    sitters, sheet = [], progressor.model.sheet
    eyes = sum(sheet.region(eye, 4) for eye in EYES) > 0
    for path in paths:
        try:
            face = progressor.read(progressor.estimator.open(path), 0)
        except AgelensError:
            continue
        jaw = face.points[JAW, 0]
        turn = abs(face.points[NOSE_TIP, 0] - (jaw.min() + jaw.max()) / 2) / np.ptp(jaw)
        if np.ptp(jaw) >= _NARROWEST and turn <= _MOST_TURN:
            flat = sheet.flattened(face.photo, face.points)
            red, _, blue = skin = flat[sheet.skin > 0.9].mean(axis=0)
            # Not a grey print, nor in coloured light, nor with the eyes in shadow or behind dark glasses.
            if red > 1.15 * blue and flat[eyes].mean() > 0.47 * skin.mean():
                sitters.append(Sitter(path, face.points, face.years, face.male, float(skin @ LUMA)))
    return sitters


def cast(sitters: Sequence[Sitter], role: Role) -> list[Sitter]:
    fitting = [
        each for each in sitters if role.youngest <= each.years <= role.oldest and (each.male > 0.5) == role.male
    ]
    if len(fitting) < FACES_A_COMPOSITE:
        raise DataError(
            f"A composite needs {FACES_A_COMPOSITE} large, frontal {'male' if role.male else 'female'} faces aged "
            f"{role.youngest} to {role.oldest}; the photos have {len(fitting)}."
        )
    first = round(role.tone * (len(fitting) - FACES_A_COMPOSITE))
    return sorted(fitting, key=lambda each: each.tone)[first : first + FACES_A_COMPOSITE]
