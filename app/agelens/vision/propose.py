"""The detector's first stage: a tiny network marks places that may be faces, over an image pyramid."""

import cv2
import numpy as np

from agelens.arrays import Floats, Pixels
from agelens.vision.geometry import boxes_around
from agelens.vision.network import Network
from agelens.vision.photo import GREY, halved

STRIDE = 8
SMALLEST, LARGEST = 12, 72  # face sizes, in pixels, that the network is trained to mark
TYPICAL = 30  # sizes are predicted as a log ratio to this
_PYRAMID_STEP = 3


def propose(network: Network, pixels: Pixels, min_logit: float, most: int, same_place: float, pyramid: bool) -> Floats:
    """Rows of centre x, centre y, size and logit, most promising first. Faces over `LARGEST` need the `pyramid`."""
    height, width = pixels.shape[:2]
    found, level = [], pixels
    while True:
        marks = _marks(network, level, min_logit)
        scale_x, scale_y = width / level.shape[1], height / level.shape[0]
        found.append(marks * (scale_x, scale_y, scale_x, 1))
        if not pyramid or min(level.shape[:2]) <= 0.85 * LARGEST:
            break
        size = (level.shape[1] // _PYRAMID_STEP, level.shape[0] // _PYRAMID_STEP)
        level = cv2.resize(halved(level), size)
    marks = np.concatenate(found)
    boxes = boxes_around(marks[:, :2], marks[:, [2, 2]])
    kept = cv2.dnn.NMSBoxes(boxes.tolist(), (marks[:, 3] - min_logit).tolist(), 0, same_place, top_k=20 * most)
    return marks[list(kept[:most])]


def _marks(network: Network, pixels: Pixels, min_logit: float) -> Floats:
    below, beside = (-side % (2 * STRIDE) for side in pixels.shape[:2])
    padded = cv2.copyMakeBorder(pixels, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=GREY)
    cells = network(padded[None])[0]
    rows, columns = np.nonzero(cells[0] > min_logit)
    logit, right, down, log_size = cells[:, rows, columns]
    size = TYPICAL * np.exp(log_size)
    return np.array([(columns + 0.5) * STRIDE + right * size, (rows + 0.5) * STRIDE + down * size, size, logit]).T
