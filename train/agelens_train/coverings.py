"""Draws what hides a face in real photos: a mask, sunglasses, a hat or scarf, and darkness."""

from collections.abc import Callable

import cv2
import numpy as np

from agelens.arrays import Floats, Pixels

Covering = Callable[[Pixels, Floats, np.random.Generator], Pixels]  # pixels, and five landmarks on them
_MASK_COLOURS = np.array([(25, 25, 28), (140, 190, 225), (235, 235, 235), (90, 150, 200)])
_TURN = np.linspace(0, 2 * np.pi, 24, endpoint=False)


def _placed(outline: Floats, landmarks: Floats) -> Floats:
    """From the face's own axes: the eyes lie at (-1, 0) and (1, 0), and the mouth at (0, 2)."""
    eyes, mouth = landmarks[:2].mean(axis=0), landmarks[3:].mean(axis=0)
    down, across = (mouth - eyes) / 2, (landmarks[1] - landmarks[0]) / 2
    # A turned head's eyes draw together, but what it wears stays as wide.
    across *= max(1.0, 0.9 * np.hypot(*down) / (np.hypot(*across) + 1e-6))
    placed: Floats = eyes + outline @ np.array([across, down])
    return placed


def _oval(x: float, y: float, width: float, height: float, roundness: float = 1.0) -> Floats:
    circle = np.column_stack([np.cos(_TURN), np.sin(_TURN)])
    oval: Floats = np.sign(circle) * np.abs(circle) ** roundness * (width, height) + (x, y)
    return oval


def _filled(pixels: Pixels, landmarks: Floats, *outlines: Floats) -> Floats:
    shape = np.zeros(pixels.shape[:2], np.uint8)
    for outline in outlines:
        cv2.fillPoly(shape, [np.round(_placed(outline, landmarks) * 8).astype(np.int32)], [255], cv2.LINE_AA, shift=3)
    return shape.astype(np.float32) / 255


def _painted(pixels: Pixels, cover: Floats, colour: Floats, random: np.random.Generator) -> Pixels:
    """Flat, or shaded as folded cloth is."""
    folds = random.normal(1, random.uniform(0, 0.16), (random.integers(2, 24), random.integers(2, 6), 1))
    cloth = cv2.resize((folds * colour).clip(0, 255).astype(np.uint8), pixels.shape[1::-1])
    return cv2.blendLinear(cloth, pixels, cover, 1 - cover)


def _cloth_colour(random: np.random.Generator) -> Floats:
    return random.uniform(10, 230) + random.normal(0, 35, 3)


def mask(pixels: Pixels, landmarks: Floats, random: np.random.Generator) -> Pixels:
    top, sag, width, chin = random.uniform((0.35, 0, 1.6, 3), (0.9, 0.4, 2.2, 3.7))
    right = np.array([(0.3, top), (width, top + sag), (0.92 * width, 2.1), (0.6 * width, chin - 0.4), (0.3, chin)])
    outline = np.vstack([right, right[::-1] * (-1, 1)])
    colour = random.choice(_MASK_COLOURS) + random.normal(0, 8, 3) if random.random() < 0.7 else _cloth_colour(random)
    return _painted(pixels, _filled(pixels, landmarks, outline), colour, random)


def sunglasses(pixels: Pixels, landmarks: Floats, random: np.random.Generator) -> Pixels:
    width, height, roundness, opacity = random.uniform((0.7, 0.45, 0.4, 0.85), (0.98, 0.8, 1, 1.15))
    lenses = (_oval(side, 0.1, width, height, roundness) for side in (-1.02, 1.02))
    cover = _filled(pixels, landmarks, *lenses, _oval(0, -0.12, 2.15, random.uniform(0.04, 0.14), 0.3))
    return _painted(pixels, cover * min(float(opacity), 1), random.uniform(5, 40) + random.normal(0, 6, 3), random)


def covered_hair(pixels: Pixels, landmarks: Floats, random: np.random.Generator) -> Pixels:
    """A hat, or a scarf that leaves only the face."""
    brim = random.uniform(-1.5, -0.6)
    if random.random() < 0.6:
        cover = _filled(pixels, landmarks, _oval(0, brim - 1.6, random.uniform(2.4, 3.2), 1.6, 0.5))
    else:
        face = _oval(0, (brim + 3.2) / 2, random.uniform(1.7, 2.05), (3.2 - brim) / 2, 0.85)
        cover = _filled(pixels, landmarks, _oval(0, 1, 3.1, 4.5, 0.7)) * (1 - _filled(pixels, landmarks, face))
    return _painted(pixels, cover, _cloth_colour(random), random)


def darkness(pixels: Pixels, landmarks: Floats, random: np.random.Generator) -> Pixels:
    exposure = np.exp(random.uniform(np.log(0.05), np.log(0.35)))
    noise = random.uniform(0, 2.5) * random.standard_normal(pixels.shape, np.float32)
    dark: Pixels = (pixels * np.float32(exposure) + noise + 0.5).clip(0, 255).astype(np.uint8)
    return dark


COVERINGS: tuple[Covering, ...] = (mask, sunglasses, covered_hair, darkness)  # in the order of the served NAMES
