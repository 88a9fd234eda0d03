"""Model-labelled masks of hair, skin, beards and glasses, for the segmenter to learn from.

Rough masks come from MediaPipe's hair segmenter, from colour and the 68 points, and from CLIP's word on who wears a
beard, glasses or a hat. They are often wrong. A linear probe on DINOv2's patches (Oquab et al. 2023) is fitted to
them; it has too few weights to learn their mistakes, and its masks are the labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor
from torch.nn import functional
from transformers import Dinov2Model

from agelens.aging import points as scheme
from agelens.aging.parts import BEARD, GLASSES, HAIR, PARTS, SKIN
from agelens.aging.skin import LUMA, blurred, log_levels
from agelens.arrays import Floats, Pixels, logistic
from agelens.vision.geometry import square_frame, within
from agelens.vision.photo import Photo
from agelens_train.errors import DataError
from agelens_train.networks import zero_shot
from agelens_train.networks.mobilenet import standardized

SIDE = 280
_FEATURES = "facebook/dinov2-small"
_PATCHES = SIDE // 14
_HAIR_SIDE = 512
_PROBED = 900  # heads that get rough masks
_PROBE_STEPS, _PROBE_BATCH = 1000, 2048
_QUESTIONS = [
    ("a photo of a man with a beard and a moustache", "a photo of a clean-shaven man"),
    ("a photo of a person wearing glasses", "a photo of a person"),
    ("a photo of a person wearing a hat, a cap or a headscarf", "a photo of a person"),
    ("a photo of a man", "a photo of a woman or a child"),
]
# CLIP's log odds, for a beard, glasses and a hat.
_SURE_YES, _SURE_NO = np.array([-1.7, 0.7, 1.2]), np.array([-3.8, -0.8, -0.3])


@dataclass(frozen=True)
class Head:
    """The part of a photo that shows one head, stretched to a square."""

    pixels: Pixels  # (SIDE, SIDE, 3)
    frame: Floats  # where the segmenter's view lies on those pixels
    points: Floats  # (68, 2), likewise


class _RoughLabeller:
    def __init__(self, hair_model: Path) -> None:
        try:
            self._hair = cv2.dnn.readNetFromTFLite(str(hair_model))
        except cv2.error:
            raise DataError(f"{hair_model} is not MediaPipe's hair_segmentation.tflite.") from None
        self._wears = zero_shot.ZeroShot(_QUESTIONS)

    def masks(self, head: Head) -> Floats:
        """(SIDE, SIDE, parts), NaN where nothing is known."""
        points, masks = head.points, np.zeros((SIDE, SIDE, len(PARTS)), np.float32)
        down = (points[scheme.CHIN] - points[scheme.PUPILS].mean(axis=0)) / 10
        jaw, brows = points[scheme.JAW], points[[*scheme.BROWS[0], *scheme.BROWS[1]]]
        nose, lips = points[scheme.NOSTRILS], points[scheme.LIPS]
        levels = blurred(log_levels(head.pixels), 1.5)
        cheeks = _hull(nose - down, (nose[[0, 4]] + jaw[[2, -3]]) / 2 - down)
        unusual = levels - np.median(levels[cheeks], axis=0) if cheeks.any() else levels
        lighter, tinted = unusual @ LUMA, np.hypot(*np.diff(unusual).T).T
        like_skin = (lighter > -1.2) & (lighter < 0.8) & (tinted < 0.18 + 0.25 * np.abs(lighter))

        masks[..., HAIR] = self._hair_mask(head.pixels) * ~_hull(jaw[1:-1], points[scheme.PUPILS])
        face_and_neck = _hull(jaw, brows - 2 * down) | _hull(jaw[3:-3], jaw[3:-3] + 6 * down)
        masks[..., SKIN] = face_and_neck * like_skin * (1 - masks[..., HAIR])
        chin = _hull(jaw[2:-2], jaw[4:-4] + down / 2) & ~_hull(jaw[[1, 2, -3, -2]], lips[[0, 6]] + down)
        chin = (chin | _hull(lips[[0, 6]] + down, lips[[0, 6]] - down, nose[1:4] + down / 2)) & ~_hull(lips)
        masks[..., BEARD] = chin * ((3 * (unusual[..., 2] - unusual[..., 0]) - lighter) / 0.3).clip(0, 1)
        masks[..., GLASSES] = _hull(brows + down / 2, jaw[[0, -1]], (jaw[[1, -2]] * 3 + nose[[0, 4]]) / 4)

        face = within(head.frame, square_frame((0.5, 0.44), 0.5))
        beard, glasses, hat, man = self._wears(Photo.of(head.pixels).crop(face, zero_shot.SIDE, cv2.BORDER_REPLICATE))
        odds = np.array([beard if man > 0 else -np.inf, glasses, hat])
        worn = np.select([odds > _SURE_YES, odds < _SURE_NO], [1, 0], np.nan)
        masks[..., [BEARD, GLASSES]] *= worn[:2]
        masks[: max(int(brows[:, 1].mean()), 0), :, HAIR] *= 1 - worn[2]  # MediaPipe takes many hats for hair
        return masks

    def _hair_mask(self, pixels: Pixels) -> Floats:
        # The fourth channel is for a video's previous mask.
        shown = np.dstack([pixels, np.zeros_like(pixels[..., 0])])
        self._hair.setInput(cv2.dnn.blobFromImage(shown, 1 / 255, (_HAIR_SIDE, _HAIR_SIDE)))
        other, hair = self._hair.forward()[0]
        mask: Floats = cv2.resize(logistic(hair - other), (SIDE, SIDE))
        return mask


def _hull(*points: Floats) -> Floats:
    mask = np.zeros((SIDE, SIDE), np.uint8)
    cv2.fillConvexPoly(mask, cv2.convexHull(np.vstack(points).round().astype(np.int32)), [1])
    return mask.astype(bool)


class _Patches:
    def __init__(self) -> None:
        self._network = Dinov2Model.from_pretrained(_FEATURES).bfloat16()

    @torch.no_grad()
    def __call__(self, head: Head) -> Tensor:
        """(patches, features)"""
        tokens: Tensor = self._network(standardized(torch.from_numpy(head.pixels[None])).bfloat16()).last_hidden_state
        return tokens[0, 1:]


def fitted_probe(features: Tensor, targets: Tensor) -> torch.nn.Linear:
    """Logistic regression for each column of `targets`, which are chances, or NaN."""
    torch.manual_seed(0)
    probe = torch.nn.Linear(features.shape[1], targets.shape[1])
    probe.weight.data.zero_()
    probe.bias.data = targets.nanmean(dim=0).nan_to_num().logit(1e-4)
    optimizer = torch.optim.Adam(probe.parameters(), 0.005)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, _PROBE_STEPS)
    for rows in torch.randint(len(features), (_PROBE_STEPS, _PROBE_BATCH)):
        wanted = targets[rows]
        optimizer.zero_grad()
        functional.binary_cross_entropy_with_logits(
            probe(features[rows].float()), wanted.nan_to_num(), (~wanted.isnan()).float()
        ).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        decay.step()
    return probe.requires_grad_(False)


def part_logits(heads: Sequence[Head], hair_model: Path) -> list[Floats]:
    """For each head, (patches, patches, parts). The heads should come in random order."""
    patches, rough, console = _Patches(), _RoughLabeller(hair_model), Console(stderr=True)
    features, targets = [], []
    for head in track(heads[:_PROBED], "Drawing rough masks", console=console, transient=True):
        features.append(patches(head))
        targets.append(cv2.resize(rough.masks(head), (_PATCHES, _PATCHES), interpolation=cv2.INTER_AREA))
    probe = fitted_probe(torch.cat(features), torch.from_numpy(np.reshape(targets, (-1, len(PARTS)))))
    rest = track(heads[_PROBED:], "Labelling heads", console=console, transient=True)
    logits = [probe(each.float()) for each in features] + [probe(patches(head).float()) for head in rest]
    return [each.reshape(_PATCHES, _PATCHES, -1).numpy() for each in logits]
