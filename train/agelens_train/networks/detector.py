"""Trains the detector: label, train the proposer, collect its mistakes, train the verifier twice, calibrate."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track
from sklearn.linear_model import LogisticRegression

from agelens.vision.decode import decode
from agelens.vision.network import Network
from agelens.vision.two_stage import TwoStageDetector
from agelens_train.datasets.scenes import Scene
from agelens_train.evaluation.detection import COUNTED_FROM, verdicts
from agelens_train.networks.export import quantized, to_onnx
from agelens_train.networks.hard_negatives import hard_negatives, hardest_repeated
from agelens_train.networks.labeller import Labelled, Labeller
from agelens_train.networks.loop import Schedule, train
from agelens_train.networks.proposer import SIDE, Proposer, Shot, proposer_loss, proposer_sample
from agelens_train.networks.verifier import VIEW, verifier_loss, verifier_network, verifier_sample

PROPOSER = Schedule(steps=14_000, batch=64, learning_rate=4e-3, muon_learning_rate=0.008)
VERIFIER = Schedule(steps=6_000, batch=96, learning_rate=1.5e-3, muon_learning_rate=0.004)
_WORKING_FACE = 16
_MIN_PROPOSAL = -0.25
_MIN_MINED = -1.4  # lower than when serving, to collect more mistakes
_THRESHOLD = 0.77


def train_detector(
    scenes: Sequence[Scene],
    held_out: Sequence[Scene],
    portraits: Sequence[Path],
    labeller: Labeller,
    folder: Path,
    proposing: Schedule,
    verifying: Schedule,
    *,
    pretrained: bool,
) -> TwoStageDetector:
    console = Console(stderr=True)
    wide = [_in_memory(labeller.scene(scene)) for scene in track(scenes, "Labelling scenes", console=console)]
    labelled = map(labeller.portrait, track(portraits, "Labelling portraits", console=console))
    close = [_in_memory(labels) for labels in labelled if labels]

    model = train(Proposer(), partial(proposer_sample, wide, close), proposer_loss, proposing, folder / "proposer.pt")
    proposer = Network(to_onnx(model, SIDE, any_size=True))
    detector = TwoStageDetector(proposer, proposer, VIEW, _WORKING_FACE, _MIN_MINED, np.zeros(3), _THRESHOLD)

    negatives, checker = hard_negatives(detector, wide + close[::8]), verifier_network(pretrained)
    for name in ("verifier", "verifier-again"):
        negatives = negatives if name == "verifier" else hardest_repeated(detector, negatives)
        sampler = partial(verifier_sample, wide, close, negatives)
        checker = train(checker, sampler, verifier_loss, verifying, folder / f"{name}.pt")
        detector = replace(detector, verifier=Network(to_onnx(checker, VIEW.side)))
    quick = quantized(proposer.model, partial(proposer_sample, wide, close))
    return calibrated(replace(detector, proposer=quick, min_proposal=_MIN_PROPOSAL), held_out)


def _in_memory(labels: Labelled) -> Shot:
    photo = decode(labels.path).at(1)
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
