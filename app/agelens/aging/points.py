"""Finds the 68 points of FG-NET's scheme on an aligned face."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agelens.arrays import Floats
from agelens.vision.geometry import square_frame, to_photo, within
from agelens.vision.network import Network
from agelens.vision.photo import Photo
from agelens.vision.view import AlignedFace, View

COUNT = 68
JAW = list(range(15))
BROWS = (list(range(15, 21)), list(range(21, 27)))
EYES = (list(range(27, 31)), list(range(32, 36)))
PUPILS = [31, 36]
NOSTRILS = [39, 40, 41, 42, 43, 67]
LIPS = list(range(48, 60))
MOUTH_CORNERS = [48, 54]
INNER_LIPS = ([63, 64, 65], [60, 61, 62])  # upper, lower
NOSE_TIP = 67
CHIN = 7
MIRRORED = [
    14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, 21, 22, 23, 24, 25, 26, 15, 16, 17, 18, 19, 20,
    32, 33, 34, 35, 36, 27, 28, 29, 30, 31, 45, 44, 43, 42, 41, 40, 39, 38, 37, 47, 46,
    54, 53, 52, 51, 50, 49, 48, 59, 58, 57, 56, 55, 62, 61, 60, 65, 64, 63, 66, 67,
]  # fmt: skip
_AGREEMENT = 0.09  # of the distance between the eyes
_OTHER_FRAMINGS = (((0.5, 0.5), 1.12), ((0.5, 0.55), 1.0), ((0.5, 0.54), 1.2))


@dataclass(frozen=True)
class PointFinder:
    network: Network
    view: View

    def points(self, photo: Photo, landmarks: Floats) -> Floats:
        points: Floats = self.find([self.view.cut(photo, landmarks)])[0]
        return points

    def checked(self, face: AlignedFace, landmarks: Floats) -> Floats:
        """The network can take a fringe for brows. Where it disagrees with `landmarks`, other framings are tried."""

        def gap(points: Floats) -> float:
            eyes = points[PUPILS].mean(axis=0) - landmarks[:2].mean(axis=0)
            mouth = points[MOUTH_CORNERS].mean(axis=0) - landmarks[3:].mean(axis=0)
            return float(np.linalg.norm([eyes, mouth], axis=1).mean() / np.linalg.norm(landmarks[0] - landmarks[1]))

        found = [*self.find([face])]
        if gap(found[0]) > _AGREEMENT:
            frames = (within(face.frame, square_frame(*each)) for each in _OTHER_FRAMINGS)
            found.extend(self.find([self.view.cut_at(face.photo, frame) for frame in frames]))
        best: Floats = min(found, key=gap)
        return best

    def find(self, faces: Sequence[AlignedFace]) -> Floats:
        """(faces, 68, 2), in each photo's own pixels."""
        frames = np.array([face.frame for face in faces])
        points = to_photo(frames, self.network(self.view.shown(faces)).reshape(len(faces), -1, 2)[:, :COUNT])
        # Seen through a mirrored frame, the network names each point for the other side.
        return np.where(np.linalg.det(frames[..., :2])[:, None, None] < 0, points[:, MIRRORED], points)
