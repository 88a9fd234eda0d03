"""Puts the stages' arrays into the shape that users see."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from agelens.arrays import Floats, Records
from agelens.predictors.calibration import AgeDistribution
from agelens.results import Face, Landmarks, Options
from agelens.vision.detect import Detection
from agelens.vision.photo import Photo
from agelens.vision.view import AlignedFace

CONFIDENT_WITHIN = 5.0  # years


class Assessment(NamedTuple):
    """What the stages say of some faces, one row a face."""

    ages: AgeDistribution
    male: Floats
    flags: list[list[str]]
    quality: Records
    aligned: list[AlignedFace]  # as their quality was measured


def answered_faces(photo: Photo, detections: Sequence[Detection], faces: Assessment, options: Options) -> list[Face]:
    estimates = ages_and_genders(faces.ages, faces.male, options)
    return [
        Face.model_validate({
            "box": _box_inside(detection.box, photo),
            "detection_confidence": round(detection.confidence, 4),
            "landmarks": {
                name: {"x": x, "y": y}
                for name, (x, y) in zip(Landmarks.model_fields, detection.landmarks.round(1).tolist(), strict=True)
            },
            "flags": raised,
            **estimate,
        })
        for detection, raised, estimate in zip(detections, faces.flags, estimates, strict=True)
    ]  # fmt: skip


def ages_and_genders(
    ages: AgeDistribution, male: Floats, options: Options, judged: AgeDistribution | None = None
) -> list[dict[str, Any]]:
    """The fields `age` and `gender` of each answer. `passed` goes by `judged`, if that is given."""
    asked = np.array(options.at_least)
    spans = np.hstack([ages.years, ages.interval(options.coverage)]).round(1).tolist()
    chances = np.column_stack([male, ages.within(CONFIDENT_WITHIN), ages.at_least(asked)]).round(4).tolist()
    verdicts = [[None] * len(asked)] * len(male)
    if options.false_pass:
        margins = (judged or ages).margins(asked)
        verdicts = (margins > ages.shape.pass_marks(options.at_least, options.false_pass)).tolist()
    return [
        {
            "age": {
                "years": years,
                "low": low,
                "high": high,
                "coverage": options.coverage,
                "confidence": confidence,
                "at_least": [
                    {"age": age, "probability": probability, "passed": passes}
                    for age, probability, passes in zip(options.at_least, older, passed, strict=True)
                ],
            },
            "gender": {"label": "male" if man > 0.5 else "female", "confidence": round(max(man, 1 - man), 4)},
        }
        for (years, low, high), (man, confidence, *older), passed in zip(spans, chances, verdicts, strict=True)
    ]


def _box_inside(box: Floats, photo: Photo) -> dict[str, Any]:
    x, y, width, height = box.tolist()
    left, top = min(max(round(x), 0), photo.width - 1), min(max(round(y), 0), photo.height - 1)
    right, bottom = min(round(x + width), photo.width), min(round(y + height), photo.height)
    return {"x": left, "y": top, "width": max(1, right - left), "height": max(1, bottom - top)}
