"""A small head on a large frozen network turns each training face's labels into a richer lesson."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn.decomposition import PCA
from torch import Tensor, nn
from torch.nn import functional

from agelens.arrays import Floats
from agelens_train.datasets.splits import FOLDS, clusters
from agelens_train.networks.loop import Sample, Schedule, train, weighted_draw

AGES = torch.arange(101.0)
LOOKS = 96  # principal components of the large network's view
_EPOCHS, _BATCH, _HIDDEN = 5, 256, 256
_TRUST = 0.5  # the tutor's share in a lesson; the label has the rest


class Lessons(NamedTuple):
    ages: Floats  # (faces, 101) chances
    male: Floats
    looks: Floats  # (faces, LOOKS)


def log_label(labels: Tensor) -> Tensor:
    """An exact age is a Gaussian; a band is flat, with soft edges."""
    low, high = labels[:, :1].clamp(max=100), labels[:, 1:2].clamp(max=100)
    outside = (low - AGES).clamp(min=0) / (0.6 + 0.04 * low) + (AGES - high).clamp(min=0) / (0.6 + 0.04 * high)
    return -outside.square() / 2


def labelled_ages(log_chance: Tensor, labels: Tensor) -> Tensor:
    """The label as chances of each age. Inside a band, `log_chance` shares them out."""
    is_band = labels[:, :1] != labels[:, 1:2]
    return (log_label(labels) + log_chance.detach() * is_band).softmax(dim=1)


def _loss(logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
    log_chance, gender = logits[:, :-1].log_softmax(dim=1), labels[:, 2]
    ages = labelled_ages(log_chance, labels)
    entropy = functional.binary_cross_entropy_with_logits(logits[:, -1], gender.nan_to_num(), reduction="none")
    return {
        "age": functional.cross_entropy(logits[:, :-1], ages),
        "mean": 0.1 * ((log_chance.exp() - ages) @ AGES).abs().mean(),
        "gender": (entropy * ~gender.isnan()).mean(),
    }


def _sample(views: Floats, labels: Floats, cumulated: Floats, random: np.random.Generator) -> Sample:
    index = weighted_draw(cumulated, random)
    return views[index], labels[index]


def tutor_head(views: Floats, labels: Floats, shares: Floats, checkpoint: Path) -> nn.Module:
    head = nn.Sequential(
        nn.Dropout(0.1),
        nn.Linear(views.shape[1], _HIDDEN),
        nn.GELU(),
        nn.Dropout(0.3),
        nn.Linear(_HIDDEN, len(AGES) + 1),
    )
    schedule = Schedule(max(50, _EPOCHS * len(views) // _BATCH), _BATCH, learning_rate=1.5e-3, weight_decay=0.3)
    return train(head, partial(_sample, views, labels, (shares / shares.sum()).cumsum()), _loss, schedule, checkpoint)


def lessons(rows: pd.DataFrame, views: Floats, shares: Floats, folder: Path) -> Lessons:
    """Each face is judged by a head that never saw it, so a wrong label is not simply repeated."""
    labels = rows[["low", "high", "gender"]].to_numpy(np.float32)
    views = ((views - views.mean(axis=0)) / (views.std(axis=0) + 1e-6)).astype(np.float32)
    folds, logits = clusters(rows) % FOLDS, torch.zeros(len(rows), len(AGES) + 1)
    for fold in np.unique(folds):
        held = folds == fold
        head = tutor_head(views[~held], labels[~held], shares[~held], folder / f"tutor-{fold}.pt")
        logits[held] = head(torch.from_numpy(views[held])).detach()
    log_chance, male = logits[:, :-1].log_softmax(dim=1), logits[:, -1].sigmoid().numpy()
    ages = labelled_ages(log_chance, torch.tensor(labels)).lerp(log_chance.exp(), _TRUST)
    gender = np.where(np.isnan(labels[:, 2]), male, labels[:, 2])
    pca = PCA(LOOKS, random_state=0).fit(views)
    looks = pca.transform(views) / pca.explained_variance_**0.25  # half whitened
    return Lessons(ages.numpy(), gender + _TRUST * (male - gender), looks / looks.std())
