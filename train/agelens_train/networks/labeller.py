"""Model-labelled boxes and landmarks for the detector's training photos, from a YuNet file."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from agelens.arrays import Floats, Pixels
from agelens.vision.decode import decode
from agelens.vision.geometry import (
    MIRRORED_LANDMARKS,
    boxes_around,
    centres,
    mirrored,
    overlaps,
    square_frame,
    to_photo,
)
from agelens.vision.photo import Photo
from agelens_train.datasets.scenes import Scene

_SIDE = 128
_SMALLEST_WITH_LANDMARKS = 32
_SEARCHED_SIDE = 480  # of a photo that has no boxes
_DOUBTFUL, _FOUND, _SURE = 0.3, 0.6, 0.8  # YuNet's scores


@dataclass(frozen=True)
class Labelled(Scene):
    landmarks: Floats  # (faces, 5, 2), NaN where the labeller is unsure


class Labeller:
    def __init__(self, yunet: Path) -> None:
        self._yunet = cv2.FaceDetectorYN.create(str(yunet), "", (_SIDE, _SIDE), _DOUBTFUL)

    def scene(self, scene: Scene) -> Labelled:
        return self._with_landmarks(decode(scene.path).at(1), scene)

    def unlabelled(self, path: Path) -> Labelled:
        """A doubtful box is invalid: it is taught neither as a face nor as none."""
        photo = decode(path).at(1)
        boxes, scores = self._boxes(photo)
        return self._with_landmarks(photo, Scene(path, boxes, scores >= _SURE))

    def faceless(self, path: Path) -> Labelled:
        """What is surely a face, in a photo that should have none, is left out of the training."""
        boxes, scores = self._boxes(decode(path))
        boxes = boxes[scores >= _SURE]
        return Labelled(path, boxes, np.zeros(len(boxes), bool), np.full((len(boxes), 5, 2), np.nan))

    def _boxes(self, photo: Photo) -> tuple[Floats, Floats]:
        scale = min(2, _SEARCHED_SIDE / max(photo.width, photo.height))
        size = max(1, round(photo.width * scale)), max(1, round(photo.height * scale))
        faces = self._detect(cv2.resize(photo.pixels(scale), size), _DOUBTFUL)
        return faces[:, :4] / scale, faces[:, -1]

    def _detect(self, pixels: Pixels, least: float) -> Floats:
        """Rows of box, landmarks and score."""
        self._yunet.setInputSize(pixels.shape[1::-1])
        faces = self._yunet.detect(pixels[..., ::-1].copy())[1]
        return np.zeros((0, 15)) if faces is None else faces[faces[:, -1] >= least]

    def _with_landmarks(self, photo: Photo, scene: Scene) -> Labelled:
        landmarks = np.full((len(scene.boxes), 5, 2), np.nan)
        for index in np.flatnonzero(scene.valid & (scene.boxes[:, 3] >= _SMALLEST_WITH_LANDMARKS)):
            box = scene.boxes[index]
            found = self._face_at(photo, box, 1.8)
            if found and overlaps(found[0][None], box[None]).item() > 0.5:
                landmarks[index] = found[1]
        return Labelled(scene.path, scene.boxes, scene.valid, landmarks)

    def portrait(self, path: Path) -> Labelled | None:
        photo = decode(path).at(1)
        found = self._face_at(photo, np.array([0, 0, photo.width, photo.height]), 1.3)
        return found and Labelled(path, found[0][None], np.array([True]), found[1][None])

    def _face_at(self, photo: Photo, box: Floats, context: float) -> tuple[Floats, Floats] | None:
        """The mean of a plain and a mirrored crop, which cancels the labeller's lean to one side."""
        frame = square_frame(centres(box), context * box[2:].max())
        boxes, landmarks = [], []
        for view, order in ((frame, [0, 1, 2, 3, 4]), (mirrored(frame), MIRRORED_LANDMARKS)):
            faces = self._detect(photo.crop(view, _SIDE), _FOUND)
            if not len(faces):
                return None
            candidates = boxes_around(
                to_photo(view, centres(faces[:, :4]) / _SIDE), faces[:, 2:4] * frame[0, 0] / _SIDE
            )
            best = overlaps(candidates, box[None]).argmax()
            boxes.append(candidates[best])
            landmarks.append(to_photo(view, faces[best, 4:14].reshape(5, 2) / _SIDE)[order])
        if np.linalg.norm(landmarks[0] - landmarks[1], axis=1).mean() > 0.07 * boxes[0][3]:
            return None
        return np.mean(boxes, axis=0), np.mean(landmarks, axis=0)
