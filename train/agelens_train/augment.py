"""Augmentation with the flaws of real photos: old prints, scans, webcams, bad light, heavy compression."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from agelens.arrays import Floats, Pixels
from agelens.vision.geometry import mirrored, square_frame, to_frame, within
from agelens.vision.photo import FILL, Photo
from agelens.vision.view import AlignedFace, View
from agelens_train.coverings import Covering

_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)[:, None]
_SEPIA = np.array([1.0, 0.0, -1.3], np.float32)


def _noise(shape: tuple[int, ...], random: np.random.Generator) -> Floats:
    """Takes one draw whatever the shape, so that one seed augments crops of different sizes alike."""
    return np.random.default_rng(random.integers(2**32)).standard_normal(shape, np.float32)


def relit(pixels: Pixels, random: np.random.Generator, grey_share: float = 0.2) -> Pixels:
    """Other exposure, contrast and colour cast; sometimes faded, black-and-white or sepia."""
    chance = random.random(3)
    if chance[0] < grey_share + 0.25:
        grey = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        saturation = 0.0 if chance[0] < grey_share else random.uniform(0.4, 1.4)
        pixels = cv2.addWeighted(pixels, saturation, grey, 1 - saturation, 0)
    overall = np.exp(random.normal(0, 0.2))
    black, white = random.normal(0.01, 0.04), 1 + random.normal(-0.03, 0.1)
    if chance[1] < 0.15:  # a faded print, or one copied with hard contrast
        black, white = random.uniform(-0.2, 0.25), random.uniform(0.75, 1.25)
    if chance[0] < grey_share:
        gamma: Floats = overall * np.exp(-_SEPIA * random.uniform(0, 0.2) * (chance[2] < 0.4))
    else:
        gamma = overall * np.exp(random.normal(0, 0.16 if chance[2] < 0.2 else 0.04, 3))
    curve = (black + (white - black) * _LEVELS**gamma).clip(0, 1)
    return cv2.LUT(pixels, (curve * 255 + 0.5).astype(np.uint8)[None])


def degraded(pixels: Pixels, random: np.random.Generator, share: float) -> Pixels:
    """Blur, low resolution, sharpening, grain and JPEG blocks, each in about `share` of calls."""
    height, width = pixels.shape[:2]
    chance = random.random(5) / share
    if chance[0] < 0.7:
        pixels = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.4, 1.0 + width / 140))
    shrink = random.uniform(0.3, 0.9) if chance[1] < 1 else 1.0
    if shrink < 1:
        pixels = cv2.resize(cv2.blur(pixels, (3, 3)) if shrink < 0.5 else pixels, None, fx=shrink, fy=shrink)
    if chance[2] < 0.5:
        amount = random.uniform(0.3, 1.5)
        pixels = cv2.addWeighted(pixels, 1 + amount, cv2.GaussianBlur(pixels, (5, 5), 0), -amount, 0)
    if chance[3] < 1:
        channels = 1 if random.random() < 0.7 else 3
        grain = _noise((*pixels.shape[:2], channels), random) * random.uniform(2, 10)
        pixels = (pixels + grain).clip(0, 255).astype(np.uint8)
    if chance[4] < 1:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(25, 85))]
        pixels = np.asarray(cv2.imdecode(cv2.imencode(".jpg", pixels[..., ::-1], quality)[1], cv2.IMREAD_COLOR_RGB))
    return cv2.resize(pixels, (width, height)) if shrink < 1 else pixels


def printed(pixels: Pixels, random: np.random.Generator) -> Pixels:
    """A scan of a paper print: soft, mottled by grain and paper, often hard in contrast.

    Mottling looks like aged skin, so a network that never saw it on young faces reads them too old.
    """
    size = pixels.shape[1::-1]
    soft = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.3, 1.2)).astype(np.float32)
    cells = int(len(pixels) / random.uniform(1.3, 4.5))
    grain = _noise((cells, cells, 3), random)
    grain = grain[..., :1] + grain * random.uniform(0, 0.6) * np.ptp(pixels[::8, ::8], axis=2).any()
    mottle = cv2.resize(grain.astype(np.float32), size, interpolation=cv2.INTER_CUBIC) * random.uniform(1, 6)
    mean = soft.mean()
    print_: Pixels = ((soft - mean) * random.uniform(0.85, 1.45) + mean + mottle).clip(0, 255).astype(np.uint8)
    return print_


def augmented_pixels(crop: Pixels, random: np.random.Generator, strength: float) -> Pixels:
    is_print = random.random() < 0.4 * strength
    crop = relit(crop, random, grey_share=0.45 if is_print else 0.15)
    return degraded(printed(crop, random) if is_print else crop, random, 0.16 * strength)


def jittered(frame: Floats, random: np.random.Generator, strength: float) -> Floats:
    """Off by as much as a detector is."""
    centre, size, angle = (
        random.normal(0.5, 0.022 * strength, 2),
        *random.normal(0, (0.045 * strength, 0.06 * strength)),
    )
    return within(frame, square_frame(centre, math.exp(size), angle))


def reframed(
    crop: Pixels, photo: Photo, frame: Floats, random: np.random.Generator, most: Sequence[float], fill: int = FILL
) -> Pixels:
    """Plain beyond the photo's edge, and sometimes cut by up to `most` (left, right, top, bottom) more.

    Some sets hold only tight crops. Cutting the others too keeps the border from giving the set away.
    """
    side = len(crop)
    visible = np.zeros((side, side), np.uint8)
    corners = to_frame(frame, np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (photo.width, photo.height))
    cv2.fillConvexPoly(visible, np.round((corners * side - 0.5) * 4).astype(np.int32), [1], shift=2)
    if random.random() < 0.4:
        left, right, top, bottom = (random.random(4) * most * side).astype(int)
        visible[:top] = visible[side - bottom :] = visible[:, :left] = visible[:, side - right :] = 0
    border = fill if random.random() < 0.8 else random.integers(256)
    return cv2.copyTo(crop, visible, np.full_like(crop, border))


def augmented_face(
    view: View,
    photo: Photo,
    landmarks: Floats,
    random: np.random.Generator,
    strength: float = 1.0,
    covering: Covering | None = None,
) -> AlignedFace:
    """The view's crop as another photo of the face might show it: mirrored, framed tighter, and degraded or covered."""
    frame = jittered(view.frame(landmarks), random, strength)
    face = view.cut_at(photo, mirrored(frame) if random.random() < 0.5 else frame)
    framing = np.random.default_rng(random.integers(2**32))
    if covering:
        crop = covering(face.crop, to_frame(face.frame, landmarks) * view.side, random)
    else:
        crop = augmented_pixels(face.crop, random, strength)
    return replace(face, crop=reframed(crop, photo, face.frame, framing, (0.14, 0.14, 0.17, 0.09), view.fill))
