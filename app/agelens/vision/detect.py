"""What the pipeline asks of a face detector."""

from dataclasses import dataclass
from typing import Protocol

from agelens.arrays import Floats
from agelens.vision.photo import Photo


@dataclass(frozen=True)
class Detection:
    box: Floats  # x, y, width, height; may reach past the photo's edge
    confidence: float
    landmarks: Floats  # (5, 2): right eye, left eye, nose, right and left corner of the mouth


@dataclass(frozen=True)
class Detections:
    photo: Photo  # held at the resolution that the search came to, which later stages start from
    faces: list[Detection]  # largest first
    too_small: int = 0  # further faces that the search happened to see


class Detector(Protocol):
    def load(self, photo: Photo, min_face: float | None = None) -> Photo:
        """The photo, decoded as finely as the search first needs."""

    def detect(self, photo: Photo, min_face: float | None = None) -> Detections: ...

    def warm_up(self) -> None:
        """Run each network once."""
