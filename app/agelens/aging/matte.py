"""Turns a coarse mask into a matte that follows the photo's own edges, and the filters that this needs."""

import cv2
import numpy as np

from agelens.aging.skin import blurred
from agelens.arrays import Floats

_ALIKE = 24.0  # grey levels; colours that are nearer than this say little about which side a pixel is on
_SUM = np.ones((1, 3), np.float32)


def ramp(values: Floats, start: float, end: float) -> Floats:
    """0 up to `start` and 1 from `end`, with a smooth step between."""
    along = ((values - start) * (1 / (end - start))).clip(0, 1)
    step: Floats = along * along * (3 - 2 * along)
    return step


def capped(values: Floats, limit: float) -> Floats:
    """As they are when small, and never past `limit` either way."""
    soft: Floats = values / np.sqrt(np.sqrt(1 + np.square(np.square(values / limit))))
    return soft


def times(colours: Floats, factor: Floats) -> Floats:
    """Each channel times `factor`, several times faster than by broadcasting."""
    product: Floats = cv2.multiply(colours, cv2.merge([factor] * 3))
    return product


def tinted(levels: Floats, colour: Floats) -> Floats:
    """`levels` times each channel of `colour`."""
    channels: Floats = cv2.merge([levels * each for each in colour.tolist()])
    return channels


def mean_around(image: Floats, weight: Floats, width: float) -> Floats:
    """The weighted mean near each pixel. Where little weight is near, it comes from farther away."""
    size = image.shape[1::-1]
    weighted = cv2.merge([*(channel * weight for channel in cv2.split(image)), weight])
    while width >= 2.5 and min(weighted.shape[:2]) > 1:
        weighted, width = cv2.resize(weighted, (weighted.shape[1] // 2, weighted.shape[0] // 2)), width / 2
    far = cv2.blur(weighted, (2 * round(4 * width) + 1,) * 2)
    sums = blurred(weighted, width) + 0.03 * far + 1e-3 * np.array(cv2.mean(weighted)[: weighted.shape[2]], np.float32)
    mean: Floats = cv2.resize(sums[..., :-1] / (sums[..., -1:] + 1e-12), size)
    return mean


def grain(levels: Floats, skin: Floats) -> Floats:
    """The photo's noise: the finest detail of its log `levels`, up to the strength that this has on most `skin`."""
    finest = levels - blurred(levels, 1)
    on_skin = np.abs(finest[::2, ::2][skin[::2, ::2] > 0.5])
    limit = 1.5 * float(np.median(on_skin)) if len(on_skin) else 0
    noise: Floats = finest.clip(-limit, limit)
    return noise


def matte(colours: Floats, chance: Floats, width: float) -> tuple[Floats, Floats]:
    """How much of each pixel the thing covers, and its own colour there. `chance` may be off by `width` pixels.

    A pixel at the edge is a mix of the colours on either side, and its place between them gives the share.
    """
    own = mean_around(colours, ramp(chance, 0.5, 0.95), width)
    other = mean_around(colours, ramp(chance, 0.3, 0.03), width)
    apart = own - other
    distance = cv2.transform(apart * apart, _SUM)
    by_colour = (1.15 * cv2.transform((colours - other) * apart, _SUM) / (distance + 1) - 0.08).clip(0, 1)
    by_place = ramp(chance, 0.35, 0.85)
    trust = distance / (distance + 3 * _ALIKE**2) * ramp(chance, 1.05, 0.8)
    return by_place + trust * (by_colour * ramp(chance, 0.08, 0.4) - by_place), own
