"""Runs a bundle over labelled photos, from the files through the served pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from agelens.bundle.folder import Bundle
from agelens.bundle.names import located
from agelens.errors import AgelensError
from agelens.pipeline import Estimator
from agelens.results import Face
from agelens_train.cache import for_each_photo
from agelens_train.datasets.labels import ADULT
from agelens_train.datasets.records import Skipped
from agelens_train.datasets.scenes import Scene
from agelens_train.evaluation.detection import detection_figures
from agelens_train.evaluation.metrics import figures, rounded

_ANSWER = ["years", "from", "to", "confidence", "adult", "male"]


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
        return _estimator(*model).predict(path, at_least=[ADULT]).faces
    except (AgelensError, OSError) as error:
        return str(error)


def _largest(model: tuple[str, str], path: Path) -> tuple[Any, ...] | str:
    faces = _faces(model, path)
    if isinstance(faces, str):
        return faces
    if not faces:
        return ()
    age, gender = faces[0].age, faces[0].gender
    male = gender.confidence if gender.label == "male" else 1 - gender.confidence
    return age.years, age.low, age.high, age.confidence, age.at_least[0].probability, male, faces[0].box


def evaluate(model: Path | None, rows: pd.DataFrame, scenes: dict[str, Sequence[Scene]]) -> Evaluation:
    key = (str(located(model).resolve()), Bundle.load(model).id)
    said = for_each_photo(_largest, key, [(path,) for path in rows["path"]], None, "Predicting")
    unreadable = [Skipped(str(path), why) for path, why in zip(rows["path"], said, strict=True) if isinstance(why, str)]
    columns = [*_ANSWER, "box"]
    table = [each if isinstance(each, tuple) and each else (np.nan,) * len(columns) for each in said]
    answers = rows.reset_index(drop=True).join(pd.DataFrame(table, columns=columns))
    answers = answers.loc[np.array([not isinstance(each, str) for each in said], bool)]
    by_source = {str(source): figures(part) for source, part in answers.groupby("source", sort=False)}
    if len(by_source) > 1:
        by_source["all with exact ages"] = figures(exact) if len(exact := answers.query("low == high")) else {}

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
