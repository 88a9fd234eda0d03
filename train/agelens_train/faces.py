"""Finds and describes the face of each labelled photo, with the code that serves."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from agelens.arrays import Floats
from agelens.errors import AgelensError
from agelens.vision.decode import decode
from agelens.vision.descriptors import Descriptor, equalized_grey
from agelens.vision.detect import Detector
from agelens.vision.normalize import normalize, quality_cues
from agelens_train.augment import varied_face
from agelens_train.cache import for_each_photo
from agelens_train.datasets.records import Skipped
from agelens_train.errors import DataError

_RIVAL_AREA = 0.6  # a second face this large makes it unclear whose age the label is


def locate_faces(rows: pd.DataFrame, detector: Detector, cache: Path | None) -> tuple[pd.DataFrame, list[Skipped]]:
    """The rows with one clear face, with its `landmarks` and a coarse `signature` of its looks."""
    found = for_each_photo(_locate, detector, [(path,) for path in rows["path"]], cache, "Finding faces")
    skipped = [Skipped(str(path), why) for path, why in zip(rows["path"], found, strict=True) if isinstance(why, str)]
    if len(skipped) == len(rows):
        raise DataError(f"No photo has a usable face. The first, {skipped[0].where}: {skipped[0].reason}")
    landmarks, signatures = zip(*(face for face in found if not isinstance(face, str)), strict=True)
    usable = rows[[not isinstance(face, str) for face in found]].reset_index(drop=True)
    return usable.assign(landmarks=list(landmarks), signature=list(signatures)), skipped


def _locate(detector: Detector, path: Path) -> tuple[Floats, Floats] | str:
    try:
        photo = decode(path)
        faces = detector.detect(photo)
        if not faces:
            return "no face was found"
        if len(faces) > 1 and faces[1].box[2:].prod() > _RIVAL_AREA * faces[0].box[2:].prod():
            return "it shows several faces of like size"
        grey = equalized_grey(normalize(photo, faces[0].landmarks).crop)
    except (AgelensError, OSError) as error:
        return str(error)
    return faces[0].landmarks, cv2.resize(grey, (15, 15), interpolation=cv2.INTER_AREA).ravel().astype(np.float16)


@dataclass(frozen=True)
class Described:
    features: Floats
    quality: Floats


def describe_faces(rows: pd.DataFrame, descriptor: Descriptor, cache: Path | None, wear: float = 0.0) -> Described:
    """With `wear`, of a varied copy of each face, the same in every run."""
    items = [(path, points, wear) for path, points in zip(rows["path"], rows["landmarks"], strict=True)]
    features, quality = zip(*for_each_photo(_describe, descriptor, items, cache, "Describing faces"), strict=True)
    return Described(np.array(features), np.array(quality))


def _describe(descriptor: Descriptor, path: Path, landmarks: Floats, wear: float) -> tuple[Floats, Floats]:
    photo = decode(path)
    random = np.random.default_rng(zlib.crc32(bytes(Path(path.name))))
    face = varied_face(photo, landmarks, random, wear) if wear else normalize(photo, landmarks)
    return descriptor.describe([face])[0].astype(np.float32), quality_cues([face])[0]
