"""Puts a face upright in a square of fixed size, and measures what would make its estimate weak."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from agelens.arrays import Floats, Pixels
from agelens.vision.detect import ENOUGH_DETAIL, Detection
from agelens.vision.geometry import fitted_frame, to_frame, to_photo
from agelens.vision.photo import Photo

SIDE = 112
TEMPLATE = np.array([[75, 79], [155, 79], [115, 123], [82, 156.5], [148, 156.5]]) / 230
_INNER = slice(SIDE // 4, 3 * SIDE // 4)
_FEATURES_OUTLINE = np.array([[0.2, 0.22], [0.8, 0.22], [0.27, 0.8], [0.73, 0.8]])

_SMALL_BELOW = 56  # pixels of box height
_BLURRY_BELOW = -2.75
_PROFILE_BEYOND = 0.55


@dataclass(frozen=True)
class AlignedFace:
    photo: Photo
    frame: Floats  # where the crop lies in the photo
    crop: Pixels  # (SIDE, SIDE, 3)

    @property
    def enlargement(self) -> float:
        """Log of how far the crop was enlarged; 0 if the photo has pixels enough."""
        return math.log(max(1.0, SIDE / math.hypot(*self.frame[:, 0])))

    @cached_property
    def sharpness(self) -> float:
        """Log of fine detail over contrast, between the eyes and the mouth; exposure cancels out."""
        grey = cv2.cvtColor(self.crop[_INNER, _INNER], cv2.COLOR_RGB2GRAY)
        detail = cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1].item()
        return math.log((detail + 0.1) / (4 * cv2.meanStdDev(grey)[1].item() + 4))

    @property
    def greyness(self) -> float:
        """1 for black and white, near 0 for skin in colour."""
        red, green, *_ = cv2.mean(self.crop[_INNER, _INNER])
        return math.exp(-abs(red - green) / 8)


def normalize(photo: Photo, landmarks: Floats) -> AlignedFace:
    frame = fitted_frame(TEMPLATE, landmarks)
    photo.decode_to(ENOUGH_DETAIL / math.hypot(*frame[:, 0]))
    return AlignedFace(photo, frame, photo.crop(frame, SIDE))


def quality_cues(faces: Sequence[AlignedFace]) -> Floats:
    return np.array([(face.enlargement, face.sharpness, face.greyness) for face in faces])


def flags(detection: Detection, face: AlignedFace) -> list[str]:
    across = to_frame(face.frame, detection.landmarks)[:, 0].tolist()
    # The nose's distance from the midline, over the distance between the eyes.
    turn = abs(across[2] - (sum(across) - across[2]) / 4) / max(across[1] - across[0], 1e-3)
    outline = to_photo(face.frame, _FEATURES_OUTLINE)
    raised = {
        "small": detection.box[2:].max() < _SMALL_BELOW,
        "blurry": face.sharpness < _BLURRY_BELOW,
        "profile": turn > _PROFILE_BEYOND,
        "cut_off": outline.min() < 0 or (outline > (face.photo.width, face.photo.height)).any(),
    }
    return [flag for flag, applies in raised.items() if applies]
