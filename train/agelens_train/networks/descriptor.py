"""The small descriptor network: distilled to tell age and gender, and then read one layer early."""

import math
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
from torch.optim.swa_utils import update_bn

from agelens.arrays import Floats, Pixels
from agelens.vision.decode import decode
from agelens.vision.descriptors import NetworkDescriptor
from agelens.vision.geometry import square_frame
from agelens.vision.network import Network
from agelens.vision.photo import GREY
from agelens.vision.quality import Quality
from agelens.vision.view import STANDARD_VIEW, View
from agelens_train.augment import augmented_pixels
from agelens_train.coverings import COVERINGS
from agelens_train.datasets.labels import draw_shares
from agelens_train.networks.export import to_onnx
from agelens_train.networks.loop import Sample, Schedule, examples, train, weighted_draw
from agelens_train.networks.mobilenet import STAGE_CHANNELS, MobileNet
from agelens_train.networks.teacher import HINTS, Targets
from agelens_train.networks.warm_start import load_exported

SCHEDULE = Schedule(steps=9_000, batch=128, learning_rate=1.2e-3, muon_learning_rate=0.003)
SIDE, _RIM = 96, 6
VIEW = replace(STANDARD_VIEW, side=SIDE)
_WITH_RIM = VIEW.reframed(square_frame((0.5, 0.5), 1 + 2 * _RIM / SIDE), SIDE + 2 * _RIM)  # room to shift a crop
QUALITY = Quality(VIEW, blurry_below=-2.53)  # in the same view, so that a face is cut only once
AGES = torch.arange(101.0)
_SERVED_BATCH = 4  # larger batches fall out of the processor's cache and run slower
_AUGMENTATION = 0.7
_COVERED_SHARE = 0.14
_TIGHT_CROP = np.array([10, 3, 7, 7])  # pixels that UTKFace's crops lack at the top, bottom, left and right
_BALANCE = 0.6
_TRUE_AGE_REPEATS = 3
_TRAINED_SHARE = 0.4
_NORM_EXAMPLES = 512
_WIDTH = 128
_HAS_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))  # elsewhere it is emulated, and slower
_VALIDATION_FACES = 1500  # of each source, for the training log


class _LitFromTheRight(nn.Module):
    """Mirrors a face whose left half is the brighter, so that a photo and its mirror image are read alike."""

    def forward(self, pixels: Tensor) -> Tensor:
        columns = pixels[:, 26:78:2, 24:72, 1].float().sum(dim=1)
        brighter_left = columns[:, :24].sum(dim=1) > columns[:, 24:].sum(dim=1)
        return torch.where(brighter_left[:, None, None, None], pixels.flip(2), pixels)


class Student(nn.Module):
    """Gives logits of 101 ages, the gender and each covering from the descriptor, and a guess at the hints."""

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        self.trunk = nn.Sequential(MobileNet(5, pretrained), nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.neck = nn.Sequential(nn.Linear(STAGE_CHANNELS[-1], _WIDTH, bias=False), nn.BatchNorm1d(_WIDTH))
        self.ages = nn.Linear(_WIDTH, len(AGES))
        self.traits = nn.Linear(_WIDTH, 1 + len(COVERINGS))
        self.hints = nn.Linear(STAGE_CHANNELS[-1], HINTS)
        nn.init.normal_(self.ages.weight, std=0.01)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        with torch.autocast("cpu", enabled=self.training and _HAS_BFLOAT16):
            pooled = self.trunk(pixels).float()
        features = self.neck(pooled)
        return self.ages(features), self.traits(features), self.hints(pooled)


def _loss(output: tuple[Tensor, ...], years: Tensor, male: Tensor, hints: Tensor, covered: Tensor) -> dict[str, Tensor]:
    logits, traits, guessed_hints = output
    ages = (-((AGES - years[:, None]) / (0.6 + 0.04 * years[:, None])).square() / 2).softmax(dim=1)
    return {
        "age": functional.cross_entropy(logits, ages),
        "mean": 0.1 * ((logits.softmax(dim=1) - ages) @ AGES).abs().mean(),
        "gender": 2 * functional.binary_cross_entropy_with_logits(traits[:, 0], male),
        "covering": functional.binary_cross_entropy_with_logits(traits[:, 1:], covered),
        "hints": 2 * functional.mse_loss(guessed_hints, hints),
    }


def _moved(crop: Pixels, random: np.random.Generator) -> tuple[Pixels, Floats]:
    """The crop and its landmarks. Often moved by whole pixels only, which leaves it as sharp as a served one."""
    shift = random.normal(0, 1.6, (2, 1)).round() - _RIM
    degrees, zoom = random.normal((0, 0.01), (3.5, 0.05)) * (random.random() < 0.65)
    matrix = cv2.getRotationMatrix2D((len(crop) / 2,) * 2, degrees, math.exp(zoom)) + shift * [0, 0, 1]
    method = cv2.INTER_CUBIC if degrees else cv2.INTER_NEAREST
    moved = cv2.warpAffine(crop, matrix, (SIDE, SIDE), flags=method, borderValue=GREY)
    return moved, _WITH_RIM.template * len(crop) @ matrix[:, :2].T + matrix[:, 2]


def _sample(crops: Pixels, targets: Targets, cumulated: Floats, random: np.random.Generator) -> Sample:
    index = weighted_draw(cumulated, random)
    (crop, landmarks), covered = _moved(crops[index], random), targets.covered[index].copy()
    if drawn_on := random.random() < _COVERED_SHARE:
        covered[kind := random.integers(len(COVERINGS))] = 1
        crop = COVERINGS[kind](crop, landmarks, random)
    if not drawn_on or random.random() < 0.3:
        crop = augmented_pixels(crop, random, _AUGMENTATION)
    if random.random() < 0.3:  # as a tight crop's edge would, so that none tells of its set
        top, bottom, left, right = (_TIGHT_CROP + random.normal(0, 4, 4)).clip(0).astype(int)
        crop[:top] = crop[SIDE - bottom :] = crop[:, :left] = crop[:, SIDE - right :] = GREY
    if random.random() < 0.2:  # a hand, a microphone, glare
        (left, top), (width, height) = random.integers(0, SIDE - 10, 2), random.integers(10, 36, 2)
        crop[top : top + height, left : left + width] = random.integers(0, 256, 3)
    crop = cv2.flip(crop, 1) if random.random() < 0.5 else crop
    return crop, targets.years[index], targets.male[index], targets.hints[index], covered


def _crops(rows: pd.DataFrame, view: View) -> Pixels:
    faces = zip(rows["path"], rows["landmarks"], strict=True)
    shown = track(faces, "Cutting crops", len(rows), console=Console(stderr=True), transient=True)
    cut = (view.cut(decode(path), landmarks).crop for path, landmarks in shown)
    return np.fromiter(cut, (np.uint8, (view.side, view.side, 3)), len(rows))


def _validation(rows: pd.DataFrame, crops: Tensor, model: nn.Module) -> dict[str, float]:
    logits, traits, _ = map(torch.cat, zip(*map(model, torch.split(crops, 32)), strict=True))
    median = (logits.softmax(dim=1).cumsum(dim=1) < 0.5).sum(dim=1).numpy()
    scores = pd.DataFrame({
        "error": np.abs(median - median.clip(rows["low"], rows["high"])),
        "gender": ((traits[:, 0] > 0).numpy() == rows["gender"]).where(rows["gender"].notna()).astype(float),
    })  # fmt: skip
    means = scores.groupby(rows["source"]).mean()
    return {f"{source}.{name}": value for name in means for source, value in means[name].dropna().items()}


def train_descriptor(
    learning: pd.DataFrame,
    targets: Targets,
    held_out: pd.DataFrame,
    folder: Path,
    schedule: Schedule,
    start: NetworkDescriptor | None,
    pretrained: bool,
) -> NetworkDescriptor:
    """The rows are located faces. Training goes on from the weights of `start`, or else from ImageNet's or none."""
    shares = draw_shares(targets.years, targets.years, _BALANCE) * np.where(learning["estimated"], 1, _TRUE_AGE_REPEATS)
    sampler = partial(_sample, _crops(learning, _WITH_RIM), targets, (shares / shares.sum()).cumsum())
    held = held_out.sample(frac=1, random_state=0).groupby("source").head(_VALIDATION_FACES)
    validate = partial(_validation, held, torch.from_numpy(_crops(held, VIEW)))
    student = Student(pretrained and not start)
    crops = examples(sampler, min(_NORM_EXAMPLES, len(learning))).numpy()
    if start:
        warm_start(student, start, crops)
    trained = frozen(train(student, sampler, _loss, schedule, folder / "descriptor.pt", validate))
    return averaged(start, trained, crops) if start and start.age_weights is not None else trained


def averaged(start: NetworkDescriptor, trained: NetworkDescriptor, crops: Pixels) -> NetworkDescriptor:
    """Weights between those of a network and of its further training err less than either (Wortsman et al. 2022)."""
    student, other = Student(False), Student(False)
    warm_start(student, start, crops)
    warm_start(other, trained, crops)
    for ours, theirs in zip(student.parameters(), other.parameters(), strict=True):
        ours.data.lerp_(theirs.data, _TRAINED_SHARE)
    update_bn([torch.from_numpy(crops)], nn.Sequential(student.trunk, student.neck))
    return frozen(student.eval())


def warm_start(student: Student, start: NetworkDescriptor, crops: Pixels) -> None:
    load_exported(nn.Sequential(student.trunk, student.neck), start.network, torch.from_numpy(crops))
    if start.age_weights is not None and start.age_bias is not None:
        student.ages.load_state_dict(
            {"weight": torch.tensor(start.age_weights.T), "bias": torch.tensor(start.age_bias)}
        )


def frozen(student: Student) -> NetworkDescriptor:
    weights, bias = (parameter.detach().numpy() for parameter in (student.ages.weight, student.ages.bias))
    network = Network(to_onnx(nn.Sequential(_LitFromTheRight(), student.trunk, student.neck), SIDE))
    return NetworkDescriptor(network, VIEW, _SERVED_BATCH, weights.T.copy(), bias)
