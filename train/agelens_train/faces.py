"""Finds and describes the face of each labelled photo, with the code that serves."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from agelens.arrays import Floats, Records
from agelens.errors import AgelensError
from agelens.vision.decode import decode
from agelens.vision.descriptors import Descriptor, equalized_grey
from agelens.vision.detect import Detector
from agelens.vision.photo import Photo
from agelens.vision.quality import STANDARD_QUALITY, Quality
from agelens.vision.view import STANDARD_VIEW, AlignedFace, View
from agelens_train.augment import augmented_face
from agelens_train.cache import for_each_photo
from agelens_train.datasets.records import Skipped
from agelens_train.errors import DataError

_RIVAL_AREA = 0.6  # a second face this large makes it unclear whose age the label is


def locate_faces(rows: pd.DataFrame, detector: Detector, cache: Path | None) -> tuple[pd.DataFrame, list[Skipped]]:
    """The rows with one clear face, with its `landmarks` and a coarse `signature` of its appearance."""
    found = for_each_photo(_locate, detector, [(path,) for path in rows["path"]], cache, "Finding faces")
    skipped = [Skipped(str(path), why) for path, why in zip(rows["path"], found, strict=True) if isinstance(why, str)]
    if len(skipped) == len(rows):
        raise DataError(f"No photo has a usable face. The first, {skipped[0].where}: {skipped[0].reason}")
    landmarks, signatures = zip(*(face for face in found if not isinstance(face, str)), strict=True)
    usable = rows[[not isinstance(face, str) for face in found]].reset_index(drop=True)
    return usable.assign(landmarks=list(landmarks), signature=list(signatures)), skipped


def _locate(detector: Detector, path: Path) -> tuple[Floats, Floats] | str:
    try:
        found = detector.detect(decode(path))
        faces = found.faces
        if not faces:
            return "no face was found"
        if len(faces) > 1 and faces[1].box[2:].prod() > _RIVAL_AREA * faces[0].box[2:].prod():
            return "it shows several faces of like size"
        grey = equalized_grey(STANDARD_VIEW.cut(found.photo, faces[0].landmarks).crop)
    except (AgelensError, OSError) as error:
        return str(error)
    return faces[0].landmarks, cv2.resize(grey, (15, 15), interpolation=cv2.INTER_AREA).ravel().astype(np.float16)


@dataclass(frozen=True)
class Described:
    features: Floats
    chances: Floats | None
    quality: Records

    @classmethod
    def joined(cls, parts: Sequence["Described"]) -> "Described":
        chances = [part.chances for part in parts if part.chances is not None]
        return cls(
            np.concatenate([part.features for part in parts]),
            np.concatenate(chances) if chances else None,
            np.concatenate([part.quality for part in parts]),
        )


def describe_faces(
    rows: pd.DataFrame,
    descriptor: Descriptor,
    cache: Path | None,
    augmentation: float = 0.0,
    quality: Quality = STANDARD_QUALITY,
) -> Described:
    """With an `augmentation` strength, of an augmented copy of each face, the same in every run."""
    items = [(path, points, augmentation) for path, points in zip(rows["path"], rows["landmarks"], strict=True)]
    return Described.joined(for_each_photo(_describe, (descriptor, quality), items, cache, "Describing faces"))


def _describe(stages: tuple[Descriptor, Quality], path: Path, landmarks: Floats, augmentation: float) -> Described:
    descriptor, quality = stages

    def cut(view: View, photo: Photo) -> AlignedFace:
        if not augmentation:
            return view.cut(photo, landmarks)
        random = np.random.default_rng(zlib.crc32(bytes(Path(path.name))))  # one seed, so both views are changed alike
        return augmented_face(view, photo, landmarks, random, augmentation)

    face = cut(descriptor.view, decode(path))
    measured = face if quality.view.framing == descriptor.view.framing else cut(quality.view, face.photo)
    description = descriptor.describe([face])
    return Described(description.features.astype(np.float32), description.chances, quality.measure([measured]))
