"""Frames: 2 x 3 matrices that place the unit square on a photo. Boxes are x, y, width, height."""

import math

import numpy as np

from agelens.arrays import Floats

MIRRORED_LANDMARKS = [1, 0, 2, 4, 3]


def square_frame(centre: Floats | tuple[float, float], side: float, angle: float = 0.0) -> Floats:
    """The square around `centre`, turned clockwise by `angle` radians."""
    x, y = centre
    cos, sin = side * math.cos(angle), side * math.sin(angle)
    return np.array([[cos, -sin, x - (cos - sin) / 2], [sin, cos, y - (sin + cos) / 2]])


def within(outer: Floats, inner: Floats) -> Floats:
    """Where on the photo a frame lies that is given in `outer`'s own coordinates."""
    placed: Floats = outer[:, :2] @ inner
    placed[:, 2] += outer[:, 2]
    return placed


def mirrored(frame: Floats) -> Floats:
    return within(frame, np.array([[-1.0, 0, 1], [0, 1, 0]]))


def to_photo(frame: Floats, points: Floats) -> Floats:
    """Map (..., points, 2) through (..., 2, 3) frames."""
    placed: Floats = points @ frame[..., :2].swapaxes(-1, -2) + frame[..., None, :, 2]
    return placed


def to_frame(frame: Floats, points: Floats) -> Floats:
    (a, b, x), (c, d, y) = frame.tolist()
    inside: Floats = (points - (x, y)) @ (np.array([[d, -c], [-b, a]]) / (a * d - b * c))
    return inside


def fitted_frame(template: Floats, points: Floats) -> Floats:
    """The least-squares similarity that carries `template` onto `points`, both (n, 2)."""
    source, target = template @ (1, 1j), points @ (1, 1j)
    source_centre, target_centre = source.sum() / len(source), target.sum() / len(target)
    centred = source - source_centre
    turn = np.vdot(centred, target) / np.vdot(centred, centred)
    shift = target_centre - turn * source_centre
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def centres(boxes: Floats) -> Floats:
    middle: Floats = boxes[..., :2] + boxes[..., 2:] / 2
    return middle


def boxes_around(middle: Floats, sizes: Floats) -> Floats:
    return np.concatenate([middle - sizes / 2, sizes], axis=-1)


def intersections(first: Floats, second: Floats) -> Floats:
    """Shared area of each pair of boxes, (len(first), len(second))."""
    a, b = first[:, None], second[None]
    sides = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared: Floats = np.maximum(sides, 0).prod(axis=-1)
    return shared


def overlaps(first: Floats, second: Floats) -> Floats:
    """Intersection over union of each pair of boxes."""
    shared = intersections(first, second)
    union = first[:, None, 2:].prod(axis=-1) + second[None, :, 2:].prod(axis=-1) - shared
    ratio: Floats = shared / np.maximum(union, 1e-9)
    return ratio
