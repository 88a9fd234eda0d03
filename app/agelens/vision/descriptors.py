"""Descriptors turn aligned faces into rows of numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import cv2
import numpy as np

from agelens.arrays import Floats, Integers, Pixels
from agelens.vision.network import Network
from agelens.vision.normalize import SIDE, AlignedFace
from agelens.vision.photo import GREY

_BATCH = 4  # larger batches fall out of the processor's cache and run slower
_PAPER_SIDE = 60
_PAPER_REGION = (slice(SIDE * 3 // 16, SIDE * 15 // 16), slice(SIDE // 8, SIDE * 7 // 8))


class Descriptor(Protocol):
    name: ClassVar[str]

    def describe(self, faces: Sequence[AlignedFace]) -> Floats: ...


def equalized_grey(crop: Pixels) -> Floats:
    """Guo et al.'s input: 60 x 60 without the background, equalized, zero mean, unit variance."""
    grey = cv2.cvtColor(crop[_PAPER_REGION], cv2.COLOR_RGB2GRAY)
    small = cv2.resize(grey, (_PAPER_SIDE, _PAPER_SIDE), interpolation=cv2.INTER_AREA)
    levels = cv2.equalizeHist(small).astype(np.float32)
    standard: Floats = (levels - levels.mean()) / (levels.std() + 1e-6)
    return standard


@dataclass(frozen=True)
class PixelDescriptor:
    name: ClassVar[str] = "pixels"

    def describe(self, faces: Sequence[AlignedFace]) -> Floats:
        return np.array([equalized_grey(face.crop).ravel() for face in faces])


@dataclass(frozen=True)
class NetworkDescriptor:
    name: ClassVar[str] = "network"
    network: Network
    age_weights: Floats  # the layer it was trained through: (features, ages)
    age_bias: Floats
    margins: Integers  # top, bottom, left and right: pixels of the crop that it is not shown

    def describe(self, faces: Sequence[AlignedFace]) -> Floats:
        top, bottom, left, right = self.margins.tolist()
        shown = np.s_[top : SIDE - bottom, left : SIDE - right]
        crops = np.full((len(faces), SIDE, SIDE, 3), GREY[0], np.uint8)
        for crop, face in zip(crops, faces, strict=True):
            crop[shown] = face.crop[shown]
        return np.concatenate([self.network(crops[start : start + _BATCH]) for start in range(0, len(faces), _BATCH)])

    def own_distribution(self, features: Floats) -> Floats:
        """The network's own chances of ages 0, 1, 2, ... Serving reads only their spread."""
        logits = features @ self.age_weights + self.age_bias
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        chances: Floats = odds / odds.sum(axis=1, keepdims=True)
        return chances
