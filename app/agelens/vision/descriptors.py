"""Descriptors turn aligned faces into rows of numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import cv2
import numpy as np

from agelens.arrays import Floats, Pixels
from agelens.vision.network import Network
from agelens.vision.view import STANDARD_VIEW, AlignedFace, View

_PAPER_SIDE = 60


@dataclass(frozen=True)
class Description:
    features: Floats  # (faces, features)
    chances: Floats | None = None  # (faces, ages): of ages 0, 1, 2, ..., from a descriptor that learnt to tell age


class Descriptor(Protocol):
    name: ClassVar[str]

    @property
    def view(self) -> View: ...

    def describe(self, faces: Sequence[AlignedFace]) -> Description:
        """`faces` were cut by this descriptor's `view`; training may have augmented their pixels since."""


def equalized_grey(crop: Pixels) -> Floats:
    """Guo et al.'s input: 60 x 60 without the background, equalized, zero mean, unit variance."""
    side = len(crop)
    grey = cv2.cvtColor(crop[side * 3 // 16 : side * 15 // 16, side // 8 : side * 7 // 8], cv2.COLOR_RGB2GRAY)
    small = cv2.resize(grey, (_PAPER_SIDE, _PAPER_SIDE), interpolation=cv2.INTER_AREA)
    levels = cv2.equalizeHist(small).astype(np.float32)
    standard: Floats = (levels - levels.mean()) / (levels.std() + 1e-6)
    return standard


@dataclass(frozen=True)
class PixelDescriptor:
    name: ClassVar[str] = "pixels"
    view: View = STANDARD_VIEW

    def describe(self, faces: Sequence[AlignedFace]) -> Description:
        return Description(np.array([equalized_grey(crop).ravel() for crop in self.view.shown(faces)]))


@dataclass(frozen=True)
class NetworkDescriptor:
    name: ClassVar[str] = "network"
    network: Network
    view: View
    batch: int  # the most faces that the network is given at once
    age_weights: Floats | None = None  # (features, ages): the layer that it was trained through, if any
    age_bias: Floats | None = None

    def describe(self, faces: Sequence[AlignedFace]) -> Description:
        batches = (faces[start : start + self.batch] for start in range(0, len(faces), self.batch))
        features = np.concatenate([self.network(self.view.shown(batch)) for batch in batches])
        return Description(features, self.chances(features))

    def chances(self, features: Floats) -> Floats | None:
        if self.age_weights is None:
            return None
        logits = features @ self.age_weights + self.age_bias
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        chances: Floats = odds / odds.sum(axis=1, keepdims=True)
        return chances
