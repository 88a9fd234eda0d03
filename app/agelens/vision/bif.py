"""Bio-inspired features (Guo et al. 2009): Gabor filters, a maximum over scales, deviation pooling."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import cv2
import numpy as np

from agelens.arrays import Floats
from agelens.vision.descriptors import Description, equalized_grey
from agelens.vision.view import STANDARD_VIEW, AlignedFace, View

_ORIENTATIONS = 8
_BANDS = (((5, 7), 6), ((9, 11), 8), ((13, 15), 10), ((17, 19), 12))  # two filter sizes, and the cell's


@cache
def _gabor(size: int, orientation: int) -> Floats:
    width = 0.0036 * size**2 + 0.35 * size + 0.18  # Serre et al.'s fit to cortical cells
    kernel = cv2.getGaborKernel(
        (size, size), width, np.pi * orientation / _ORIENTATIONS, width / 0.8, 0.3, 0, cv2.CV_32F
    )
    kernel = kernel - kernel.mean()
    unit: Floats = kernel / np.linalg.norm(kernel)
    return unit


def _features(grey: Floats) -> Floats:
    pooled = []
    for sizes, cell in _BANDS:
        centres = slice(cell // 2, len(grey) - cell // 2 + 1, cell // 2)  # cells overlap by half
        for orientation in range(_ORIENTATIONS):
            strongest = np.maximum(*(np.abs(cv2.filter2D(grey, -1, _gabor(size, orientation))) for size in sizes))
            mean, power = (cv2.blur(each, (cell, cell))[centres, centres] for each in (strongest, strongest**2))
            pooled.append((power - mean**2).ravel())
    # The root of the deviation, which keeps a few strong edges from ruling distances.
    features: Floats = np.maximum(np.concatenate(pooled), 0) ** 0.25
    return features


@dataclass(frozen=True)
class BifDescriptor:
    name: ClassVar[str] = "bif"
    view: View = STANDARD_VIEW

    def describe(self, faces: Sequence[AlignedFace]) -> Description:
        return Description(np.array([_features(equalized_grey(crop)) for crop in self.view.shown(faces)]))
