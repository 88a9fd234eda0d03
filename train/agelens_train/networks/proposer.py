"""The detector's first stage: its network, training samples and loss."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from agelens.vision.geometry import centres, mirrored, square_frame, to_frame
from agelens.vision.photo import Photo
from agelens.vision.propose import LARGEST, SMALLEST, STRIDE, TYPICAL
from agelens_train.augment import degraded, relit
from agelens_train.networks.labeller import Labelled
from agelens_train.networks.loop import Sample, drawn
from agelens_train.networks.mobilenet import ConvNorm, standardized

SIDE = 96
_CELLS = np.stack(np.meshgrid(*2 * [np.arange(STRIDE / 2, SIDE, STRIDE)])).astype(np.float32)

Shot = tuple[Photo, Labelled]


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = ConvNorm(channels, channels, 3, relu=False)

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(features + self.branch(features))


class Proposer(nn.Module):
    """For each 8 x 8 cell: a face logit, the offset to the face's centre, and its log size."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(ConvNorm(3, 16, 4, 4), ConvNorm(16, 32, 3, 2), _Residual(32))
        self.coarse = nn.Sequential(
            ConvNorm(32, 48, 3, 2), _Residual(48), _Residual(48), _Residual(48), ConvNorm(48, 32, relu=False)
        )
        self.upsample = nn.Upsample(scale_factor=2)
        self.lateral = ConvNorm(32, 32, relu=False)
        self.mix = nn.Sequential(nn.ReLU(), ConvNorm(32, 32, 3, depthwise=True, relu=False), ConvNorm(32, 32))
        self.cells = nn.Conv2d(32, 4, 1)
        assert self.cells.bias is not None
        self.cells.bias.data[0] = -3

    def forward(self, pixels: Tensor) -> Tensor:
        fine = self.fine(standardized(pixels))
        cells: Tensor = self.cells(self.mix(self.lateral(fine) + self.upsample(self.coarse(fine))))
        return cells


def pick_face(
    scenes: Sequence[Shot], portraits: Sequence[Shot], random: np.random.Generator, portrait_share: float
) -> tuple[Photo, Labelled, int]:
    """A crowd's faces are drawn less often each, so that crowds do not fill the training."""
    if portraits and random.random() < portrait_share:
        return *drawn(portraits, random), 0
    for _ in range(100):
        photo, labels = drawn(scenes, random)
        clear = np.flatnonzero(labels.valid & (labels.boxes[:, 3] >= 28))
        if random.random() < math.sqrt(len(clear) / 8):
            return photo, labels, int(clear[random.integers(len(clear))])
    return photo, labels, 0


def tilt(random: np.random.Generator) -> float:
    return math.radians(random.uniform(-40, 40) if random.random() < 0.3 else random.normal(0, 5))


def proposer_sample(scenes: Sequence[Shot], portraits: Sequence[Shot], random: np.random.Generator) -> Sample:
    photo, labels, index = pick_face(scenes, portraits, random, portrait_share=0.15)
    sizes = labels.boxes[:, 2:].max(axis=1)
    if random.random() < 0.15:
        x, y = random.random(2) * (photo.width, photo.height)
        scale = math.exp(random.uniform(math.log(0.15), 0))
    else:
        scale = min(1.2, (SMALLEST + 2) * (LARGEST / (SMALLEST + 2)) ** random.random() ** 1.4 / sizes[index])
        x, y = centres(labels.boxes[index]) + random.uniform(-0.4, 0.4, 2) * SIDE / scale
    frame = square_frame((x, y), SIDE / scale, tilt(random))
    frame = mirrored(frame) if random.random() < 0.5 else frame
    pixels = photo.crop(frame, SIDE)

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
    return degraded(relit(pixels, random), random, 0.04), target, np.maximum(counted, target[0])


def proposer_loss(cells: Tensor, target: Tensor, counted: Tensor) -> dict[str, Tensor]:
    face = target[:, 0]
    faces = face.sum().clamp(min=1)
    entropy = functional.binary_cross_entropy_with_logits(cells[:, 0], face, reduction="none")
    focal = entropy * (cells[:, 0].sigmoid() - face).square()
    place = (cells[:, 1:] - target[:, 1:]).abs().sum(dim=1)
    return {"face": (focal * counted).sum() / faces, "place": (place * face).sum() / faces}
