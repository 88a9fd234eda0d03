"""Puts the stages' arrays into the shape that users see."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from agelens.arrays import Floats
from agelens.predictors.calibration import AgeDistribution
from agelens.results import Face, Landmarks, Options
from agelens.vision.detect import Detection
from agelens.vision.photo import Photo

CONFIDENT_WITHIN = 5.0  # years


def answered_faces(
    photo: Photo,
    detections: Sequence[Detection],
    flags: Sequence[list[str]],
    ages: AgeDistribution,
    male: Floats,
    options: Options,
) -> list[Face]:
    spans = np.hstack([ages.years, ages.interval(options.coverage)]).round(1).tolist()
    chances = np.column_stack([male, ages.within(CONFIDENT_WITHIN), ages.at_least(np.array(options.at_least))])
    return [
        Face.model_validate({
            "box": _box_inside(detection.box, photo),
            "detection_confidence": round(detection.confidence, 4),
            "landmarks": {
                name: {"x": x, "y": y}
                for name, (x, y) in zip(Landmarks.model_fields, detection.landmarks.round(1).tolist(), strict=True)
            },
            "age": {
                "years": years,
                "low": low,
                "high": high,
                "coverage": options.coverage,
                "confidence": confidence,
                "at_least": [{"age": age, "probability": p} for age, p in zip(options.at_least, older, strict=True)],
            },
            "gender": {"label": "male" if man > 0.5 else "female", "confidence": round(max(man, 1 - man), 4)},
            "flags": raised,
        })
        for detection, raised, (years, low, high), (man, confidence, *older) in zip(
            detections, flags, spans, chances.round(4).tolist(), strict=True
        )
    ]  # fmt: skip


def _box_inside(box: Floats, photo: Photo) -> dict[str, Any]:
    x, y, width, height = box.tolist()
    left, top = min(max(round(x), 0), photo.width - 1), min(max(round(y), 0), photo.height - 1)
    right, bottom = min(round(x + width), photo.width), min(round(y + height), photo.height)
    return {"x": left, "y": top, "width": max(1, right - left), "height": max(1, bottom - top)}
