"""Finds faces in two stages: cheap proposals on a shrunken copy, each checked on a sharp crop."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from agelens.arrays import Floats, Pixels
from agelens.errors import OptionError
from agelens.limits import SMALLEST_MIN_FACE
from agelens.vision.detect import Detections
from agelens.vision.geometry import boxes_around, intersections, square_frame, to_photo
from agelens.vision.network import Network
from agelens.vision.photo import Photo
from agelens.vision.propose import propose
from agelens.vision.search import Search
from agelens.vision.view import BoxView

_CHECK_BATCH = 8
_WORTH_ANOTHER_SCALE = 1.2
_ROTATIONS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


def default_min_face(width: int, height: int) -> float:
    """For the first look: 40 px or 2% of the long side; less on thumbnails, and on strips longer than 4:1."""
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
    ample_detail: float = 80  # pixels across a face that such a decoding gives: enough for the later stages too
    likely: float = 0.72  # weaker boxes are believed only in a photo that has a face this sure
    convincing: float = 0.95  # without a face this sure, the photo is tried on its side and upside down
    print_from: float | None = 1.5  # a weaker box under a clear face, and this many times as large, is a print
    clear: float = 0.98  # the confidence of such a face
    narrowest: float | None = None  # long side over short, for a verifier that draws slivers on flat, dark patches
    same_place: float = 0.3  # intersection over union from which two proposals are one
    same_face: float = 0.55  # share of the smaller box inside the other from which two faces are one
    size_slack: float = 0.75  # a box is only an estimate, so faces down to this share of the default size are kept
    most_checked: int = 2000  # proposals
    most_glanced: int = 2
    glance_slack: float = 1  # a glance takes marks this far under `min_proposal`
    turned_glance_slack: float = 0  # only a convincing face counts there, and a weak mark is seldom one

    # A box between these two confidences is checked and placed a second time, and the two logits are averaged.
    doubtful: float = 0.2
    settled: float = 0.95
    # Such a share of the photo is seldom filled by chance, so a masked or tightly cropped face is believed sooner.
    close_up_from: float | None = 0.12
    close_up_threshold: float = 0.45

    # Under 24 pixels an age means little, and a box can be a tenth too small. None: there is no finer look.
    smallest_face: float | None = 22
    finer_face: float = 16.5  # the size to which the finer look scales such a face
    near_limit: float = 1.5  # a face under this many working faces calls for the finer look
    faint_below: float = 1.25  # and in a photo with no face, so does a proposal under this many
    min_further_proposal: float = 0  # logit, in the finer and sideways looks
    most_pixels: int = 1_500_000  # that the proposer is shown in the finer look

    dark_below: int = 64  # a photo with nine tenths of its levels under this is also searched brightened
    brightened_to: float = 180  # what the level at nine tenths becomes
    darkest: float = 6  # the least that this level is taken for: under it there is only noise to brighten

    room_beside: float = 1 / 3  # if every face is under this share of the long side, sideways ones are sought too
    sideways_face: float = 26  # the size to which the largest face is scaled for that

    def detect(self, photo: Photo, min_face: float | None = None) -> Detections:
        return Search(self, photo, min_face).run()

    def warm_up(self) -> None:
        photo = Photo.of(np.zeros((128, 128, 3), np.uint8))
        self.detect(photo)
        self.check(photo, square_frame((64, 64), 128)[None])

    def scale(self, photo: Photo, min_face: float | None) -> float:
        floor = math.ceil(max(SMALLEST_MIN_FACE, math.sqrt(photo.width * photo.height) / 200))
        if min_face is not None and min_face < floor:
            raise OptionError(f"min_face must be at least {floor} for a photo of this size.")
        return self.working_face / (min_face or default_min_face(photo.width, photo.height))

    def finer_scale(self, photo: Photo) -> float | None:
        """That of the finer look, if it would show more than the first look does by default."""
        if not self.smallest_face:
            return None
        affordable = math.sqrt(self.most_pixels / (photo.width * photo.height))
        scale = min(self.finer_face / self.smallest_face, affordable)
        return scale if scale >= _WORTH_ANOTHER_SCALE * self.scale(photo, None) else None

    def load(self, photo: Photo, min_face: float | None = None) -> Photo:
        return photo.at(self.scale(photo, min_face))

    def smallest_by_default(self, photo: Photo) -> float:
        return min(self.size_slack * default_min_face(photo.width, photo.height), self.smallest_face or math.inf)

    def shrink(self, photo: Photo, min_face: float | None) -> Pixels:
        return self.scaled(photo, self.scale(photo, min_face))

    def scaled(self, photo: Photo, scale: float, detail: float | None = None) -> Pixels:
        """Given a `detail` under `scale`, it is enlarged from that share of the full resolution."""
        size = (max(1, round(photo.width * scale)), max(1, round(photo.height * scale)))
        return cv2.resize(photo.pixels(detail or scale), size)

    def candidates(self, photo: Photo, shrunken: Pixels, turns: int = 0) -> tuple[Floats, Floats]:
        """Frames to check, and their logits, seen after `turns` anticlockwise quarter turns."""
        marks = self.marks(shrunken, turns, self.min_proposal)
        return self.frames(photo, shrunken, turns, marks), marks[:, 3]

    def marks(self, shrunken: Pixels, turns: int, min_logit: float, pyramid: bool = True) -> Floats:
        turned = cv2.rotate(shrunken, _ROTATIONS[turns]) if turns else shrunken
        return propose(self.proposer, turned, min_logit, self.most_checked, self.same_place, pyramid)

    def frames(self, photo: Photo, shrunken: Pixels, turns: int, marks: Floats) -> Floats:
        """Where on the photo the verifier looks for each mark."""
        size, angle = shrunken.shape[:2] if turns % 2 else shrunken.shape[1::-1], turns * math.pi / 2
        middles = to_photo(square_frame((0.5, 0.5), 1, angle), marks[:, :2] / size)
        middles *= (photo.width, photo.height)
        sides = marks[:, 2] * self.view.context * max(photo.width, photo.height) / max(size)
        frames: Floats = sides[:, None, None] * square_frame((0, 0), 1, angle)
        frames[:, :, 2] += middles
        return frames

    def check(self, photo: Photo, frames: Floats, gain: float = 1.0) -> tuple[Floats, Floats, Floats]:
        """The verifier's logits, boxes and landmarks for one or more frames, brightened by `gain`."""
        batches = (frames[start : start + _CHECK_BATCH] for start in range(0, len(frames), _CHECK_BATCH))
        output = np.concatenate([self.verifier(self._shown(photo, batch, gain)) for batch in batches])
        points = to_photo(frames, output[:, 3:].reshape(-1, 6, 2) + 0.5)
        across, down = np.abs(frames[:, :, :1]).transpose(1, 0, 2)
        sizes = np.exp(output[:, 1:3]) * np.hypot(across, down) / self.view.context
        sizes = np.where(down > across, sizes[:, ::-1], sizes)  # a frame on its side
        return output[:, 0], boxes_around(points[:, 0], sizes), points[:, 1:]

    def _shown(self, photo: Photo, frames: Floats, gain: float) -> Pixels:
        if gain == 1:
            return self.view.shown(photo, frames)
        crops = replace(self.view, fill=round(self.view.fill / gain)).shown(photo, frames)
        return np.array([cv2.convertScaleAbs(crop, alpha=gain) for crop in crops])

    def logits(self, proposed: Floats, checked: Floats) -> Floats:
        weighed: Floats = self.evidence[0] * proposed + self.evidence[1] * checked + self.evidence[2]
        return weighed

    def distinct(self, boxes: Floats, scores: Floats, eligible: Floats) -> list[int]:
        """Indices of the best eligible box on each face."""
        order = np.argsort(-scores)
        order = order[eligible[order]]
        if len(order) < 2:
            return [*order.tolist()]
        areas = boxes[:, 2] * boxes[:, 3]
        same = intersections(boxes, boxes) > self.same_face * np.minimum.outer(areas, areas)
        kept: list[int] = []
        taken = np.zeros(len(boxes), bool)
        for index in order.tolist():
            if not taken[index]:
                kept.append(index)
                taken |= same[index]
        return kept
