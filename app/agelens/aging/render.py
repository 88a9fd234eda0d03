"""Paints a change of shape and skin into the photo, at the photo's own resolution."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from agelens.aging.mesh import Raster
from agelens.aging.skin import FINE, FOREHEAD, LUMA, RIM, SIDE, Sheet, blurred, log_levels
from agelens.arrays import Floats, Pixels
from agelens.vision.geometry import fitted_frame
from agelens.vision.photo import Photo

_PIXELS_A_STRIP = 2**19  # full-size work goes strip by strip, so memory does not grow with the face
_DEEPEST_WRINKLE = 0.3  # in log levels; stronger edges are glasses or hair, and stay
_CONTRASTS = np.array([LUMA / 1.1, (4, -4, 0), (0, 3.3, -3.3)], np.float32)
_WARM = np.array([-0.2, 0.05, 0.25], np.float32)  # light scatters in skin, so a fold is redder as well as darker
_GLOW = 0.17
_USUAL_CONTRAST = 0.24
_WHITE = log_levels(np.array([[255]], np.uint8)).item()


@dataclass(frozen=True)
class Change:
    shape: Floats  # (68, 2), in the unit square
    shading: Floats  # (SIDE, SIDE, 3), added to the log levels
    smoothing: Floats  # (SIDE, SIDE): the share of the person's own fine detail that goes
    hue_share: float  # how much of the shading's colour is applied


def moved(sheet: Sheet, points: Floats, change: Change) -> Floats:
    new: Floats = points + change.shape @ fitted_frame(sheet.mean_shape, points)[:, :2].T
    return new


def rendered(photo: Photo, points: Floats, sheet: Sheet, change: Change) -> Pixels:
    source = photo.pixels()
    before, after = sheet.extension @ points, sheet.extension @ moved(sheet, points, change)
    after[RIM], after[FOREHEAD] = before[RIM], (before[FOREHEAD] + after[FOREHEAD]) / 2
    left, top = np.maximum(np.floor(before.min(axis=0)), 0).astype(int).tolist()
    right, bottom = np.minimum(np.ceil(before.max(axis=0)), (photo.width, photo.height)).astype(int).tolist()
    region = source[top:bottom, left:right]

    # The fields are smooth, so they are worked out at the sheet's resolution at most.
    face_side = math.hypot(*fitted_frame(sheet.mean_shape, points)[:, 0])
    scale = min(1.0, SIDE / face_side)
    size = (max(1, round((right - left) * scale)), max(1, round((bottom - top) * scale)))
    stretch = np.array(size) / (right - left, bottom - top)
    raster = Raster.of((after - (left, top)) * stretch, sheet.triangles, *size)
    on_sheet = raster.spread(sheet.points - 0.5, outside=-9)
    fine = FINE * face_side * scale / SIDE
    shift = blurred(raster.spread(before - after), fine / 2)

    small = cv2.resize(region, size, interpolation=cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR)
    levels = log_levels(_displaced(small, shift * stretch.astype(np.float32), 0))
    smooth = blurred(levels, 1.5 * fine)
    effect = cv2.remap(np.dstack([change.shading, change.smoothing]), on_sheet, None, cv2.INTER_LINEAR)
    face, skin = (cv2.remap(mask, on_sheet, None, cv2.INTER_LINEAR) for mask in (sheet.face, sheet.skin))
    effect = _suited(effect, levels, smooth, face, skin, fine, change.hue_share)
    smooth_luma = cv2.transform(smooth, LUMA[None])

    result = source.copy()
    width, rows = right - left, max(1, _PIXELS_A_STRIP // (right - left))
    for start in range(0, bottom - top, rows):
        height = min(rows, bottom - top - start)
        place = np.array([[stretch[0], 0, (stretch[0] - 1) / 2], [0, stretch[1], (start + 0.5) * stretch[1] - 0.5]])
        strip_shift, strip_effect, strip_luma = (
            cv2.warpAffine(
                field, place, (width, height), None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
            )
            for field in (shift, effect, smooth_luma)
        )
        strip = _displaced(region, strip_shift, start)
        result[top + start : top + start + height, left:right] = _shaded(strip, strip_effect, strip_luma)
    return result


def _displaced(pixels: Pixels, shift: Floats, first_row: int) -> Pixels:
    height, width = shift.shape[:2]
    across = shift[..., 0] + np.arange(width, dtype=np.float32)
    down = shift[..., 1] + np.arange(first_row, first_row + height, dtype=np.float32)[:, None]
    return cv2.remap(pixels, across, down, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _shaded(pixels: Pixels, effect: Floats, smooth_luma: Floats) -> Pixels:
    levels = log_levels(pixels)
    detail = cv2.transform(levels, LUMA[None]) - smooth_luma
    *shading, smoothing = cv2.split(effect)
    removed = smoothing * detail / (1 + np.square(np.square(detail / _DEEPEST_WRINKLE)))
    gain = np.exp(cv2.merge([channel - removed for channel in shading]))
    return cv2.add(pixels, np.exp(levels) * (gain - 1), dtype=cv2.CV_8U)


def _suited(
    effect: Floats, levels: Floats, smooth: Floats, face: Floats, skin: Floats, fine: float, hue_share: float
) -> Floats:
    """The effect as this photo can carry it: on its skin only, and with no more colour or light than it has."""
    sample = smooth[::3, ::3][skin[::3, ::3] > 0.8]
    if not len(sample):
        return np.zeros_like(effect)
    usual = np.median(sample, axis=0)
    # Far from the usual colour is a fringe, a hat or dark glasses.
    distance = cv2.transform(np.square(cv2.transform(smooth - usual, _CONTRASTS)), np.ones((1, 3)))
    like_skin = 1 / (1 + np.square(distance))
    luma, weight = cv2.transform(levels, LUMA[None]), skin * like_skin + 1e-4
    # The same fold shows less in flat light than in hard light.
    contrast = cv2.meanStdDev(luma, mask=(face * like_skin > 0.3).astype(np.uint8))[1].item()
    hardness = min(max(math.sqrt(contrast / _USUAL_CONTRAST), 0.8), 1.3)
    shading = effect[..., :3] * (hardness * like_skin)[..., None]
    light = cv2.transform(shading, LUMA[None])
    hue = hue_share * (shading - light[..., None]) + np.minimum(light, 0)[..., None] * _WARM

    # Brows and shadows may fade into the skin around them, but nothing may outshine it by much.
    around = blurred(luma * weight, 3 * fine) / blurred(weight, 3 * fine)
    room = np.maximum(np.minimum(around + _GLOW, _WHITE) - blurred(luma, fine / 3), 0.03)
    light = np.minimum(light, room * np.tanh(np.abs(light) / room))
    shading = light[..., None] + hue * min(1.0, float(np.ptp(usual)) / 0.15)
    shading -= (face * like_skin)[..., None] * (np.tensordot(weight, shading, 2) / weight.sum())  # the tone stays
    smoothing = effect[..., 3] * like_skin / (1 + np.square(2 * distance))  # smoothed hair shows more than shaded hair
    return np.dstack([shading, smoothing])
