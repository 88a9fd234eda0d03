"""Puts each face upright in the square of each view."""

from collections.abc import Sequence

from agelens.vision.detect import Detection
from agelens.vision.photo import Photo
from agelens.vision.view import AlignedFace, View


def normalize(photo: Photo, detections: Sequence[Detection], views: Sequence[View]) -> list[list[AlignedFace]]:
    """For each view, its crop of each face. Views that frame a face alike share their crops."""
    cut: dict[object, list[AlignedFace]] = {}
    for view in views:
        if view.framing not in cut:
            faces = cut[view.framing] = []
            for detection in detections:
                faces.append(view.cut(photo, detection.landmarks))
                photo = faces[-1].photo  # what one face had decoded more finely, the rest use too
    return [cut[view.framing] for view in views]
