"""The detector's second stage: its network, training samples and loss."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from agelens.vision.geometry import MIRRORED_LANDMARKS, centres, mirrored, square_frame, to_frame, within
from agelens.vision.view import BoxView
from agelens_train.augment import degraded, relit
from agelens_train.networks.hard_negatives import HardNegative
from agelens_train.networks.loop import Sample, drawn
from agelens_train.networks.mobilenet import Regressor
from agelens_train.networks.proposer import Shot, pick_face, tilt

VIEW = BoxView(side=56, context=1.45, detail=80)
_OUTPUTS = 15  # logit; log width and height; centre and five landmarks, from the crop's middle


def verifier_network(pretrained: bool) -> Regressor:
    return Regressor(VIEW.side, torch.zeros(_OUTPUTS), pretrained)


def verifier_sample(
    scenes: Sequence[Shot], portraits: Sequence[Shot], negatives: Sequence[HardNegative], random: np.random.Generator
) -> Sample:
    target = np.full(_OUTPUTS, np.nan, np.float32)
    kind, flip = random.random(), random.random() < 0.5
    if kind < 0.36 and negatives:
        photo, frame = drawn(negatives, random)
        shake = square_frame(random.normal(0.5, 0.03, 2), math.exp(random.normal(0, 0.1)), tilt(random) / 2)
        frame = within(frame, shake)
        frame, target[0] = mirrored(frame) if flip else frame, 0
    else:
        photo, labels, index = pick_face(scenes, portraits, random, portrait_share=0.3)
        box, landmarks = labels.boxes[index], labels.landmarks[index]
        size = box[2:].max() * math.exp(random.normal(0, 0.14))
        # A sideways or upside-down face counts as none: it is found when the photo is turned.
        turns = random.integers(1, 4) if kind > 0.94 else 0
        angle = tilt(random) / 2 + turns * math.pi / 2 if turns else tilt(random)
        frame = square_frame(centres(box) + random.normal(0, 0.07 * size, 2), VIEW.context * size, angle)
        if flip:
            frame, landmarks = mirrored(frame), landmarks[MIRRORED_LANDMARKS]
        target[0] = turns == 0
        if not turns:
            target[1:3] = np.log(box[2:] / size)
            target[3:] = (to_frame(frame, np.vstack([centres(box), landmarks])) - 0.5).ravel()
    return degraded(relit(photo.crop(frame, VIEW.side), random), random, 0.08), target


def verifier_loss(output: Tensor, target: Tensor) -> dict[str, Tensor]:
    known = ~target.isnan()
    errors = (output - target.nan_to_num()).abs() * known

    def mean_error(columns: slice) -> Tensor:
        return errors[:, columns].sum() / known[:, columns].sum().clamp(min=1)

    return {
        "face": functional.binary_cross_entropy_with_logits(output[:, 0], target[:, 0]),
        "box": 2 * mean_error(slice(1, 5)),
        "landmarks": 12 * mean_error(slice(5, None)),
    }
