"""The segmenter of hair, skin, beards and glasses: a small U-Net on MobileNet, taught by model-labelled masks."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from torch import Tensor, nn
from torch.nn import functional

from agelens.aging.matte import matte
from agelens.aging.parts import BEARD, HAIR, PARTS, Segmenter
from agelens.aging.points import PointFinder
from agelens.arrays import Floats, Pixels
from agelens.vision.decode import decode
from agelens.vision.detect import Detector
from agelens.vision.geometry import mirrored, square_frame, to_frame, to_photo
from agelens.vision.network import Network
from agelens.vision.photo import halved
from agelens.vision.view import STANDARD_VIEW
from agelens_train.augment import degraded, jittered, relit
from agelens_train.errors import DataError
from agelens_train.faces import unlabelled_faces
from agelens_train.inputs import photos_in
from agelens_train.networks.export import in_half_precision, to_onnx
from agelens_train.networks.loop import Sample, Schedule, train, weighted_draw
from agelens_train.networks.mobilenet import STAGE_CHANNELS, ConvNorm, MobileNet, standardized
from agelens_train.networks.part_labels import SIDE, Head, part_logits

SCHEDULE = Schedule(steps=2_400, batch=24, learning_rate=2e-3, muon_learning_rate=0.006)
VIEW = STANDARD_VIEW.reframed(square_frame((0.5, 0.66), 2.7), side=160)  # down to the shoulders
# The rough masks miss more than they add, so the probe is too doubtful. For each part:
_LEAN = np.array([0.45, 0.6, 1.2, 0.3], np.float32)
_SHARPENING = 1.8
_PHOTOS_A_SOURCE = 600
_PART_WEIGHTS = (10.0, 4.0, 12.0, 3.0)
_RARE_MORE_OFTEN = 3
_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def head_rows(sources: Sequence[Path], detector: Detector, cache: Path | None) -> pd.DataFrame:
    """The largest clear face of some photos, evenly spaced through each source."""
    found = []
    for source in sources:
        photos = photos_in(source)
        chosen = np.linspace(0, len(photos) - 1, min(len(photos), _PHOTOS_A_SOURCE)).astype(int)
        faces = unlabelled_faces([photos[index] for index in chosen], detector, cache).drop_duplicates("path")
        if faces.empty:
            raise DataError(f"{source} has no clear face to train on.")
        found.append(faces.assign(source=source.resolve().stem))
    return pd.concat(found, ignore_index=True)


def head_of(path: Path, landmarks: Floats, finder: PointFinder) -> Head:
    photo, frame = decode(path), VIEW.frame(landmarks)
    corners = to_photo(frame, _CORNERS).clip(0, (photo.width, photo.height))
    seen = np.column_stack([np.diag(np.ptp(corners, axis=0)), corners.min(axis=0)])
    origin, *ends = to_frame(seen, to_photo(frame, _CORNERS[[0, 1, 3]])) * SIDE
    return Head(
        photo.crop(seen, SIDE, cv2.BORDER_REPLICATE),
        np.column_stack([*(ends - origin), origin]),
        to_frame(seen, finder.points(photo, landmarks)) * SIDE,
    )


def masks_of(head: Head, logits: Floats) -> Pixels:
    """The labeller's patches at the head's own resolution, with the hair's edge moved onto the photo's."""
    around = cv2.medianBlur(logits, 3)
    logits = np.where((around > 1) & (logits < 0), around, logits)  # DINOv2 keeps its notes in a few plain patches
    enlarged = cv2.resize(logits, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    chances = expit(_SHARPENING * (enlarged + _LEAN))
    chances[..., HAIR] = matte(head.pixels.astype(np.float32), chances[..., HAIR], SIDE / len(logits) / 2)[0]
    masks: Pixels = cv2.resize((255 * chances).round().astype(np.uint8), (SIDE // 2, SIDE // 2))
    return masks


class UNet(nn.Module):
    """A logit for each part, at half the input's resolution."""

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        self.encoder = MobileNet(3, pretrained)
        widths, skips = (48, 32, 16, 8), (*STAGE_CHANNELS[2::-1], 32)
        self.laterals = nn.ModuleList(ConvNorm(*each, relu=False) for each in zip(skips, widths, strict=True))
        self.mixes = nn.ModuleList(ConvNorm(wide, narrow, 3) for wide, narrow in pairwise(widths))
        self.whole = nn.Linear(skips[0], widths[0])  # a beard or a hat is easier to tell from the whole head
        self.coarse, self.fine = nn.Conv2d(widths[-2], len(PARTS), 1), nn.Conv2d(widths[-1], len(PARTS), 1)
        assert self.coarse.bias is not None
        self.coarse.bias.data[:] = -3
        self.upsample = nn.Upsample(scale_factor=2, mode="bilinear")

    def forward(self, pixels: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=self.training):
            return self._logits(pixels).float()

    def _logits(self, pixels: Tensor) -> Tensor:
        maps = [self.encoder.stem(standardized(pixels))]
        for stage in self.encoder.blocks:
            maps.append(stage(maps[-1]))
        levels = [torch.relu(self.laterals[0](maps[-1]) + self.whole(maps[-1].mean(dim=(2, 3)))[..., None, None])]
        for mix, lateral, skip in zip(self.mixes, self.laterals[1:], maps[-2::-1], strict=True):
            levels.append(torch.relu(self.upsample(mix(levels[-1])) + lateral(skip)))
        logits: Tensor = self.upsample(self.coarse(levels[-2])) + self.fine(levels[-1])
        return logits


def _warped(image: Pixels, frame: Floats, side: int, fill: int) -> Pixels:
    matrix = frame * len(image) / SIDE / (side, side, 1)
    matrix[:, 2] += matrix[:, :2].sum(axis=1) / 2 - 0.5
    return cv2.warpAffine(image, matrix, (side, side), None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, 0, (fill,) * 4)


def _cumulated_shares(heads: Sequence[Head], masks: Sequence[Pixels]) -> Floats:
    """Beards are rare, and so are the hats and bald heads that leave little hair on top."""
    seen = np.array([_warped(mask, head.frame, 40, 0) for head, mask in zip(heads, masks, strict=True)])
    on_top = seen[:, :14, :, HAIR].mean(axis=(1, 2))
    rare = (seen[..., BEARD].max(axis=(1, 2)) > 200) | (on_top < np.quantile(on_top, 0.1))
    often = np.where(rare, _RARE_MORE_OFTEN, 1)
    shares: Floats = np.cumsum(often) / often.sum()
    return shares


def _sample(heads: Sequence[Head], masks: Sequence[Pixels], shares: Floats, random: np.random.Generator) -> Sample:
    index = weighted_draw(shares, random)
    frame = jittered(heads[index].frame, random, 0.9)
    frame = mirrored(frame) if random.random() < 0.5 else frame
    pixels = heads[index].pixels
    if math.hypot(*frame[:, 0]) > 2 * VIEW.side:
        pixels = halved(pixels)
    pixels = relit(pixels, random, grey_share=0.1)
    crop = degraded(_warped(pixels, frame, VIEW.side, VIEW.fill), random, 0.1)
    return crop, _warped(masks[index], frame, VIEW.side // 2, 0)


def _loss(logits: Tensor, masks: Tensor) -> dict[str, Tensor]:
    losses = functional.binary_cross_entropy_with_logits(logits, masks.permute(0, 3, 1, 2) / 255, reduction="none")
    return {"parts": losses.mean(dim=(0, 2, 3)) @ torch.tensor(_PART_WEIGHTS)}


def train_segmenter(
    rows: pd.DataFrame, finder: PointFinder, hair_model: Path, folder: Path, schedule: Schedule, pretrained: bool
) -> Segmenter:
    rows, labels = rows.sample(frac=1, random_state=0), folder / "parts.npy"
    heads = [head_of(path, landmarks, finder) for path, landmarks in zip(rows["path"], rows["landmarks"], strict=True)]
    if not labels.exists():
        np.save(labels, part_logits(heads, hair_model))
    masks = [masks_of(head, logits) for head, logits in zip(heads, np.load(labels), strict=True)]
    sampler = partial(_sample, heads, masks, _cumulated_shares(heads, masks))
    trained = train(UNet(pretrained), sampler, _loss, schedule, folder / "segmenter.pt")
    return Segmenter(Network(in_half_precision(to_onnx(trained, VIEW.side))), VIEW)
