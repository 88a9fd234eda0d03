"""Decides where else the detector looks in one photo: brightened, turned, or more finely."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import cv2
import numpy as np

from agelens.arrays import Floats, Pixels, logistic
from agelens.vision.detect import Detection, Detections
from agelens.vision.geometry import MIRRORED_LANDMARKS, centres, mirrored, square_frame
from agelens.vision.photo import Photo

if TYPE_CHECKING:
    from agelens.vision.two_stage import TwoStageDetector

_MOST_ENLARGED = 1.5  # the proposer misses little on pixels enlarged this much, and a decoding takes far longer
_BURNT_OUT = 300  # a brightened level, beyond white


@dataclass(frozen=True)
class _Look:
    """One way of showing the photo to the networks."""

    detector: TwoStageDetector
    shrunken: Pixels
    turns: int = 0
    gain: float = 1.0

    @property
    def lit(self) -> Pixels:
        return self.shrunken if self.gain == 1 else cv2.convertScaleAbs(self.shrunken, alpha=self.gain)

    @cached_property
    def marks(self) -> Floats:
        """Down to the weakest that a glance takes."""
        detector = self.detector
        slack = detector.turned_glance_slack if self.turns else detector.glance_slack
        return detector.marks(self.lit, self.turns, detector.min_proposal - slack)

    @property
    def strong(self) -> Floats:
        strong: Floats = self.marks[self.marks[:, 3] > self.detector.min_proposal]
        return strong

    @property
    def best(self) -> Floats:
        return self.marks[: self.detector.most_glanced]


class Search:
    """A clear portrait takes one look. Each further look needs a sign that it may find something."""

    def __init__(self, detector: TwoStageDetector, photo: Photo, min_face: float | None) -> None:
        self.detector, self.min_face = detector, min_face
        self.photo = self.first = detector.load(photo, min_face)
        self.scale = detector.scale(photo, min_face)
        self.finer_scale = None if min_face else detector.finer_scale(photo)
        self.smallest = min_face or detector.smallest_by_default(photo)
        self.too_small: list[Detection] = []

    def run(self) -> Detections:
        detector = self.detector
        look = _Look(detector, detector.shrink(self.photo, self.min_face))
        faces = self._confirmed(look, look.strong)
        if (gain := self._gain(look.shrunken)) > 1:
            brightened = replace(look, gain=gain)
            lit = self._confirmed(brightened, brightened.strong)
            look = brightened if len(lit) >= len(faces) else look
            faces = self._merged(faces, lit)
        if _surest(faces) < detector.convincing:
            look, faces = self._any_way_up(look, faces)
        if finer := self._finer(look, faces):
            faces = self._merged(faces, self._further(finer, faces, detector.likely))
        for sideways in self._sideways(look, faces):
            faces = self._merged(faces, self._further(sideways, faces, detector.convincing))
        faces = self._without_prints(faces)
        too_small = len(self._merged(faces, self.too_small, ahead=0)) - len(faces)
        return Detections(self._ample(faces), sorted(faces, key=lambda face: -face.box[2] * face.box[3]), too_small)

    def _without_prints(self, faces: list[Detection]) -> list[Detection]:
        """A weak box on the chest of the largest clear face, and far larger than it, is a print on a shirt."""
        detector = self.detector
        wearer = max((face for face in faces if face.confidence >= detector.clear), key=_size, default=None)
        if not wearer or not detector.print_from:
            return faces
        size, large = _size(wearer), detector.print_from * _size(wearer)

        def on_chest(face: Detection) -> bool:
            right, down = centres(face.box) - centres(wearer.box)
            return bool(abs(right) < size < down)

        return [face for face in faces if _size(face) < large or not on_chest(face)]

    def _ample(self, faces: list[Detection]) -> Photo:
        """One decoding that serves them all, where each face in turn would ask for a finer one."""
        return self.photo.at(self.detector.ample_detail / min(map(_size, faces))) if faces else self.photo

    def _gain(self, shrunken: Pixels) -> float:
        levels = shrunken[::4].take(np.arange(0, shrunken.shape[1], 4), axis=1)  # far quicker than a second step
        if np.count_nonzero(levels >= self.detector.dark_below) > levels.size // 10:
            return 1.0
        return self.detector.brightened_to / max(float(np.quantile(levels, 0.9)), self.detector.darkest)

    def _any_way_up(self, upright: _Look, faces: list[Detection]) -> tuple[_Look, list[Detection]]:
        detector = self.detector
        looks = [upright, *(replace(upright, turns=turns) for turns in (1, 3, 2))]
        # An upright glance at strong marks alone would only repeat the first look.
        repeats = len(upright.strong) == len(upright.best)
        glances = [faces if repeats and look is upright else self._confirmed(look, look.best) for look in looks]
        look, glance = max(zip(looks, glances, strict=True), key=lambda pair: _surest(pair[1]))
        if look.turns and _surest(glance) >= detector.convincing:
            return look, self._confirmed(look, look.strong) or glance
        believed = (each for each in (faces, glances[0]) if _surest(each) >= detector.likely or self._close_up(each))
        return upright, next(believed, [])

    def _close_up(self, faces: list[Detection]) -> bool:
        return any(self._fills(face.box) for face in faces)

    def _fills(self, box: Floats) -> bool:
        share = self.detector.close_up_from
        return share is not None and box[2] * box[3] >= share * self.photo.width * self.photo.height

    def _finer(self, look: _Look, faces: list[Detection]) -> _Look | None:
        """Where there are faces near the first look's limit, or no face but proposals of that size."""
        detector, scale = self.detector, self.finer_scale
        if not scale:
            return None
        if seen := faces + self.too_small:
            wanted = self._near_limit(min(map(_size, seen)))
        else:
            wanted = any(look.strong[:, 2] < detector.faint_below * detector.working_face)
        if not wanted:
            return None
        detail = scale if self.first.holds(scale) else scale / _MOST_ENLARGED
        if not self.first.holds(detail):
            self._decode_for(detector.finer_face / scale)
        return replace(look, shrunken=detector.scaled(self.photo, scale, detail))

    def _near_limit(self, size: float) -> bool:
        return size * self.scale < self.detector.near_limit * self.detector.working_face

    def _decode_for(self, size: float) -> None:
        """There is only one more decoding, so it must also serve the faces that a finer look may yet find."""
        detector = self.detector
        if self.finer_scale and self._near_limit(size):
            size = min(size, detector.finer_face / self.finer_scale)
        self.photo = self.photo.at(max(detector.view.detail, detector.ample_detail) / size)

    def _sideways(self, look: _Look, faces: list[Detection]) -> list[_Look]:
        """For someone who lies or leans beside the others, and so has a face of about their size."""
        detector, long_side = self.detector, max(self.photo.width, self.photo.height)
        if not faces or (largest := max(map(_size, faces))) >= detector.room_beside * long_side:
            return []
        shrunken = detector.scaled(self.photo, min(self.scale, detector.sideways_face / largest))
        return [replace(look, shrunken=shrunken, turns=(look.turns + turns) % 4) for turns in (1, 3)]

    def _further(self, look: _Look, known: list[Detection], least: float) -> list[Detection]:
        """These looks are scaled for the faces that they seek, so they leave out the pyramid."""
        detector = self.detector
        marks = detector.marks(look.lit, look.turns, detector.min_further_proposal, pyramid=False)
        return [face for face in self._confirmed(look, marks, known) if face.confidence >= least]

    def _confirmed(self, look: _Look, marks: Floats, known: list[Detection] | None = None) -> list[Detection]:
        """The faces at these marks, but for those that are `known`. The ones that are too small are set aside."""
        frames, proposed = self.detector.frames(self.photo, look.shrunken, look.turns, marks), marks[:, 3]
        if known and len(frames):
            middles = frames[:, :, :2].sum(axis=2) / 2 + frames[:, :, 2]
            boxes = np.array([face.box for face in known])
            new = (np.abs(middles[:, None] - centres(boxes)) > boxes[:, 2:] / 2).any(axis=2).all(axis=1)
            frames, proposed = frames[new], proposed[new]
        if look.gain > 1 and len(frames):  # brightening burns out a lamp or a star, and the blot may pass for a face
            dim = [np.median(self.photo.crop(frame, 8, fill=0)[2:6, 2:6]) * look.gain < _BURNT_OUT for frame in frames]
            frames, proposed = frames[dim], proposed[dim]
        return self._verified(frames, proposed, look.gain) if len(frames) else []

    def _verified(self, frames: Floats, proposed: Floats, gain: float) -> list[Detection]:
        detector = self.detector
        checked, boxes, landmarks = detector.check(self.photo, frames, gain)
        logits, sizes = detector.logits(proposed, checked), boxes[:, 2:].max(axis=1)
        confidence = logistic(logits)
        if detector.narrowest:
            confidence *= sizes < detector.narrowest * boxes[:, 2:].min(axis=1)
        small = self._set_aside(boxes, confidence, landmarks)
        plausible = (confidence >= detector.plausible) & ~small
        if plausible.any() and not self.photo.holds(detector.view.detail / (least := sizes[plausible].min())):
            self._decode_for(least)
            return self._verified(frames[plausible], proposed[plausible], gain)
        eligible = confidence >= min(detector.doubtful, detector.threshold)
        kept = [each for each in detector.distinct(boxes, logits, eligible) if not small[each]]
        if doubted := [each for each in kept if confidence[each] < detector.settled]:
            again = np.array([self._refitted(boxes[each], landmarks[each]) for each in doubted])
            rechecked, boxes[doubted], flipped = detector.check(self.photo, again, gain)
            landmarks[doubted] = flipped[:, MIRRORED_LANDMARKS]
            confidence[doubted] = logistic(detector.logits(proposed[doubted], (checked[doubted] + rechecked) / 2))
            still = np.isin(np.arange(len(boxes)), kept) & ~self._set_aside(boxes, confidence, landmarks)
            kept = detector.distinct(boxes, confidence, still)
        return [
            Detection(boxes[each], float(confidence[each]), landmarks[each])
            for each in kept
            if confidence[each] >= (detector.close_up_threshold if self._fills(boxes[each]) else detector.threshold)
        ]

    def _set_aside(self, boxes: Floats, confidence: Floats, landmarks: Floats) -> Floats:
        """Which boxes are too small. The likely faces among them are counted."""
        small: Floats = boxes[:, 2:].max(axis=1) < self.smallest
        for index in np.flatnonzero(small & (confidence >= self.detector.likely)):
            self.too_small.append(Detection(boxes[index], float(confidence[index]), landmarks[index]))
        return small

    def _refitted(self, box: Floats, landmarks: Floats) -> Floats:
        """Centred and upright by the verifier's own answer, and mirrored, so that it errs differently."""
        right, down = landmarks[3:].mean(axis=0) - landmarks[:2].mean(axis=0)
        side = self.detector.view.context * box[2:].max()
        return mirrored(square_frame(centres(box), side, math.atan2(-right, down)))

    def _merged(self, first: list[Detection], second: list[Detection], ahead: float | None = None) -> list[Detection]:
        """One box a face. A box of `first` gives way to a surer one only if it is less sure than `ahead`."""
        if not second:
            return first
        faces, ahead = first + second, self.detector.convincing if ahead is None else ahead
        scores = np.array([face.confidence for face in faces])
        scores[: len(first)] += scores[: len(first)] >= ahead
        boxes = np.array([face.box for face in faces])
        return [faces[index] for index in self.detector.distinct(boxes, scores, scores > 0)]


def _size(face: Detection) -> float:
    return float(max(face.box[2], face.box[3]))


def _surest(faces: list[Detection]) -> float:
    return max((face.confidence for face in faces), default=0.0)
