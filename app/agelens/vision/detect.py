"""Finds faces in two stages: cheap proposals on a shrunken copy, each checked on a sharp crop."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from agelens.arrays import Floats, Pixels
from agelens.errors import OptionError
from agelens.limits import SMALLEST_MIN_FACE
from agelens.predictors.heads import logistic
from agelens.vision.geometry import boxes_around, intersections, square_frame, to_photo
from agelens.vision.network import Network
from agelens.vision.photo import Photo
from agelens.vision.propose import propose

CHECK_SIDE = 56
CHECK_CONTEXT = 1.45  # side of the checked crop over the face's size
ENOUGH_DETAIL = 80  # pixels across a face; with fewer at hand, a large photo is decoded again, finer
_CHECK_BATCH = 8
_MOST_CHECKED = 2000
_GLANCE = 2
_SAME_FACE = 0.55  # share of the smaller box that lies inside the other
_NARROWEST = 2.5  # long side over short; on a flat, dark patch the verifier runs wild and draws a sliver
_PLAUSIBLE = 0.4
_CONVINCING = 0.95
_LIKELY = 0.75  # weaker boxes are believed only in a photo that has a face this sure


@dataclass(frozen=True)
class Detection:
    box: Floats  # x, y, width, height; may reach past the photo's edge
    confidence: float
    landmarks: Floats  # (5, 2): right eye, left eye, nose, right and left corner of the mouth


def default_min_face(width: int, height: int) -> float:
    """40 px or 2% of the long side; less on thumbnails, and on strips longer than 4:1."""
    share = min(0.02 * max(width, height), 0.04 * math.sqrt(width * height))
    return max(share, min(40.0, max(16.0, min(width, height) / 2)))


@dataclass(frozen=True)
class Detector:
    proposer: Network
    verifier: Network
    working_face: float  # the size to which a face of `min_face` pixels is scaled for the proposer
    min_proposal: float  # logit
    evidence: Floats  # weights of the proposer's logit, the verifier's, and 1
    threshold: float

    def detect(self, photo: Photo, min_face: float | None = None) -> list[Detection]:
        """Faces, largest first. A photo with no convincing face is tried on its side and upside down."""
        shrunken = self.shrink(photo, min_face)
        # A box is only an estimate, so the default keeps faces that measure a little under it.
        smallest = min_face or 0.75 * default_min_face(photo.width, photo.height)

        def look(turns: int, glance: bool) -> list[Detection]:
            return self._confirmed(photo, *self.candidates(photo, shrunken, turns, glance), smallest)

        faces = look(0, glance=False)
        if _surest(faces) < _CONVINCING:
            glances = {turns: look(turns, glance=True) for turns in (0, 1, 3, 2)}
            turns = max(glances, key=lambda each: _surest(glances[each]))
            if turns and _surest(glances[turns]) >= _CONVINCING:
                faces = look(turns, glance=False) or glances[turns]
            faces = next((each for each in (faces, glances[0]) if _surest(each) >= _LIKELY), [])
        return sorted(faces, key=lambda face: -face.box[2] * face.box[3])

    def _scale(self, photo: Photo, min_face: float | None) -> float:
        floor = math.ceil(max(SMALLEST_MIN_FACE, math.sqrt(photo.width * photo.height) / 200))
        if min_face is not None and min_face < floor:
            raise OptionError(f"min_face must be at least {floor} for a photo of this size.")
        return self.working_face / (min_face or default_min_face(photo.width, photo.height))

    def load(self, photo: Photo, min_face: float | None) -> Pixels:
        """Decode the photo as finely as the search needs."""
        return photo.pixels(self._scale(photo, min_face))

    def shrink(self, photo: Photo, min_face: float | None) -> Pixels:
        scale = self._scale(photo, min_face)
        size = (max(1, round(photo.width * scale)), max(1, round(photo.height * scale)))
        return cv2.resize(self.load(photo, min_face), size)

    def candidates(self, photo: Photo, shrunken: Pixels, turns: int = 0, glance: bool = False) -> tuple[Floats, Floats]:
        """Frames to check, and their logits, seen after `turns` anticlockwise quarter turns.

        A glance takes only the best few, however weak.
        """
        view = np.rot90(shrunken, turns)
        floor, most = (self.min_proposal - 1, _GLANCE) if glance else (self.min_proposal, _MOST_CHECKED)
        marks = propose(self.proposer, view, floor, most)
        angle = turns * math.pi / 2
        middles = to_photo(square_frame((0.5, 0.5), 1, angle), marks[:, :2] / view.shape[1::-1])
        middles *= (photo.width, photo.height)
        sides = marks[:, 2] * CHECK_CONTEXT * max(photo.width, photo.height) / max(view.shape[:2])
        frames = [square_frame(middle, side, angle) for middle, side in zip(middles, sides, strict=True)]
        return np.array(frames).reshape(-1, 2, 3), marks[:, 3]

    def check(self, photo: Photo, frames: Floats) -> tuple[Floats, Floats, Floats]:
        """The verifier's logits, boxes and landmarks for one or more frames."""
        batches = (frames[start : start + _CHECK_BATCH] for start in range(0, len(frames), _CHECK_BATCH))
        output = np.concatenate(
            [self.verifier(np.array([photo.crop(frame, CHECK_SIDE) for frame in batch])) for batch in batches]
        )
        points = to_photo(frames, output[:, 3:].reshape(-1, 6, 2) + 0.5)
        sizes = (np.abs(frames[:, :, :2]) @ np.exp(output[:, 1:3, None]))[..., 0] / CHECK_CONTEXT
        return output[:, 0], boxes_around(points[:, 0], sizes), points[:, 1:]

    def _confirmed(self, photo: Photo, frames: Floats, proposed: Floats, smallest: float) -> list[Detection]:
        if not len(frames):
            return []
        checked, boxes, landmarks = self.check(photo, frames)
        logits = self.evidence[0] * proposed + self.evidence[1] * checked + self.evidence[2]
        sizes = boxes[:, 2:].max(axis=1)
        confidence = logistic(logits) * (sizes < _NARROWEST * boxes[:, 2:].min(axis=1))
        plausible = (confidence >= _PLAUSIBLE) & (sizes >= smallest)
        if plausible.any() and photo.decode_to(ENOUGH_DETAIL / sizes[plausible].min()):
            return self._confirmed(photo, frames[plausible], proposed[plausible], smallest)
        return [
            Detection(boxes[index], float(confidence[index]), landmarks[index])
            for index in distinct(boxes, logits, confidence >= self.threshold)
            if sizes[index] >= smallest
        ]


def distinct(boxes: Floats, scores: Floats, eligible: Floats) -> list[int]:
    """Indices of the best eligible box on each face."""
    order = [index for index in np.argsort(-scores).tolist() if eligible[index]]
    if len(order) < 2:
        return order
    areas = boxes[:, 2] * boxes[:, 3]
    same = intersections(boxes, boxes) > _SAME_FACE * np.minimum.outer(areas, areas)
    kept: list[int] = []
    for index in order:
        if not same[index, kept].any():
            kept.append(index)
    return kept


def _surest(faces: list[Detection]) -> float:
    return max((face.confidence for face in faces), default=0.0)
