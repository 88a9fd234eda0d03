"""Whether two aligned crops are nearly the same picture. It compares pixels, and cannot tell who a person is."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from agelens.arrays import Floats, Pixels

# Copies that are recompressed, shrunk, cropped or brightened score over 0.9, and different photos about 0.45.
NEARLY_THE_SAME = 0.85
_SIDE, _COMPARED = 48, 32  # pixels of a thumbnail, and of its middle
_JITTER = 2  # pixels; the landmarks fall a little differently on each copy


def thumbnail(crop: Pixels) -> Floats:
    return contours(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), _SIDE)


def contours(grey: Pixels, side: int) -> Floats:
    """A small square without the grain or the lighting."""
    small = cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA).astype(np.float32)
    return cv2.GaussianBlur(small, (0, 0), 0.7) - cv2.GaussianBlur(small, (0, 0), 3)


def likeness(one: Floats, others: Sequence[Floats]) -> Floats:
    """The correlation of a thumbnail with each of the others, where they fit best."""
    shifted = sliding_window_view(_middle(one, _COMPARED + 2 * _JITTER), (_COMPARED, _COMPARED))
    best: Floats = (_unit(np.array([_middle(other, _COMPARED) for other in others])) @ _unit(shifted).T).max(axis=1)
    return best


def _middle(square: Floats, side: int) -> Floats:
    margin = (_SIDE - side) // 2
    return square[margin:-margin, margin:-margin]


def _unit(squares: Floats) -> Floats:
    rows = squares.reshape(-1, _COMPARED**2)
    rows = rows - rows.mean(axis=1, keepdims=True)
    unit: Floats = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)
    return unit
