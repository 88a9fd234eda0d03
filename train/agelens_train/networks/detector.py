"""Trains the detector: label, train the proposer, collect its mistakes, train the verifier, calibrate."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track
from sklearn.linear_model import LogisticRegression

from agelens.vision.decode import decode
from agelens.vision.network import Network
from agelens.vision.photo import Photo
from agelens.vision.two_stage import TwoStageDetector
from agelens_train.datasets.scenes import Scene
from agelens_train.evaluation.detection import COUNTED_FROM, verdicts
from agelens_train.networks.export import quantized, to_onnx
from agelens_train.networks.hard_negatives import hard_negatives, hardest_repeated, with_dark_patches
from agelens_train.networks.labeller import Labelled, Labeller
from agelens_train.networks.loop import Schedule, examples, train
from agelens_train.networks.proposer import Proposer, Shot, Shots, proposer_loss, proposer_sample, taught
from agelens_train.networks.verifier import VIEW, verifier_loss, verifier_network, verifier_sample
from agelens_train.networks.warm_start import load_exported

PROPOSER = Schedule(steps=24_000, batch=64, learning_rate=2.5e-3, muon_learning_rate=0.005)
VERIFIER = Schedule(steps=20_000, batch=96, learning_rate=1e-3, muon_learning_rate=0.003)
_STEADYING = 0.1  # of the verifier's steps and learning rates
_VERIFIER_EXAMPLES = 640
_WORKING_FACE = 16
_MIN_PROPOSAL = -0.4
_MIN_MINED = -1.1  # lower than when serving, to collect more mistakes
_THRESHOLD = 0.72


@dataclass(frozen=True)
class Sources:
    scenes: Sequence[Scene]
    portraits: Sequence[Path]
    unlabelled: Sequence[Path]
    faceless: Sequence[Path]

    def shots(self, labeller: Labeller) -> Shots:
        def labelled[Item](label: Callable[[Item], Labelled | None], items: Sequence[Item], what: str) -> list[Shot]:
            labels = map(label, track(items, f"Labelling {what}", console=Console(stderr=True)))
            return [_in_memory(each) for each in labels if each]

        return Shots(
            labelled(labeller.scene, self.scenes, "scenes") + labelled(labeller.unlabelled, self.unlabelled, "photos"),
            labelled(labeller.portrait, self.portraits, "portraits"),
            labelled(labeller.faceless, self.faceless, "faceless photos"),
        )


def train_detector(
    shots: Shots,
    held_out: Sequence[Scene],
    folder: Path,
    proposing: Schedule,
    verifying: Schedule,
    *,
    start: TwoStageDetector | None,
    pretrained: bool,
) -> TwoStageDetector:
    model, sampler = Proposer(), partial(proposer_sample, shots)
    if start:
        load_exported(model, start.proposer, examples(sampler))
    model = train(model, sampler, proposer_loss, proposing, folder / "proposer.pt")
    proposer = quantized(model, examples(sampler), any_size=True)
    detector = TwoStageDetector(proposer, proposer, VIEW, _WORKING_FACE, _MIN_MINED, np.zeros(3), _THRESHOLD)

    negatives = hard_negatives(detector, [*shots.scenes, *shots.portraits[::8], *shots.faceless])
    checker = verifier_network(pretrained and not start)
    if start:
        load_exported(checker, start.verifier, examples(partial(verifier_sample, shots, negatives)))
    else:  # a first round, only to tell which negatives are hard
        briefly = replace(verifying, steps=math.ceil(verifying.steps / 2))
        checker = train(
            checker, partial(verifier_sample, shots, negatives), verifier_loss, briefly, folder / "first.pt"
        )
    judge = replace(start or detector, verifier=start.verifier if start else Network(to_onnx(checker, VIEW.side)))
    sampler = partial(verifier_sample, shots, with_dark_patches(hardest_repeated(judge, negatives)))
    checker = train(checker, sampler, verifier_loss, verifying, folder / "verifier.pt")
    checker = train(checker, sampler, verifier_loss, _steadying(verifying), folder / "steady.pt")
    verifier = quantized(checker, examples(sampler, _VERIFIER_EXAMPLES))
    return calibrated(replace(detector, verifier=verifier, min_proposal=_MIN_PROPOSAL), held_out)


def _steadying(schedule: Schedule) -> Schedule:
    """A short, gentle last round."""
    adam, muon = _STEADYING * schedule.learning_rate, _STEADYING * schedule.muon_learning_rate
    return Schedule(math.ceil(_STEADYING * schedule.steps), schedule.batch, adam, muon, steady=True)


def _in_memory(labels: Labelled) -> Shot:
    """No finer than the verifier's view of its smallest face needs, which halves the memory."""
    photo = decode(labels.path)
    smallest = labels.boxes[taught(labels), 2:].max(axis=1).min(initial=min(photo.width, photo.height) / 2.5)
    pixels = photo.pixels(VIEW.detail / smallest)
    photo = Photo(photo.width, photo.height, lambda _: pixels).at(1)
    photo.pixels(1 / 32)  # the whole pyramid now, so that the sampling process shares it
    return photo, labels


def calibrated(detector: TwoStageDetector, scenes: Sequence[Scene]) -> TwoStageDetector:
    """Weigh the two stages' logits into the probability that a box is a face."""
    # One made-up face and one made-up mistake keep the fit defined on very few scenes.
    logits, outcomes = [np.array([[1.0, 1.0], [-1.0, -1.0]])], [np.array([1.0, 0.0])]
    for scene in scenes:
        photo = detector.load(decode(scene.path))
        frames, proposed = detector.candidates(photo, detector.shrink(photo, None))
        if len(frames):
            checked, boxes, _ = detector.check(photo, frames)
            kept = detector.distinct(boxes, checked, boxes[:, 3] >= COUNTED_FROM)
            logits.append(np.column_stack([proposed, checked])[kept])
            outcomes.append(verdicts(scene, boxes[kept]))
    outcome = np.concatenate(outcomes)
    judged = ~np.isnan(outcome)
    fit = LogisticRegression().fit(np.concatenate(logits)[judged], outcome[judged])
    return replace(detector, evidence=np.append(fit.coef_[0], fit.intercept_))
