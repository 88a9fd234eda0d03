"""What changes from one frame to the very next: where a face went, and whether the scene was cut."""

import cv2
import numpy as np

from agelens.arrays import Floats, Pixels
from agelens.people.likeness import contours
from agelens.vision.geometry import centres

_FACE_SIDE = 24  # pixels at which a face is followed
_FOLLOWED = 0.75  # the correlation from which it was found again
_SCENE_SIDE, _GREY_LEVELS = 32, 16
_SAME_LAYOUT = 0.6  # correlation
_SAME_TONES = 0.75  # the share of two histograms that overlaps


def shift(before: Pixels, after: Pixels, box: Floats) -> Floats | None:
    """How far what was in `box` has moved, by up to half its size; None if it is gone."""
    side, middle = max(2, round(2 * box[2:].max())), centres(box).clip(0, before.shape[::-1]).tolist()
    if side > 4 * _FACE_SIDE:  # shrinking by a whole factor is several times quicker
        side = 2 * _FACE_SIDE * round(side / (2 * _FACE_SIDE))
    was, now = (contours(cv2.getRectSubPix(each, (side, side), middle), 2 * _FACE_SIDE) for each in (before, after))
    margin = _FACE_SIDE // 2
    scores = cv2.matchTemplate(now, was[margin:-margin, margin:-margin], cv2.TM_CCOEFF_NORMED)
    _, best, _, place = cv2.minMaxLoc(scores)
    return (np.array(place) - margin) * side / (2 * _FACE_SIDE) if best >= _FOLLOWED else None


def is_cut(before: Pixels, after: Pixels) -> bool:
    """Both the layout and the tones change. A flash keeps the layout, and a quick pan keeps the tones."""
    if before.shape != after.shape:
        return True
    was, now = (
        np.bincount(each[::8, ::8].ravel() // (256 // _GREY_LEVELS), None, _GREY_LEVELS) for each in (before, after)
    )
    if np.minimum(was, now).sum() >= _SAME_TONES * was.sum():
        return False
    small = [cv2.resize(each, (_SCENE_SIDE, _SCENE_SIDE), interpolation=cv2.INTER_AREA) for each in (before, after)]
    if any(each.std() < 1 for each in small):  # a blank frame has no layout
        return True
    return bool(np.corrcoef(small[0].ravel(), small[1].ravel())[0, 1] < _SAME_LAYOUT)
