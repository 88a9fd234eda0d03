"""The descriptor network: trained to tell age and gender, and then read one layer early."""

import math
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional

from app.arrays import Floats, Pixels
from app.vision.decode import decode
from app.vision.descriptors import NetworkDescriptor
from app.vision.network import Network
from app.vision.normalize import SIDE, normalize
from app.vision.photo import GREY
from train.augment import weathered
from train.datasets.labels import draw_shares
from train.networks.export import to_onnx
from train.networks.loop import Sample, Schedule, train
from train.networks.mobilenet import STAGE_CHANNELS, MobileNet

SCHEDULE = Schedule(steps=13_000, batch=96, rate=1.2e-3)
# What UTKFace's crops lack. Whether that rim is there tells the network which set a face is from, and
# on `val` it then adds that set's bias to the age; so the network cuts it off, and runs a third faster.
_TOP, _BOTTOM, _LEFT, _RIGHT = _MARGINS = (12, 4, 8, 8)
_WEAR = 0.75
_BALANCE = 0.2
_WIDTH = 128
_AGES = torch.arange(101.0)
_VALIDATION_FACES = 1000  # of each source, for the training log


class _WithoutRim(nn.Module):
    def forward(self, pixels: Tensor) -> Tensor:
        return pixels[:, _TOP : SIDE - _BOTTOM, _LEFT : SIDE - _RIGHT]


class Describer(nn.Module):
    """Gives the descriptor, then 101 age logits and a gender logit."""

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        self.features = nn.Sequential(
            _WithoutRim(),
            MobileNet(5, pretrained),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Dropout(0.1),
            nn.Linear(STAGE_CHANNELS[-1], _WIDTH, bias=False),
            nn.BatchNorm1d(_WIDTH),
        )
        self.head = nn.Linear(_WIDTH, len(_AGES) + 1)
        nn.init.normal_(self.head.weight, std=0.01)

    def forward(self, pixels: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(pixels))
        return logits


def descriptor_loss(logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """An exact age is a Gaussian label; a band asks only for mass inside its soft edges."""
    low, high, gender = labels[:, :1].clamp(max=100), labels[:, 1:2].clamp(max=100), labels[:, 2]
    log_chance = logits[:, :-1].log_softmax(dim=1)
    outside = (low - _AGES).clamp(min=0) / (0.6 + 0.04 * low) + (_AGES - high).clamp(min=0) / (0.6 + 0.04 * high)
    log_label = -outside.square() / 2
    exact = -(log_label.softmax(dim=1) * log_chance).sum(dim=1)
    banded = -(log_chance + log_label).logsumexp(dim=1)
    mean = (log_chance.exp() @ _AGES)[:, None]
    known = ~gender.isnan()
    entropy = functional.binary_cross_entropy_with_logits(
        logits[:, -1], gender.nan_to_num() * 0.98 + 0.01, reduction="none"
    )
    return {
        "age": torch.where((low == high)[:, 0], exact, banded).mean(),
        "mean": 0.1 * ((low - mean).clamp(min=0) + (mean - high).clamp(min=0)).mean(),
        "gender": 1.5 * (entropy * known).mean(),
    }


def _moved(crop: Pixels, random: np.random.Generator) -> Pixels:
    """Often by whole pixels only, which leaves the crop exactly as sharp as a served one."""
    shift = random.normal(0, 1.8, (2, 1)).round()
    degrees, zoom = random.normal((0, 0.01), (3.5, 0.05)) * (random.random() < 0.65)
    matrix = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), degrees, math.exp(zoom)) + shift * [0, 0, 1]
    method = cv2.INTER_CUBIC if degrees else cv2.INTER_NEAREST
    moved = cv2.warpAffine(crop, matrix, (SIDE, SIDE), flags=method, borderValue=GREY)
    return cv2.flip(moved, 1) if random.random() < 0.5 else moved


def _sample(crops: Pixels, labels: Floats, shares: Floats, random: np.random.Generator) -> Sample:
    index = min(int(np.searchsorted(shares, random.random())), len(crops) - 1)
    crop = weathered(_moved(crops[index], random), random, _WEAR)
    if random.random() < 0.4:  # as a tight crop's edge would, so that none tells of its set
        top, bottom, left, right = (_MARGINS + random.normal(0, 4, 4)).clip(0).astype(int)
        crop[:top] = crop[SIDE - bottom :] = crop[:, :left] = crop[:, SIDE - right :] = GREY
    if random.random() < 0.25:  # a hand, a microphone, glare
        (left, top), (width, height) = random.integers(0, SIDE - 12, 2), random.integers(12, 44, 2)
        crop[top : top + height, left : left + width] = random.integers(0, 256, 3)
    return crop, labels[index]


def _crops(rows: pd.DataFrame) -> Pixels:
    faces = zip(rows["path"], rows["landmarks"], strict=True)
    crops = (normalize(decode(path), points).crop for path, points in faces)
    return np.fromiter(crops, (np.uint8, (SIDE, SIDE, 3)), len(rows))


def _validation(rows: pd.DataFrame, crops: Tensor, model: nn.Module) -> dict[str, float]:
    logits = torch.cat([model(batch) for batch in torch.split(crops, 32)])
    median = (logits[:, :-1].softmax(dim=1).cumsum(dim=1) < 0.5).sum(dim=1).numpy()
    scores = pd.DataFrame({
        "error": np.abs(median - median.clip(rows["low"], rows["high"])),
        "gender": (logits[:, -1] > 0).numpy() == rows["gender"],
    })  # fmt: skip
    means = scores.groupby(rows["source"]).mean()
    return {f"{source}.{name}": value for name in means for source, value in means[name].items()}


def train_descriptor(
    learning: pd.DataFrame, held_out: pd.DataFrame, folder: Path, schedule: Schedule, pretrained: bool
) -> NetworkDescriptor:
    """The rows are portraits with a `landmarks` column from our own detector."""
    labels = learning[["low", "high", "gender"]].to_numpy(np.float32)
    sampler = partial(_sample, _crops(learning), labels, draw_shares(labels[:, 0], labels[:, 1], _BALANCE).cumsum())
    held = held_out.sample(frac=1, random_state=0).groupby("source").head(_VALIDATION_FACES)
    validate = partial(_validation, held, torch.from_numpy(_crops(held)))
    return frozen(train(Describer(pretrained), sampler, descriptor_loss, schedule, folder / "descriptor.pt", validate))


def frozen(model: Describer) -> NetworkDescriptor:
    weights, bias = (parameter.detach().numpy() for parameter in (model.head.weight, model.head.bias))
    network = Network(to_onnx(model.features, SIDE))
    return NetworkDescriptor(network, weights[:-1].T.copy(), bias[:-1], np.array(_MARGINS))
