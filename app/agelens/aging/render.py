"""Paints a change of shape and skin into the photo, at the photo's own resolution."""

import math
from dataclasses import dataclass, replace
from functools import reduce

import cv2
import numpy as np

from agelens.aging.bust import Bust
from agelens.aging.hair import recoloured, shaved
from agelens.aging.matte import grain, ramp, times, tinted
from agelens.aging.mesh import Raster, reduced, strips
from agelens.aging.neck import aged_neck
from agelens.aging.parts import GLASSES, HAIR, Parts
from agelens.aging.skin import FINE, FOREHEAD, LUMA, RIM, SIDE, Sheet, blurred, log_levels
from agelens.arrays import Floats, Pixels
from agelens.vision.geometry import fitted_frame
from agelens.vision.photo import Photo

_DEEPENING = 60  # of blurred lines, for each unit of the blur's width
_CONTRASTS = np.array([LUMA / 1.1, (4, -4, 0), (0, 3.3, -3.3)], np.float32)
_WARM = np.array([-0.2, 0.05, 0.25], np.float32)  # light scatters in skin, so a fold is redder as well as darker
_GLOW = 0.17
_USUAL_CONTRAST, _USUAL_DETAIL = 0.24, 0.064  # in log levels
_WHITE = log_levels(np.array([[255]], np.uint8)).item()


@dataclass(frozen=True)
class Change:
    shape: Floats  # (68, 2), in the unit square
    shading: Floats  # (SIDE, SIDE, 3), added to the log levels
    smoothing: Floats  # (SIDE, SIDE): the share of the person's own fine detail that goes
    hue_share: float  # how much of the shading's colour is applied
    crispness: float = 0.0  # how closely the shading's depth follows that of the face's own fine detail
    greying: float = 0.0  # the share of the hair that turns grey; below 0, the share of the grey that goes
    shaving: float = 0.0  # the share of the beard that goes
    lines: float = 0.0  # on the neck: 1 from youth to old age, and -1 back
    deepest_wrinkle: float = 0.3  # that smoothing takes away, in log levels; stronger edges may be glasses or hair


def moved(sheet: Sheet, points: Floats, change: Change) -> Floats:
    new: Floats = points + change.shape @ fitted_frame(sheet.mean_shape, points)[:, :2].T
    return new


def rendered(photo: Photo, points: Floats, sheet: Sheet, change: Change, parts: Parts | None = None) -> Pixels:
    """Without `parts`, only the face changes, and alike on every photo."""
    result, softness = photo.pixels().copy(), 0.0
    if parts:
        bust = Bust.of(result, points, sheet.mean_shape, parts)
        softness = bust.softness
        _paint_head(result, bust, change)
        change = _for_photo(change, sheet, parts.glasses, softness)
    _paint_face(result, points, sheet, change, parts)
    return result


def _paint_head(pixels: Pixels, bust: Bust, change: Change) -> None:
    steps = ((recoloured, change.greying), (shaved, change.shaving), (aged_neck, change.lines))
    if retouches := [step(bust, amount) for step, amount in steps if amount]:
        bust.paint(pixels, *(reduce(np.add, each) for each in zip(*retouches, strict=True)))


def _for_photo(change: Change, sheet: Sheet, glasses: float, softness: float) -> Change:
    """No sharper than the photo is. What lies under glasses only shifts and stretches, so frames stay straight."""
    held = ramp(sheet.mean_shape[:, 1], 0.76, 0.64)
    places = sheet.mean_shape - np.average(sheet.mean_shape, 0, held)
    stretch = np.average(places * change.shape, 0, held) / np.average(places * places, 0, held)
    even = np.average(change.shape, 0, held) + stretch * places
    shape = change.shape + glasses * held[:, None] * (even - change.shape)
    # Blurred lines are fainter, so they are deepened to tell as much.
    soft = blurred(change.shading, softness * SIDE + 0.3)
    lines = soft - blurred(soft, FINE)
    return replace(change, shape=shape, shading=soft + min(_DEEPENING * softness, 0.6) * lines)


def _paint_face(pixels: Pixels, points: Floats, sheet: Sheet, change: Change, parts: Parts | None) -> None:
    before, after = sheet.extension @ points, sheet.extension @ moved(sheet, points, change)
    after[RIM], after[FOREHEAD] = before[RIM], (before[FOREHEAD] + after[FOREHEAD]) / 2
    left, top = corner = np.maximum(np.floor(before.min(axis=0)), 0).astype(int)
    right, bottom = np.minimum(np.ceil(before.max(axis=0)), pixels.shape[1::-1]).astype(int)
    target = pixels[top:bottom, left:right]
    region = target.copy()

    # The fields are smooth, so they are worked out at the sheet's resolution at most.
    face_side = math.hypot(*fitted_frame(sheet.mean_shape, points)[:, 0])
    small, stretch = reduced(region, SIDE / face_side)
    size = small.shape[1], small.shape[0]
    raster = Raster.of((after - corner) * stretch, sheet.triangles, *size)
    on_sheet = raster.spread(sheet.points - 0.5, outside=-9)
    fine = FINE * min(face_side / SIDE, 1)
    shift = blurred(raster.spread(before - after), fine / 2)

    levels = log_levels(_displaced(small, shift * stretch.astype(np.float32), 0))
    smooth = blurred(levels, 1.5 * fine)
    effect = cv2.remap(cv2.merge([change.shading, change.smoothing]), on_sheet, None, cv2.INTER_LINEAR)
    face, skin = (cv2.remap(mask, on_sheet, None, cv2.INTER_LINEAR) for mask in (sheet.face, sheet.skin))
    smooth_luma = cv2.transform(smooth, LUMA[None])
    luma = cv2.transform(levels, LUMA[None])
    if parts:
        hair, glasses = (parts.on(part, corner, stretch, size) for part in (HAIR, GLASSES))
        frames = cv2.dilate(ramp(glasses, 0.1, 0.5) * ramp(np.abs(luma - smooth_luma), 0.2, 0.45), np.ones((3, 3)))
        bare = ramp(hair, 0.9, 0.4) * (1 - frames)
        effect, skin = effect * bare[..., None], skin * bare
    effect = _suited(effect, luma, smooth, face, skin, fine, change)
    if parts and change.smoothing.any():  # skin that lost its grain with its lines would look like plastic
        effect += tinted(effect[..., 3] * grain(luma, skin), np.array([1, 1, 1, 0]))

    for rows, (strip_shift, strip_effect, strip_luma) in strips(region, shift, effect, smooth_luma):
        displaced = _displaced(region, strip_shift, rows.start)
        target[rows] = _shaded(displaced, strip_effect, strip_luma, change.deepest_wrinkle)


def _displaced(pixels: Pixels, shift: Floats, first_row: int) -> Pixels:
    height, width = shift.shape[:2]
    across = shift[..., 0] + np.arange(width, dtype=np.float32)
    down = shift[..., 1] + np.arange(first_row, first_row + height, dtype=np.float32)[:, None]
    return cv2.remap(pixels, across, down, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _shaded(pixels: Pixels, effect: Floats, smooth_luma: Floats, deepest_wrinkle: float) -> Pixels:
    levels = log_levels(pixels)
    detail = cv2.transform(levels, LUMA[None]) - smooth_luma
    *shading, smoothing = cv2.split(effect)
    removed = smoothing * detail / (1 + np.square(np.square(detail / deepest_wrinkle)))
    gain = np.exp(cv2.merge([channel - removed for channel in shading]))
    return cv2.add(pixels, np.exp(levels) * (gain - 1), dtype=cv2.CV_8U)


def _suited(
    effect: Floats, luma: Floats, smooth: Floats, face: Floats, skin: Floats, fine: float, change: Change
) -> Floats:
    """The effect as this photo can carry it: on its skin only, and with no more colour or light than it has."""
    sample = smooth[::3, ::3][skin[::3, ::3] > 0.8]
    if not len(sample):
        return np.zeros_like(effect)
    usual = np.median(sample, axis=0)
    # Far from the usual colour is a fringe, a hat or dark glasses.
    distance = cv2.transform(np.square(cv2.transform(smooth - usual, _CONTRASTS)), np.ones((1, 3)))
    like_skin = 1 / (1 + np.square(distance))
    weight = skin * like_skin + 1e-4
    # The same fold shows less in flat light than in hard light.
    contrast = cv2.meanStdDev(luma, mask=(face * like_skin > 0.3).astype(np.uint8))[1].item()
    hardness = min(max(math.sqrt(contrast / _USUAL_CONTRAST), 0.8), 1.3)
    detail = float(np.average(np.abs(luma - cv2.transform(smooth, LUMA[None])), weights=face * like_skin + 1e-6))
    hardness = min(max(hardness * (detail / _USUAL_DETAIL) ** change.crispness, 0.6), 1.6)
    shading = times(effect[..., :3], hardness * like_skin)
    light = cv2.transform(shading, LUMA[None])
    hue = change.hue_share * (shading - cv2.merge([light] * 3)) + tinted(np.minimum(light, 0), _WARM)

    # Brows and shadows may fade into the skin around them, but nothing may outshine it by much.
    around = blurred(luma * weight, 3 * fine) / blurred(weight, 3 * fine)
    room = np.maximum(np.minimum(around + _GLOW, _WHITE) - blurred(luma, fine / 3), 0.03)
    light = np.minimum(light, room * np.tanh(np.abs(light) / room))
    shading = cv2.merge([light] * 3) + hue * min(1.0, float(np.ptp(usual)) / 0.15)
    shading -= tinted(face * like_skin, np.tensordot(weight, shading, 2) / weight.sum())  # the tone stays
    smoothing = effect[..., 3] * like_skin / (1 + np.square(2 * distance))  # smoothed hair shows more than shaded hair
    suited: Floats = cv2.merge([shading, smoothing])
    return suited
