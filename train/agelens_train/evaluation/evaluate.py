"""Runs a bundle over labelled photos, from the files through the served pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from agelens.answer import answered_faces
from agelens.bundle.folder import Bundle
from agelens.bundle.names import located
from agelens.errors import AgelensError
from agelens.pipeline import Estimator
from agelens.results import Face, Options
from agelens_train.cache import for_each_photo
from agelens_train.datasets.labels import ADULT
from agelens_train.datasets.records import Skipped
from agelens_train.datasets.scenes import Scene
from agelens_train.evaluation.decisions import age_check, minor_search, pass_marks
from agelens_train.evaluation.detection import detection_figures
from agelens_train.evaluation.metrics import figures, rounded, units

_ANSWER = ["years", "from", "to", "confidence", "adult", "margin", "male"]
POOLED = "all with exact ages"


@dataclass(frozen=True)
class Evaluation:
    model: str
    answers: pd.DataFrame  # the labels, and what was said of each photo's largest face
    figures: dict[str, Any]  # by source
    unreadable: list[Skipped]


@lru_cache(maxsize=1)
def _estimator(folder: str, identity: str) -> Estimator:
    return Estimator(folder)


def _faces(model: tuple[str, str], path: Path) -> list[Face] | str:
    try:
        return _estimator(*model).predict(path).faces
    except (AgelensError, OSError) as error:
        return str(error)


def _largest(model: tuple[str, str], path: Path) -> tuple[Any, ...] | str:
    """The steps of `Estimator.run`, taken singly for the margin, which decides `passed` at every false_pass."""
    estimator, options = _estimator(*model), Options(at_least=[ADULT])
    try:
        found = estimator.detect(estimator.open(path), options)
        if not found.faces:
            return ()
        assessed = estimator.assess(found.photo, found.faces[:1])
    except (AgelensError, OSError) as error:
        return str(error)
    (face,) = answered_faces(found.photo, found.faces[:1], assessed, options)
    age, gender, margin = face.age, face.gender, assessed.ages.margins(np.array([ADULT])).item()
    male = gender.confidence if gender.label == "male" else 1 - gender.confidence
    return age.years, age.low, age.high, age.confidence, age.at_least[0].probability, margin, male, face.box


def sets(answers: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each source, and where several have true ages, their exact ones pooled."""
    parts = {str(source): part for source, part in answers.groupby("source", sort=False)}
    true = answers[~answers["estimated"].astype(bool)]
    exact = true[true["low"] == true["high"]]
    return parts | ({POOLED: exact} if true["source"].nunique() > 1 and len(exact) else {})


def _decisions(answers: pd.DataFrame, marks: dict[float, float]) -> dict[str, Any]:
    if answers["estimated"].any():  # who only looks 17 may be 20
        return {}
    found = {"age_check": age_check(answers, marks), "minor_search": minor_search(answers)}
    return {name: rounded(each) for name, each in found.items() if each}


def evaluate(model: Path | None, rows: pd.DataFrame, scenes: dict[str, Sequence[Scene]]) -> Evaluation:
    bundle = Bundle.load(model)
    key, marks = (str(located(model).resolve()), bundle.id), pass_marks(bundle.calibration)
    said = for_each_photo(_largest, key, [(path,) for path in rows["path"]], None, "Predicting")
    unreadable = [Skipped(str(path), why) for path, why in zip(rows["path"], said, strict=True) if isinstance(why, str)]
    columns = [*_ANSWER, "box"]
    table = [each if isinstance(each, tuple) and each else (np.nan,) * len(columns) for each in said]
    answers = rows.assign(unit=units(rows)).reset_index(drop=True).join(pd.DataFrame(table, columns=columns))
    answers = answers.loc[np.array([not isinstance(each, str) for each in said], bool)]
    by_source = {name: figures(part) | _decisions(part, marks) for name, part in sets(answers).items()}

    for name, photos in scenes.items():
        found = for_each_photo(_faces, key, [(scene.path,) for scene in photos], None, "Detecting")
        pairs = list(zip(photos, found, strict=True))
        unreadable += [Skipped(str(scene.path), why) for scene, why in pairs if isinstance(why, str)]
        read = {index: _boxes(faces) for index, faces in enumerate(found) if not isinstance(faces, str)}
        if read:
            by_source[name] = rounded(detection_figures([photos[index] for index in read], list(read.values())))
    return Evaluation(key[1], answers, {name: each for name, each in by_source.items() if each}, unreadable)


def _boxes(faces: list[Face]) -> tuple[Any, Any]:
    boxes = [(face.box.x, face.box.y, face.box.width, face.box.height) for face in faces]
    return np.array(boxes, float).reshape(-1, 4), np.array([face.detection_confidence for face in faces])
