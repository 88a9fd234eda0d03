"""One face, read for aging."""

from dataclasses import dataclass

from agelens.aging.parts import Parts
from agelens.arrays import Floats
from agelens.vision.photo import Photo


@dataclass(frozen=True)
class Subject:
    photo: Photo  # at the resolution that it was read at
    landmarks: Floats  # (5, 2), the detector's
    points: Floats  # (68, 2)
    years: float
    male: float
    parts: Parts | None
