"""Measures what would make a face's estimate weak."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from agelens.arrays import Floats, Records
from agelens.vision.detect import Detection
from agelens.vision.geometry import to_frame, to_photo
from agelens.vision.view import STANDARD_VIEW, AlignedFace, View

_MEASURES = np.dtype([("enlargement", float), ("sharpness", float), ("greyness", float)])


@dataclass(frozen=True)
class Quality:
    view: View = STANDARD_VIEW
    small_below: float = 56  # pixels of the box's long side
    blurry_below: float = -2.75  # sharpness
    profile_beyond: float = 0.55  # the nose's distance from the midline, over the distance between the eyes
    # Points of the view's unit square, around the features. With one beyond the photo's edge, the face is cut off.
    outline: Floats = field(default_factory=lambda: np.array([[0.2, 0.22], [0.8, 0.22], [0.27, 0.8], [0.73, 0.8]]))

    def measure(self, faces: Sequence[AlignedFace]) -> Records:
        return np.array([self._measures(face) for face in faces], _MEASURES)

    def _measures(self, face: AlignedFace) -> tuple[float, float, float]:
        middle = slice(self.view.side // 4, 3 * self.view.side // 4)
        inner = face.crop[middle, middle]
        grey = cv2.cvtColor(inner, cv2.COLOR_RGB2GRAY)
        detail = cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1].item()
        red, green, *_ = cv2.mean(inner)
        return (
            math.log(max(1.0, self.view.side / math.hypot(*face.frame[:, 0]))),  # 0 if the photo has pixels enough
            math.log((detail + 0.1) / (4 * cv2.meanStdDev(grey)[1].item() + 4)),  # over contrast, so exposure cancels
            math.exp(-abs(red - green) / 8),  # 1 for black and white, near 0 for skin in colour
        )

    def flags(
        self, detections: Sequence[Detection], faces: Sequence[AlignedFace], measures: Records
    ) -> list[list[str]]:
        return [self._flags(*each) for each in zip(detections, faces, measures["sharpness"].tolist(), strict=True)]

    def _flags(self, detection: Detection, face: AlignedFace, sharpness: float) -> list[str]:
        across = to_frame(face.frame, detection.landmarks)[:, 0].tolist()
        yaw = abs(across[2] - (sum(across) - across[2]) / 4) / max(across[1] - across[0], 1e-3)
        outline = to_photo(face.frame, self.outline)
        raised = {
            "small": detection.box[2:].max() < self.small_below,
            "blurry": sharpness < self.blurry_below,
            "profile": yaw > self.profile_beyond,
            "cut_off": outline.min() < 0 or (outline > (face.photo.width, face.photo.height)).any(),
        }
        return [flag for flag, applies in raised.items() if applies]


STANDARD_QUALITY = Quality()
