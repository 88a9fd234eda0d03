"""The detector's first stage: its network, training samples and loss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from agelens.arrays import Floats, Pixels
from agelens.vision.geometry import centres, mirrored, square_frame, to_frame
from agelens.vision.photo import Photo
from agelens.vision.propose import LARGEST, SMALLEST, STRIDE, TYPICAL
from agelens_train import coverings
from agelens_train.augment import degraded, relit
from agelens_train.networks.labeller import Labelled
from agelens_train.networks.loop import Sample, drawn, weighted_draw
from agelens_train.networks.mobilenet import ConvNorm, standardized
from agelens_train.networks.ranges import Bounded, cap_values

SIDE = 96
SMALLEST_TAUGHT = 20  # pixels of the photo
_CELLS = np.stack(np.meshgrid(*2 * [np.arange(STRIDE / 2, SIDE, STRIDE)])).astype(np.float32)

Shot = tuple[Photo, Labelled]


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = ConvNorm(channels, channels, 3, relu=False)
        self.bounded = Bounded(relu=True)

    def forward(self, features: Tensor) -> Tensor:
        summed: Tensor = self.bounded(features + self.branch(features))
        return summed


class Proposer(nn.Module):
    """For each 8 x 8 cell: a face logit, the offset to the face's centre, and its log size."""

    def __init__(self) -> None:
        super().__init__()
        # Patches of 4 x 4, with four pixels of a row as channels: 8-bit convolution is slow on three channels.
        patches = nn.Conv2d(12, 16, (4, 1), (4, 1), bias=False), nn.BatchNorm2d(16), Bounded(relu=True)
        self.fine = nn.Sequential(*patches, ConvNorm(16, 32, 3, 2), _Residual(32))
        self.lateral = ConvNorm(32, 32, relu=False)
        self.coarse = nn.Sequential(
            ConvNorm(32, 48, 3, 2), _Residual(48), _Residual(48), _Residual(48), ConvNorm(48, 32, relu=False)
        )
        self.upsample = nn.Upsample(scale_factor=2)
        self.mix = nn.Sequential(Bounded(relu=True), ConvNorm(32, 32, 3, depthwise=True, relu=False), ConvNorm(32, 32))
        self.cells = nn.Conv2d(32, 4, 1)
        assert self.cells.bias is not None
        self.cells.bias.data[0] = -3
        cap_values(self)

    def forward(self, pixels: Tensor) -> Tensor:
        fine = self.fine(standardized(pixels.reshape(*pixels.shape[:2], -1, 12)))
        cells: Tensor = self.cells(self.mix(self.lateral(fine) + self.upsample(self.coarse(fine))))
        return cells


def taught(labels: Labelled) -> Floats:
    return np.flatnonzero(labels.valid & (labels.boxes[:, 3] >= SMALLEST_TAUGHT))


@dataclass(frozen=True)
class Shots:
    scenes: Sequence[Shot]
    portraits: Sequence[Shot]
    faceless: Sequence[Shot]

    @cached_property
    def _scene_shares(self) -> Floats:
        """A crowd's faces are drawn less often each, so that crowds do not fill the training."""
        weights = np.array([min(len(taught(labels)), 40) ** 0.7 for _, labels in self.scenes]) + 1e-9
        shares: Floats = weights.cumsum() / weights.sum()
        return shares

    def face(self, random: np.random.Generator, portrait_share: float) -> tuple[Photo, Labelled, int]:
        if self.portraits and random.random() < portrait_share:
            return *drawn(self.portraits, random), 0
        photo, labels = self.scenes[weighted_draw(self._scene_shares, random)]
        return photo, labels, drawn(taught(labels).tolist() or [0], random)


def tilt(random: np.random.Generator) -> float:
    return math.radians(random.uniform(-50, 50) if random.random() < 0.22 else random.normal(0, 5))


def worn(pixels: Pixels, landmarks: Floats, random: np.random.Generator, share: float) -> Pixels:
    """With a mask or sunglasses in `share` of calls, if the landmarks are known."""
    if random.random() >= share or np.isnan(landmarks).any():
        return pixels
    return (coverings.mask if random.random() < 0.75 else coverings.sunglasses)(pixels, landmarks, random)


def flawed(pixels: Pixels, random: np.random.Generator, share: float) -> Pixels:
    """Relit and degraded; sometimes dark, and then mostly brightened again as the search would."""
    pixels = degraded(relit(pixels, random), random, share)
    if random.random() >= share / 2:
        return pixels
    dark = coverings.darkness(pixels, np.empty(0), random)
    return cv2.convertScaleAbs(dark, alpha=(pixels.mean() / (dark.mean() + 0.5)) ** random.uniform(0.2, 1.1))


def proposer_sample(shots: Shots, random: np.random.Generator) -> Sample:
    photo, labels, index = shots.face(random, portrait_share=0.12)
    kind = random.random()
    if kind < 0.04 and shots.faceless:
        photo, labels = drawn(shots.faceless, random)
    sizes = labels.boxes[:, 2:].max(axis=1)
    if anywhere := kind < 0.18:
        x, y = random.random(2) * (photo.width, photo.height)
        scale = math.exp(random.uniform(math.log(0.15), 0))
    else:
        scale = min(1.2, (SMALLEST + 2) * (LARGEST / (SMALLEST + 2)) ** random.random() ** 1.6 / sizes[index])
        x, y = centres(labels.boxes[index]) + random.uniform(-0.4, 0.4, 2) * SIDE / scale
    frame = square_frame((x, y), SIDE / scale, tilt(random))
    frame = mirrored(frame) if random.random() < 0.5 else frame
    pixels = photo.crop(frame, SIDE)
    if not anywhere:
        pixels = worn(pixels, to_frame(frame, labels.landmarks[index]) * SIDE, random, 0.15)

    target = np.zeros((4, *_CELLS.shape[1:]), np.float32)
    counted = np.ones(_CELLS.shape[1:], np.float32)
    middles = to_frame(frame, centres(labels.boxes)) * SIDE
    in_view = (np.abs(middles - SIDE / 2) < SIDE / 2 + 8).all(axis=1) & (sizes * scale > SMALLEST / 2)
    for middle, size, valid in zip(middles[in_view], sizes[in_view] * scale, labels.valid[in_view], strict=True):
        offset = middle.astype(np.float32)[:, None, None] - _CELLS
        distance = np.hypot(*offset)
        counted[distance < max(STRIDE, 0.35 * size)] = 0
        if valid and SMALLEST <= size <= LARGEST:
            near = distance < max(0.72 * STRIDE, 0.2 * size)
            target[0, near] = 1
            target[1:3, near] = offset[:, near] / size
            target[3, near] = math.log(size / TYPICAL)
    return flawed(pixels, random, 0.04), target, np.maximum(counted, target[0])


def proposer_loss(cells: Tensor, target: Tensor, counted: Tensor) -> dict[str, Tensor]:
    face = target[:, 0]
    faces = face.sum().clamp(min=1)
    entropy = functional.binary_cross_entropy_with_logits(cells[:, 0], face, reduction="none")
    focal = entropy * (cells[:, 0].sigmoid() - face).square()
    place = (cells[:, 1:] - target[:, 1:]).abs().sum(dim=1)
    return {"face": (focal * counted).sum() / faces, "place": (place * face).sum() / faces}
