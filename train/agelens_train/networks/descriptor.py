"""The descriptor network: trained to tell age and gender, and then read one layer early."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor, nn
from torch.nn import functional

from agelens.arrays import Floats, Pixels
from agelens.vision.decode import decode
from agelens.vision.descriptors import NetworkDescriptor
from agelens.vision.network import Network
from agelens.vision.photo import GREY
from agelens.vision.view import STANDARD_VIEW, AlignedFace
from agelens_train.augment import augmented_pixels
from agelens_train.datasets.labels import draw_shares
from agelens_train.networks.clip import Clip
from agelens_train.networks.export import to_onnx
from agelens_train.networks.loop import Sample, Schedule, train, weighted_draw
from agelens_train.networks.mobilenet import STAGE_CHANNELS, MobileNet
from agelens_train.networks.tutor import AGES, LOOKS, Lessons, lessons

SCHEDULE = Schedule(steps=18_000, batch=128, learning_rate=1.5e-3, muon_learning_rate=0.004)
# What UTKFace's crops lack. Whether that rim is there tells the network which set a face is from, and
# on `val` it then adds that set's bias to the age; so the network cuts it off, and runs a third faster.
_TOP, _BOTTOM, _LEFT, _RIGHT = _MARGINS = (12, 4, 8, 8)
VIEW = replace(STANDARD_VIEW, margins=np.array(_MARGINS))
SIDE = VIEW.side
_SERVED_BATCH = 4  # larger batches fall out of the processor's cache and run slower
_AUGMENTATION = 0.75
_BALANCE = 0.2
_WIDTH = 128
_CLIP_SIDE, _VIEWS_A_FILE = 144, 1024
_VALIDATION_FACES = 1000  # of each source, for the training log


class _WithoutRim(nn.Module):
    def forward(self, pixels: Tensor) -> Tensor:
        return pixels[:, _TOP : SIDE - _BOTTOM, _LEFT : SIDE - _RIGHT]


class _LitFromTheRight(nn.Module):
    """Mirrors a face whose left half is the brighter, so that a photo and its mirror image are read alike."""

    def forward(self, pixels: Tensor) -> Tensor:
        columns = pixels[:, 18:78:2, 20:76, 1].float().sum(dim=1)
        brighter_left = columns[:, :28].sum(dim=1) > columns[:, 28:].sum(dim=1)
        return torch.where(brighter_left[:, None, None, None], pixels.flip(2), pixels)


class Describer(nn.Module):
    """Gives 101 age logits and a gender logit from the descriptor, and a guess at the tutor's view."""

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        self.trunk = nn.Sequential(_WithoutRim(), MobileNet(5, pretrained), nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.neck = nn.Sequential(nn.Linear(STAGE_CHANNELS[-1], _WIDTH, bias=False), nn.BatchNorm1d(_WIDTH))
        self.head = nn.Linear(_WIDTH, len(AGES) + 1)
        self.mimic = nn.Linear(STAGE_CHANNELS[-1], LOOKS)
        nn.init.normal_(self.head.weight, std=0.01)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        pooled = self.trunk(pixels)
        return self.head(self.neck(pooled)), self.mimic(pooled)


def _loss(output: tuple[Tensor, Tensor], ages: Tensor, male: Tensor, looks: Tensor) -> dict[str, Tensor]:
    logits, guessed_looks = output
    return {
        "age": functional.cross_entropy(logits[:, :-1], ages),
        "mean": 0.1 * ((logits[:, :-1].softmax(dim=1) - ages) @ AGES).abs().mean(),
        "gender": 2 * functional.binary_cross_entropy_with_logits(logits[:, -1], male),
        "looks": 2 * functional.mse_loss(guessed_looks, looks),
    }


def _moved(crop: Pixels, random: np.random.Generator) -> Pixels:
    """Often by whole pixels only, which leaves the crop exactly as sharp as a served one."""
    shift = random.normal(0, 1.8, (2, 1)).round()
    degrees, zoom = random.normal((0, 0.01), (3.5, 0.05)) * (random.random() < 0.65)
    matrix = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), degrees, math.exp(zoom)) + shift * [0, 0, 1]
    method = cv2.INTER_CUBIC if degrees else cv2.INTER_NEAREST
    moved = cv2.warpAffine(crop, matrix, (SIDE, SIDE), flags=method, borderValue=GREY)
    return cv2.flip(moved, 1) if random.random() < 0.5 else moved


def _sample(crops: Pixels, taught: Lessons, cumulated: Floats, random: np.random.Generator) -> Sample:
    index = weighted_draw(cumulated, random)
    crop = augmented_pixels(_moved(crops[index], random), random, _AUGMENTATION)
    if random.random() < 0.4:  # as a tight crop's edge would, so that none tells of its set
        top, bottom, left, right = (_MARGINS + random.normal(0, 4, 4)).clip(0).astype(int)
        crop[:top] = crop[SIDE - bottom :] = crop[:, :left] = crop[:, SIDE - right :] = GREY
    if random.random() < 0.25:  # a hand, a microphone, glare
        (left, top), (width, height) = random.integers(0, SIDE - 12, 2), random.integers(12, 44, 2)
        crop[top : top + height, left : left + width] = random.integers(0, 256, 3)
    return crop, *(column[index] for column in taught)


def _faces(rows: pd.DataFrame) -> Iterator[AlignedFace]:
    return (VIEW.cut(decode(path), points) for path, points in zip(rows["path"], rows["landmarks"], strict=True))


def _crops(rows: pd.DataFrame) -> Pixels:
    return np.fromiter((face.crop for face in _faces(rows)), (np.uint8, (SIDE, SIDE, 3)), len(rows))


def _clip_views(rows: pd.DataFrame, folder: Path) -> Floats:
    clip, parts = Clip(_CLIP_SIDE), []
    for start in track(range(0, len(rows), _VIEWS_A_FILE), "Asking the tutor", console=Console(stderr=True)):
        if not (file := folder / f"views-{start}.npy").exists():
            faces = _faces(rows.iloc[start : start + _VIEWS_A_FILE])
            crops = torch.from_numpy(np.array([face.photo.crop(face.frame, _CLIP_SIDE) for face in faces]))
            np.save(
                unfinished := folder / "unfinished.npy", torch.cat([clip(batch) for batch in torch.split(crops, 12)])
            )
            unfinished.replace(file)
        parts.append(np.load(file))
    return np.concatenate(parts)


def _validation(rows: pd.DataFrame, crops: Tensor, model: nn.Module) -> dict[str, float]:
    logits = torch.cat([model(batch)[0] for batch in torch.split(crops, 32)])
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
    """The rows are portraits, as `locate_faces` gives them. Without downloads, the tutor sees only their signatures."""
    shares = draw_shares(learning["low"].to_numpy(), learning["high"].to_numpy(), _BALANCE)
    views = _clip_views(learning, folder) if pretrained else np.array(learning["signature"].tolist(), np.float32)
    taught = lessons(learning, views, shares, folder)
    sampler = partial(_sample, _crops(learning), taught, shares.cumsum())
    held = held_out.sample(frac=1, random_state=0).groupby("source").head(_VALIDATION_FACES)
    validate = partial(_validation, held, torch.from_numpy(_crops(held)))
    return frozen(train(Describer(pretrained), sampler, _loss, schedule, folder / "descriptor.pt", validate))


def frozen(model: Describer) -> NetworkDescriptor:
    weights, bias = (parameter.detach().numpy() for parameter in (model.head.weight, model.head.bias))
    without_rim, *layers = model.trunk
    network = Network(to_onnx(nn.Sequential(without_rim, _LitFromTheRight(), *layers, model.neck), SIDE))
    return NetworkDescriptor(network, VIEW, _SERVED_BATCH, weights[:-1].T.copy(), bias[:-1])
