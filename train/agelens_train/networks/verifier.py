"""The detector's second stage: its network, training samples and loss."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from agelens.arrays import Pixels
from agelens.vision.geometry import MIRRORED_LANDMARKS, centres, mirrored, square_frame, to_frame, within
from agelens.vision.view import STANDARD_VIEW, BoxView
from agelens_train.networks.hard_negatives import HardNegative
from agelens_train.networks.loop import Sample, drawn
from agelens_train.networks.mobilenet import Regressor
from agelens_train.networks.proposer import Shots, flawed, tilt, worn
from agelens_train.networks.ranges import cap_values

VIEW = BoxView(side=64, context=1.8, detail=36)
_OUTPUTS = 15  # logit; log width and height; centre and five landmarks, from the crop's middle
_COVERED, _OCCLUDED = 0.14, 0.18  # shares of the samples
_CUT_OFF = 0.1  # share of the negatives that end in a flat border, which looks like a mask
_BADLY_PROPOSED = 0.2  # share of the faces
_TAME = 0.4  # where there is no face, the outputs that place one are kept within this


def verifier_network(pretrained: bool) -> Regressor:
    cap_values(network := Regressor(VIEW.side, torch.zeros(_OUTPUTS), pretrained))
    return network


def verifier_sample(shots: Shots, negatives: Sequence[HardNegative], random: np.random.Generator) -> Sample:
    target = np.full(_OUTPUTS, np.nan, np.float32)
    kind, flip = random.random(), random.random() < 0.5
    if kind < 0.38 and negatives:
        photo, frame = drawn(negatives, random)
        shake = square_frame(random.normal(0.5, 0.03, 2), math.exp(random.normal(0, 0.1)), tilt(random) / 2)
        frame = within(frame, shake)
        frame, target[0] = mirrored(frame) if flip else frame, 0
        placed = 0.5 + (STANDARD_VIEW.template - 0.5) * 1.45 / VIEW.context
    else:
        photo, labels, index = shots.face(random, portrait_share=0.25)
        box, landmarks = labels.boxes[index], labels.landmarks[index]
        astray = 1.8 if random.random() < _BADLY_PROPOSED else 1
        size = box[2:].max() * math.exp(random.normal(0, 0.14 * astray))
        # A sideways or upside-down face counts as none: it is found when the photo is turned.
        turns = random.integers(1, 4) if kind > 0.955 else 0
        angle = tilt(random) / 2 + turns * math.pi / 2 if turns else tilt(random)
        frame = square_frame(centres(box) + random.normal(0, 0.07 * astray * size, 2), VIEW.context * size, angle)
        if flip:
            frame, landmarks = mirrored(frame), landmarks[MIRRORED_LANDMARKS]
        target[0], placed = turns == 0, to_frame(frame, landmarks)
        if not turns:
            target[1:3] = np.log(box[2:] / size)
            target[3:] = (to_frame(frame, np.vstack([centres(box), landmarks])) - 0.5).ravel()
    # What is no face is covered just as often, or the covering alone would pass for a face.
    pixels = worn(photo.crop(frame, VIEW.side), placed * VIEW.side, random, _COVERED)
    if not target[0] and random.random() < _CUT_OFF:
        border = round(VIEW.side * random.uniform(0.375, 0.625))
        pixels[border:] = random.choice([0, 255, random.integers(256)])
    if random.random() < _OCCLUDED and negatives:
        other, place = drawn(negatives, random)
        pixels = _occluded(pixels, other.crop(place, VIEW.side), random)
    return flawed(pixels, random, 0.07), target


def _occluded(pixels: Pixels, other: Pixels, random: np.random.Generator) -> Pixels:
    """Behind a round piece of another crop, which reaches at most to the middle, as a head or a hand in a crowd."""
    radius, gap, angle = random.uniform((0.2, 0, 0), (0.9, 0.25, 2 * math.pi))
    x, y = (0.5 + (radius + gap) * np.array([math.cos(angle), math.sin(angle)])) * VIEW.side
    shape = np.zeros(pixels.shape[:2], np.float32)
    cover = cv2.blur(cv2.circle(shape, (round(x), round(y)), round(radius * VIEW.side), [1], cv2.FILLED), (2, 2))
    return cv2.blendLinear(other, pixels, cover, 1 - cover)


def verifier_loss(output: Tensor, target: Tensor) -> dict[str, Tensor]:
    known = ~target.isnan()
    errors = (output - target.nan_to_num()).abs() * known

    def mean_error(columns: slice) -> Tensor:
        return errors[:, columns].sum() / known[:, columns].sum().clamp(min=1)

    return {
        "face": functional.binary_cross_entropy_with_logits(output[:, 0], target[:, 0]),
        "box": 2 * mean_error(slice(1, 5)),
        "landmarks": 12 * mean_error(slice(5, None)),
        "wild": ((output[:, 1:].abs() - _TAME).relu() * (1 - target[:, :1])).mean(),
    }
