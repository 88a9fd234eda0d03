"""Faces of nobody, each the mean of many, and the group of them that is the web page's sample."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageFilter
from scipy.interpolate import RBFInterpolator

from agelens.arrays import Floats, Pixels
from agelens.vision.decode import decode
from agelens.vision.geometry import fitted_frame, square_frame, to_frame, within
from agelens_train.showcase.sitters import Role, Sitter, cast

ROLES = (
    Role(3, 9, male=False, tone=0.2),
    Role(11, 20, male=False, tone=0.5),
    Role(27, 50, male=True, tone=0),
    Role(50, 100, male=False, tone=0.7),
)
_SIDE = 480
_STEP = 384  # from one face to the next; the rest of the side fades into the neighbour
_BUST = square_frame((0.5, 0.49), 1.28)  # in the aging model's unit square
_GRID = 60  # the warp is smooth, so it is worked out at this resolution
_FLOW_ROUNDS = 3
_BACKDROP = (140, 144, 142)


def composite(sitters: Sequence[Sitter], model_shape: Floats) -> Pixels:
    """`model_shape` is the aging model's mean shape, which places the faces alike."""
    frames = [within(fitted_frame(model_shape, each.points), _BUST) for each in sitters]
    shapes = np.array([to_frame(frame, each.points) for frame, each in zip(frames, sitters, strict=True)])
    faces = [
        _warped(decode(each.path).crop(frame, _SIDE, cv2.BORDER_REPLICATE), shape, shapes.mean(axis=0))
        for each, frame, shape in zip(sitters, frames, shapes, strict=True)
    ]
    mean = _mean(faces)
    for _ in range(_FLOW_ROUNDS):  # the points are a pixel or two out, and say nothing of hair and ears
        mean = _mean([_flowed(face, mean) for face in faces])
    return _in_focus(mean)


def _in_focus(mean: Pixels) -> Pixels:
    """The head is sharpened. Around it, where few photos reach, all is blurred into a backdrop."""
    down, across = (np.indices((_SIDE, _SIDE, 1))[:2] + 0.5) / _SIDE - 0.5
    blur = np.clip((np.hypot(across / 0.35, (down + 0.01) / 0.43) - 0.88) / 0.16, 0, 1)
    backdrop = np.clip((np.hypot(across / 0.35, np.minimum(down, 0) / 0.41) - 0.92) / 0.15, 0, 0.95)  # spares the neck
    sharp = np.asarray(Image.fromarray(mean).filter(ImageFilter.UnsharpMask(3, 100, 0)))
    picture = (1 - blur) * sharp + blur * cv2.GaussianBlur(mean, (0, 0), 9)
    focused: Pixels = ((1 - backdrop) * picture + backdrop * _BACKDROP).round().astype(np.uint8)
    return focused


def _mean(faces: Sequence[Pixels]) -> Pixels:
    return np.asarray(np.mean(faces, axis=0, dtype=np.float32).round(), np.uint8)


def _warped(face: Pixels, shape: Floats, target: Floats) -> Pixels:
    """A thin-plate spline, which unlike the model's mesh carries the hair along."""
    grid = (np.indices((_GRID, _GRID))[::-1].reshape(2, -1).T + 0.5) / _GRID
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    spline = RBFInterpolator(np.vstack([target, corners]), np.vstack([shape - target, 0 * corners]), smoothing=1e-4)
    return _displaced(face, cv2.resize(spline(grid).reshape(_GRID, _GRID, 2) * _SIDE, (_SIDE, _SIDE)))


def _flowed(face: Pixels, mean: Pixels) -> Pixels:
    greys = [cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (mean, face)]
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST).calc(*greys, None)  # type: ignore[call-overload]
    return _displaced(face, cv2.GaussianBlur(flow, (0, 0), 4))


def _displaced(face: Pixels, shift: Floats) -> Pixels:
    places = (np.indices((_SIDE, _SIDE)).T + shift).astype(np.float32)
    return cv2.remap(face, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def group(sitters: Sequence[Sitter], model_shape: Floats) -> Image.Image:
    """A composite for each of the roles, side by side."""
    casts = [cast(sitters, role) for role in ROLES]
    width = _SIDE + _STEP * (len(casts) - 1)
    total, weights = np.zeros((_SIDE, width, 3)), np.zeros((1, width, 1))
    fade = np.minimum(np.arange(_SIDE) + 1, _SIDE - np.arange(_SIDE))[None, :, None] ** 4.0
    for place, chosen in enumerate(casts):
        columns = np.s_[:, place * _STEP : place * _STEP + _SIDE]
        total[columns] += fade * composite(chosen, model_shape)
        weights[columns] += fade
    margin = (_SIDE - _STEP) // 2
    return Image.fromarray((total / weights).round().astype(np.uint8)[:, margin:-margin])
