"""Finds the hair, bare skin, beard and glasses of one head."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from agelens.aging.matte import ramp
from agelens.arrays import Floats, logistic
from agelens.vision.geometry import to_frame, to_photo
from agelens.vision.network import Network
from agelens.vision.photo import Photo
from agelens.vision.view import View

HAIR, SKIN, BEARD, GLASSES = PARTS = range(4)
_SKULL = 1.5  # its radius, in distances between the eyes
_WIDEST_GAP = np.ones((5, 5), np.uint8)  # such as a hair band; in cells of the segmenter's grid


@dataclass(frozen=True)
class Parts:
    frame: Floats  # where the grid lies in the photo
    chances: Floats  # (side, side, parts)

    @property
    def glasses(self) -> float:
        """The chance that the face wears them."""
        return float(ramp(cv2.blur(self.chances[..., GLASSES], (9, 3)), 0.2, 0.5).max())

    def on(self, part: int, corner: Floats, stretch: Floats, size: tuple[int, int]) -> Floats:
        """A part's chances on a grid of `size` that starts at `corner` of the photo, with `stretch` cells a pixel."""
        frame = (self.frame - np.outer(corner, (0, 0, 1))) * stretch[:, None]
        return placed(self.chances[..., part], frame, size)


def placed(image: Floats, frame: Floats, size: tuple[int, int], border: int = cv2.BORDER_CONSTANT) -> Floats:
    """A square image, drawn into `frame` on a grid of `size`."""
    matrix = frame / (len(image), len(image), 1)
    matrix[:, 2] += matrix[:, :2].sum(axis=1) / 2 - 0.5
    return cv2.warpAffine(image, matrix, size, borderMode=border)


@dataclass(frozen=True)
class Segmenter:
    network: Network
    view: View

    def parts(self, photo: Photo, landmarks: Floats, neighbours: Sequence[Floats] = ()) -> Parts:
        """Of the face at `landmarks` only. `neighbours` are the landmarks of the photo's other faces."""
        head = self.view.cut(photo, landmarks)
        chances = cv2.merge([*logistic(self.network(self.view.shown([head]))[0])])
        steps = (np.arange(len(chances)) + 0.5) / len(chances)
        cells = np.stack(np.meshgrid(steps, steps), axis=-1)
        reach = self._reach(landmarks, head.frame, cells)
        for other in neighbours:
            # In doubt, hair is the neighbour's.
            chances *= ramp(self._reach(other, head.frame, cells) - reach, 0.1, 0.6)[..., None]
        hair = cv2.dilate((chances[..., HAIR] > 0.4).astype(np.uint8), _WIDEST_GAP)
        pieces = cv2.connectedComponents(hair)[1]
        chances[..., HAIR] *= hair * np.isin(pieces, pieces[reach < _SKULL])
        return Parts(head.frame, chances)

    def _reach(self, landmarks: Floats, frame: Floats, cells: Floats) -> Floats:
        """How far each cell is from the line down the middle of a face, in distances between its eyes."""
        eyes, mouth = self.view.template[:2], self.view.template[3:].mean(axis=0)
        places = to_frame(self.view.frame(landmarks), to_photo(frame, cells))
        nearest = places.clip(
            eyes.mean(axis=0) - (0, mouth[1] - eyes[0, 1]), eyes.mean(axis=0) * (1, 0) + (0, mouth[1])
        )
        reach: Floats = np.hypot(*(places - nearest).T).T / np.ptp(eyes[:, 0])
        return reach.astype(np.float32)
