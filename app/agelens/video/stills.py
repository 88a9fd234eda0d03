"""The few frames of a track that are worth describing: the best of each stretch, however long the track grows."""

from dataclasses import dataclass

import numpy as np

from agelens.vision.detect import Detection
from agelens.vision.geometry import centres
from agelens.vision.photo import Photo, halved

MOST_STILLS = 8
_SHORTEST_STRETCH = 0.5  # seconds
_CONTEXT = 3  # a still's side over its face's; wider than any network's view
_AMPLE_FACE = 256  # pixels


@dataclass(frozen=True)
class Still:
    weakness: tuple[float, ...]
    photo: Photo
    face: Detection


class Stills:
    def __init__(self) -> None:
        self._stretch = _SHORTEST_STRETCH
        self.best: dict[int, Still] = {}  # by stretch

    def offer(self, elapsed: float, weakness: tuple[float, ...], frame: Photo, face: Detection) -> None:
        while (stretch := int(elapsed / self._stretch)) >= MOST_STILLS:
            self._stretch *= 2
            worst_first = sorted(self.best.items(), key=lambda pair: pair[1].weakness, reverse=True)
            self.best = {number // 2: still for number, still in worst_first}
        if stretch not in self.best or weakness < self.best[stretch].weakness:
            self.best[stretch] = Still(weakness, *_cut_out(frame, face))


def _cut_out(frame: Photo, face: Detection) -> tuple[Photo, Detection]:
    """A copy of the face's surroundings, so that the frame can be freed."""
    middle, size = centres(face.box), face.box[2:].max()
    corner = (middle - _CONTEXT * size / 2).clip(0, (frame.width - 1, frame.height - 1)).astype(int)
    right, bottom = np.maximum(middle + _CONTEXT * size / 2, corner + 1).astype(int)
    pixels, scale = frame.pixels()[corner[1] : bottom, corner[0] : right].copy(), 1.0
    while size * scale >= 2 * _AMPLE_FACE:
        pixels, scale = halved(pixels), scale / 2
    box = (face.box - (*corner, 0, 0)) * scale
    return Photo.of(pixels), Detection(box, face.confidence, (face.landmarks - corner) * scale)
