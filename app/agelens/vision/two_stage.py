"""Finds faces in two stages: cheap proposals on a shrunken copy, each checked on a sharp crop."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from agelens.arrays import Floats, Pixels, logistic
from agelens.errors import OptionError
from agelens.limits import SMALLEST_MIN_FACE
from agelens.vision.detect import Detection, Detections
from agelens.vision.geometry import boxes_around, intersections, square_frame, to_photo
from agelens.vision.network import Network
from agelens.vision.photo import Photo
from agelens.vision.propose import propose
from agelens.vision.view import BoxView

_CHECK_BATCH = 8


def default_min_face(width: int, height: int) -> float:
    """40 px or 2% of the long side; less on thumbnails, and on strips longer than 4:1."""
    share = min(0.02 * max(width, height), 0.04 * math.sqrt(width * height))
    return max(share, min(40.0, max(16.0, min(width, height) / 2)))


@dataclass(frozen=True)
class TwoStageDetector:
    proposer: Network
    verifier: Network
    view: BoxView  # the verifier's
    working_face: float  # the size to which a face of `min_face` pixels is scaled for the proposer
    min_proposal: float  # logit
    evidence: Floats  # weights of the proposer's logit, the verifier's, and 1
    threshold: float  # the least confidence of a face
    plausible: float = 0.4  # a box this sure is worth a finer decoding
    likely: float = 0.75  # weaker boxes are believed only in a photo that has a face this sure
    convincing: float = 0.95  # without a face this sure, the photo is tried on its side and upside down
    narrowest: float = 2.5  # long side over short; on a flat, dark patch the verifier runs wild and draws a sliver
    same_place: float = 0.3  # intersection over union from which two proposals are one
    same_face: float = 0.55  # share of the smaller box inside the other from which two faces are one
    size_slack: float = 0.75  # a box is only an estimate, so faces down to this share of the default size are kept
    most_checked: int = 2000  # proposals
    most_glanced: int = 2

    def detect(self, photo: Photo, min_face: float | None = None) -> Detections:
        photo = self.load(photo, min_face)
        shrunken = self.shrink(photo, min_face)
        smallest = min_face or self.size_slack * default_min_face(photo.width, photo.height)

        def search(turns: int, glance: bool) -> list[Detection]:
            nonlocal photo
            found = self._confirmed(photo, *self.candidates(photo, shrunken, turns, glance), smallest)
            photo = found.photo
            return found.faces

        faces = search(0, glance=False)
        if _surest(faces) < self.convincing:
            glances = {turns: search(turns, glance=True) for turns in (0, 1, 3, 2)}
            turns = max(glances, key=lambda each: _surest(glances[each]))
            if turns and _surest(glances[turns]) >= self.convincing:
                faces = search(turns, glance=False) or glances[turns]
            faces = next((each for each in (faces, glances[0]) if _surest(each) >= self.likely), [])
        return Detections(photo, sorted(faces, key=lambda face: -face.box[2] * face.box[3]))

    def warm_up(self) -> None:
        photo = Photo.of(np.zeros((128, 128, 3), np.uint8))
        self.detect(photo)
        self.check(photo, square_frame((64, 64), 128)[None])

    def _scale(self, photo: Photo, min_face: float | None) -> float:
        floor = math.ceil(max(SMALLEST_MIN_FACE, math.sqrt(photo.width * photo.height) / 200))
        if min_face is not None and min_face < floor:
            raise OptionError(f"min_face must be at least {floor} for a photo of this size.")
        return self.working_face / (min_face or default_min_face(photo.width, photo.height))

    def load(self, photo: Photo, min_face: float | None = None) -> Photo:
        return photo.at(self._scale(photo, min_face))

    def shrink(self, photo: Photo, min_face: float | None) -> Pixels:
        scale = self._scale(photo, min_face)
        size = (max(1, round(photo.width * scale)), max(1, round(photo.height * scale)))
        return cv2.resize(photo.pixels(scale), size)

    def candidates(self, photo: Photo, shrunken: Pixels, turns: int = 0, glance: bool = False) -> tuple[Floats, Floats]:
        """Frames to check, and their logits, seen after `turns` anticlockwise quarter turns.

        A glance takes only the best few, however weak.
        """
        turned = np.rot90(shrunken, turns)
        floor, most = (self.min_proposal - 1, self.most_glanced) if glance else (self.min_proposal, self.most_checked)
        marks = propose(self.proposer, turned, floor, most, self.same_place)
        angle = turns * math.pi / 2
        middles = to_photo(square_frame((0.5, 0.5), 1, angle), marks[:, :2] / turned.shape[1::-1])
        middles *= (photo.width, photo.height)
        sides = marks[:, 2] * self.view.context * max(photo.width, photo.height) / max(turned.shape[:2])
        frames = [square_frame(middle, side, angle) for middle, side in zip(middles, sides, strict=True)]
        return np.array(frames).reshape(-1, 2, 3), marks[:, 3]

    def check(self, photo: Photo, frames: Floats) -> tuple[Floats, Floats, Floats]:
        """The verifier's logits, boxes and landmarks for one or more frames."""
        batches = (frames[start : start + _CHECK_BATCH] for start in range(0, len(frames), _CHECK_BATCH))
        output = np.concatenate([self.verifier(self.view.shown(photo, batch)) for batch in batches])
        points = to_photo(frames, output[:, 3:].reshape(-1, 6, 2) + 0.5)
        sizes = (np.abs(frames[:, :, :2]) @ np.exp(output[:, 1:3, None]))[..., 0] / self.view.context
        return output[:, 0], boxes_around(points[:, 0], sizes), points[:, 1:]

    def _confirmed(self, photo: Photo, frames: Floats, proposed: Floats, smallest: float) -> Detections:
        if not len(frames):
            return Detections(photo, [])
        checked, boxes, landmarks = self.check(photo, frames)
        logits = self.evidence[0] * proposed + self.evidence[1] * checked + self.evidence[2]
        sizes = boxes[:, 2:].max(axis=1)
        confidence = logistic(logits) * (sizes < self.narrowest * boxes[:, 2:].min(axis=1))
        plausible = (confidence >= self.plausible) & (sizes >= smallest)
        if plausible.any() and (finer := photo.at(self.view.detail / sizes[plausible].min())) is not photo:
            return self._confirmed(finer, frames[plausible], proposed[plausible], smallest)
        faces = [
            Detection(boxes[index], float(confidence[index]), landmarks[index])
            for index in self.distinct(boxes, logits, confidence >= self.threshold)
            if sizes[index] >= smallest
        ]
        return Detections(photo, faces)

    def distinct(self, boxes: Floats, scores: Floats, eligible: Floats) -> list[int]:
        """Indices of the best eligible box on each face."""
        order = [index for index in np.argsort(-scores).tolist() if eligible[index]]
        if len(order) < 2:
            return order
        areas = boxes[:, 2] * boxes[:, 3]
        same = intersections(boxes, boxes) > self.same_face * np.minimum.outer(areas, areas)
        kept: list[int] = []
        for index in order:
            if not same[index, kept].any():
                kept.append(index)
        return kept


def _surest(faces: list[Detection]) -> float:
    return max((face.confidence for face in faces), default=0.0)
