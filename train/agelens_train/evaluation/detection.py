"""Scores a detector on scenes: faces of 40 px and more count, smaller or invalid ones are ignored."""

from collections.abc import Sequence

import numpy as np

from agelens.arrays import Floats
from agelens.vision.geometry import overlaps
from agelens_train.datasets.scenes import Scene

COUNTED_FROM = 40
MATCH = 0.4


def counted(scene: Scene) -> Floats:
    wanted: Floats = scene.valid & (scene.boxes[:, 3] >= COUNTED_FROM)
    return wanted


def verdicts(scene: Scene, boxes: Floats) -> Floats:
    """For boxes in falling confidence: 1 a face, 0 none or a repeat, NaN a face that is ignored."""
    outcome, wanted = np.zeros(len(boxes)), counted(scene)
    free = wanted.copy()
    for index, overlap in enumerate(overlaps(boxes.reshape(-1, 4), scene.boxes)):
        best = (overlap * free).argmax()
        if free[best] and overlap[best] >= MATCH:
            outcome[index], free[best] = 1, False
        elif (overlap[~wanted] >= MATCH).any():
            outcome[index] = np.nan
    return outcome


def detection_figures(scenes: Sequence[Scene], found: Sequence[tuple[Floats, Floats]]) -> dict[str, float]:
    """`found` holds each scene's boxes and confidences."""
    outcomes, confidences = [], []
    for scene, (boxes, confidence) in zip(scenes, found, strict=True):
        order = np.argsort(-confidence, kind="stable")
        outcomes.append(verdicts(scene, boxes[order]))
        confidences.append(confidence[order])
    outcome = np.concatenate(outcomes)[np.argsort(-np.concatenate(confidences), kind="stable")]
    hits = np.concatenate([[0], outcome[~np.isnan(outcome)].cumsum()])
    faces = sum(int(counted(scene).sum()) for scene in scenes)
    recall, precision = hits / max(faces, 1), hits / np.maximum(np.arange(len(hits)), 1)
    return {
        "faces": faces,
        "recall": float(recall[-1]),
        "precision": float(precision[-1]),
        "recall_at_95_precision": float(recall[precision >= 0.95].max(initial=0)),
        "recall_at_98_precision": float(recall[precision >= 0.98].max(initial=0)),
    }
