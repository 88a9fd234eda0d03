"""The descriptor network: trained to tell age and gender, and then read one layer early."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional

from app.arrays import Floats
from app.vision.decode import decode
from app.vision.descriptors import NetworkDescriptor
from app.vision.network import Network
from app.vision.normalize import SIDE, normalize
from train.augment import varied_face
from train.datasets.labels import rarity
from train.networks.export import to_onnx
from train.networks.loop import Sample, Schedule, train
from train.networks.mobilenet import STAGE_CHANNELS, MobileNet

SCHEDULE = Schedule(steps=12_100, batch=64, rate=1.6e-3, shrunken_share=0.75)
# Each goes on from the last: its share of the steps and of the rate, its balance of ages, and its wear.
_STAGES = {"descriptor": (1, 1, 0.35, 1.0), "polish": (0.35, 0.5, 0.15, 0.55), "harden": (0.115, 0.2, 0.5, 0.9)}
# What UTKFace's crops lack. Whether that rim is there tells the network which set a face is from, and
# on `val` it then adds that set's bias to the age; so in use, no face has it.
_MARGINS = np.array([11, 4, 7, 7])
_WIDTH = 128
_AGES = torch.arange(101.0)
_VALIDATION_FACES = 400  # of each source, for the training log


class Describer(nn.Module):
    """Gives the descriptor, then 101 age logits and a gender logit."""

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        self.features = nn.Sequential(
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


def _draw_shares(rows: pd.DataFrame, balance: float) -> Floats:
    """`balance` 0 keeps the data's ages, 1 draws all alike. Exact ages come twice as often as bands."""
    low, high = rows["low"].to_numpy(), rows["high"].to_numpy()
    shares: Floats = rarity(low, high) ** balance * np.where(low == high, 2, 1)
    shares /= shares.sum()
    return shares


def _sample(
    files: Sequence[bytes], landmarks: Floats, labels: Floats, shares: Floats, wear: float, random: np.random.Generator
) -> Sample:
    index = min(int(np.searchsorted(shares, random.random())), len(files) - 1)
    crop = varied_face(decode(files[index]), landmarks[index], random, wear).crop
    if random.random() < 0.25 * wear:  # a hand, a microphone, glare
        (left, top), (width, height) = random.integers(0, SIDE - 12, 2), random.integers(12, 44, 2)
        crop[top : top + height, left : left + width] = random.integers(0, 256, 3)
    return crop, labels[index]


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
    sampler = partial(
        _sample,
        [path.read_bytes() for path in learning["path"]],
        np.array(learning["landmarks"].tolist()),
        learning[["low", "high", "gender"]].to_numpy(np.float32),
    )
    held = held_out.sample(frac=1, random_state=0).groupby("source").head(_VALIDATION_FACES)
    crops = [normalize(decode(path), points).crop for path, points in zip(held["path"], held["landmarks"], strict=True)]
    validate = partial(_validation, held, torch.from_numpy(np.array(crops)))
    model = Describer(pretrained)
    for name, (length, rate, balance, wear) in _STAGES.items():
        stage = replace(schedule, steps=max(1, round(length * schedule.steps)), rate=rate * schedule.rate)
        stage = stage if length == 1 else replace(stage, shrunken_share=0)
        drawing = partial(sampler, _draw_shares(learning, balance).cumsum(), wear)
        model = train(model, drawing, descriptor_loss, stage, folder / f"{name}.pt", validate)
    return frozen(model)


def frozen(model: Describer) -> NetworkDescriptor:
    weights, bias = (parameter.detach().numpy() for parameter in (model.head.weight, model.head.bias))
    return NetworkDescriptor(Network(to_onnx(model.features, SIDE)), weights[:-1].T.copy(), bias[:-1], _MARGINS)
