"""Finds and describes the face of each labelled photo, with the code that serves."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from agelens.arrays import Floats, Integers, Records
from agelens.errors import AgelensError
from agelens.vision.decode import decode
from agelens.vision.descriptors import Descriptor, equalized_grey
from agelens.vision.detect import Detector
from agelens.vision.geometry import mirrored
from agelens.vision.photo import Photo
from agelens.vision.quality import STANDARD_QUALITY, Quality
from agelens.vision.view import STANDARD_VIEW, AlignedFace, View
from agelens_train.augment import augmented_face
from agelens_train.cache import for_each_photo
from agelens_train.coverings import COVERINGS
from agelens_train.datasets.records import Skipped
from agelens_train.errors import DataError

_RIVAL_AREA = 0.6  # a second face this large makes it unclear whose age the label is
_AUGMENTATION = 0.7
_SMALLEST_UNLABELLED, _SURE_UNLABELLED = 56, 0.9  # pixels, and the detector's confidence
UNCOVERED = -1


class Copy(IntEnum):
    """The ways in which a face is described. Each is the same in every run."""

    clean = 0
    degraded = 1
    covered = 2
    mirrored = 3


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
        return _with_signature(found.photo, faces[0].landmarks)
    except (AgelensError, OSError) as error:
        return str(error)


def _with_signature(photo: Photo, landmarks: Floats) -> tuple[Floats, Floats]:
    grey = equalized_grey(STANDARD_VIEW.cut(photo, landmarks).crop)
    return landmarks, cv2.resize(grey, (15, 15), interpolation=cv2.INTER_AREA).ravel().astype(np.float16)


def unlabelled_faces(photos: Sequence[Path], detector: Detector, cache: Path | None) -> pd.DataFrame:
    """A row for every clear face in the photos, with its `path`, `landmarks` and `signature`."""
    found = for_each_photo(_clear_faces, detector, [(path,) for path in photos], cache, "Finding faces")
    rows = [(path, *face) for path, faces in zip(photos, found, strict=True) for face in faces]
    return pd.DataFrame(rows, columns=["path", "landmarks", "signature"])


def _clear_faces(detector: Detector, path: Path) -> list[tuple[Floats, Floats]]:
    try:
        found = detector.detect(decode(path))
    except AgelensError, OSError:
        return []
    return [
        _with_signature(found.photo, face.landmarks)
        for face in found.faces
        if face.box[2:].max() >= _SMALLEST_UNLABELLED and face.confidence >= _SURE_UNLABELLED
    ]


@dataclass(frozen=True)
class Described:
    features: Floats
    chances: Floats | None
    quality: Records
    covering: Integers  # the place in COVERINGS of what was drawn on each face, or UNCOVERED

    @classmethod
    def joined(cls, parts: Sequence[Described]) -> Described:
        chances = [part.chances for part in parts if part.chances is not None]
        return cls(
            np.concatenate([part.features for part in parts]),
            np.concatenate(chances) if chances else None,
            np.concatenate([part.quality for part in parts]),
            np.concatenate([part.covering for part in parts]),
        )


def describe_faces(
    rows: pd.DataFrame,
    descriptor: Descriptor,
    cache: Path | None,
    copy: Copy = Copy.clean,
    quality: Quality = STANDARD_QUALITY,
) -> Described:
    items = [(path, points, copy.value) for path, points in zip(rows["path"], rows["landmarks"], strict=True)]
    return Described.joined(for_each_photo(_describe, (descriptor, quality), items, cache, "Describing faces"))


def _describe(stages: tuple[Descriptor, Quality], path: Path, landmarks: Floats, copy: int) -> Described:
    descriptor, quality = stages
    name = zlib.crc32(bytes(Path(path.name)))
    covering = name % len(COVERINGS) if copy == Copy.covered else UNCOVERED

    def cut(view: View, photo: Photo) -> AlignedFace:
        if copy == Copy.clean:
            return view.cut(photo, landmarks)
        if copy == Copy.mirrored:
            return view.cut_at(photo, mirrored(view.frame(landmarks)))
        random = np.random.default_rng((name, copy))  # one seed, so both views are changed alike
        drawing = None if covering == UNCOVERED else COVERINGS[covering]
        return augmented_face(view, photo, landmarks, random, _AUGMENTATION, drawing)

    face = cut(descriptor.view, decode(path))
    measured = face if quality.view.framing == descriptor.view.framing else cut(quality.view, face.photo)
    description = descriptor.describe([face])
    features = description.features.astype(np.float32)
    return Described(features, description.chances, quality.measure([measured]), np.array([covering]))
