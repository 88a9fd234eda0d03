"""Greys or darkens the hair, brows and beard, and shaves. Each gives a change of colour, and a gain of fine detail."""

import math

import cv2
import numpy as np

from agelens.aging import points as scheme
from agelens.aging.bust import Bust, luma
from agelens.aging.matte import capped, grain, matte, mean_around, ramp, times, tinted
from agelens.aging.parts import BEARD, GLASSES, HAIR
from agelens.aging.skin import LUMA, blurred
from agelens.arrays import Floats

Retouch = tuple[Floats, Floats]
_STRAND = 0.005  # its width, in the unit square
_SILVER = 0.72  # of the scene's white
_USUAL_SKIN = np.array([0.22, -0.07, -0.22], np.float32)  # its hue in white light
_BROWN = np.array([0.2, -0.05, -0.27], np.float32)


def _hue(colours: Floats) -> Floats:
    hue: Floats = (colours + 8) / (colours @ LUMA + 8)[..., None] - 1
    return hue


def _tinted(levels: Floats, hue: Floats) -> Floats:
    return tinted(levels, 1 + hue)


def _light(bust: Bust) -> tuple[float, Floats, float]:
    """The scene's white level, the hue of its light, and how much of a colour photo it is."""
    colours = bust.colours[::4, ::4].reshape(-1, 3)
    skin = colours[bust.bare[::4, ::4].ravel() > 0.5]
    skin = skin if len(skin) else colours
    white = math.sqrt(np.quantile(colours @ LUMA, 0.98) * min(1.3 * float(np.quantile(skin @ LUMA, 0.9)), 255))
    # In a toned print, as in a grey one, the colour follows from the level.
    powers = np.vander(colours @ LUMA / 255, 4)
    colourful = float(ramp((colours - powers @ np.linalg.lstsq(powers, colours)[0]).std(), 1.0, 2.5))
    hue = _hue(skin.mean(axis=0))
    warmth = float(hue @ _USUAL_SKIN / (_USUAL_SKIN @ _USUAL_SKIN))
    cast = 0.13 * hue + 0.4 * (hue - np.clip(warmth, 0, 1.4) * _USUAL_SKIN)
    return white, (colourful * cast + (1 - colourful) * hue).astype(np.float32), colourful


def _strands(bust: Bust, levels: Floats, inner: Floats) -> Floats:
    """Noise of unit strength, drawn out along the hair's strands. Where it shows none, they fan out from the brow."""
    half = cv2.pyrDown(levels)
    across, down = (each[::2, ::2] for each in bust.places)
    own = cv2.Sobel(half, -1, 1, 0) + 1j * cv2.Sobel(half, -1, 0, 1)
    usual = complex(*bust.frame[:, 0] / bust.unit) * (1 + 3j * (across - 0.5) * ramp(down, 0.6, 0.1))
    # Squared as complex numbers, opposite slopes agree.
    doubled = np.square(own * inner[::2, ::2]) + 0.006 * np.square(usual)
    doubled = blurred(cv2.merge([doubled.real, doubled.imag]), 0.012 * bust.unit)
    across, down = cv2.split(cv2.resize(doubled, bust.size))
    step_y, step_x = cv2.polarToCart(np.ones_like(across), cv2.phase(across, down) / 2)
    columns, rows = np.meshgrid(*(np.arange(each, dtype=np.float32) for each in bust.size))
    noise = bust.noise(_STRAND)
    for length in np.array([1, 1.7, 3.6]) * max(_STRAND * bust.unit, 1):
        x, y = -float(length) * step_x, float(length) * step_y
        noise = noise + sum(
            cv2.remap(noise, columns + way * x, rows + way * y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
            for way in (1, -1)
        )
    noise = noise / (noise[::3, ::3].std() + 1e-6)
    return blurred(noise, bust.softness * bust.unit + 0.3)


def recoloured(bust: Bust, greying: float) -> Retouch:
    """`greying` is the share of the hair that turns grey; below 0, the share of the grey that goes."""
    chance = bust.chances[HAIR]
    cover, own = matte(bust.colours, chance, 0.03 * bust.unit)
    white, cast, colourful = _light(bust)
    # At the edge a pixel is partly background, so there the hair's colour is taken from further in.
    solid = ramp(cover, 0.6, 1)
    hair = own + times(bust.colours - own, solid)
    if greying > 0:
        change, gain = _greyed(bust, hair, cover, greying, _SILVER * white, cast)
        facial = _greyed_face(bust, greying, _SILVER * white, cast)
        return change + times(facial, 1 - cover), gain * solid
    grey = ramp(luma(own), 0.2 * white, 0.4 * white) * ramp(
        (own[..., 0] - own[..., 2]) / (luma(own) + 8) - (cast[0] - cast[2]), 0.45, 0.2
    )
    dark = np.square(luma(hair)) / (luma(own) + 1) * 0.3
    # The segmenter is often in doubt about white hair, and dark patches in it would look worse than no change.
    sure = ramp(np.square(chance).sum() / (chance.sum() + 1e-6), 0.72, 0.83)
    share = -greying * float(sure) * grey * cover
    return times(_tinted(dark, cast + colourful * _BROWN) - hair, share), -0.6 * share


def _greyed(bust: Bust, hair: Floats, cover: Floats, greying: float, silver: float, cast: Floats) -> Retouch:
    levels = np.log(luma(hair).clip(0) + 20)
    depth = mean_around(cover, np.ones_like(cover), 0.025 * bust.unit)
    inner = ramp(depth, 0.65, 0.98)
    broad = mean_around(levels, cover * (inner * inner + 0.02), 0.025 * bust.unit)
    # What is bright near the edge is skin or background showing through, more often than it is shine.
    detail = np.minimum(levels - broad, 0.7 * inner * inner) * (0.4 + 0.6 * inner)
    usual = float((broad * cover).sum() / (cover.sum() + 1e-6))
    spread = np.sqrt(mean_around(detail * detail, cover, 0.05 * bust.unit).clip(0))
    contrast = 0.28 / (spread + 0.12)
    strands = _strands(bust, detail, inner)
    across, down = bust.places
    aside = np.abs(across - 0.5)

    # Pale hair scatters light, so its shadows and shine are gentler than dark hair's. Behind the neck it is shaded.
    shade = 0.5 * np.tanh(1.3 * (broad - usual)) - 0.6 * ramp(down, 0.45, 0.9) * ramp(aside, 0.5, 0.25)
    shade -= 0.22 * (1 - inner) + 0.15 * ramp(down, 0.1, 0.6)
    texture = contrast * detail + strands * (0.021 / (spread + 0.13))
    grey = silver * np.exp(shade + texture)
    grey = np.maximum(capped(grey, silver / 0.68), luma(hair))
    # Single hairs turn, first at the temples and last at the tips.
    early = ramp(aside, 0.15, 0.32) * ramp(np.abs(down - 0.42), 0.35, 0.1) - 0.3 - 0.5 * ramp(down, 0.6, 1.3)
    share = (greying + greying * (1 - greying) * (0.8 * early + 0.4 * strands + 2 * contrast * detail)).clip(0, 1)
    share *= ramp(down, 1.8, 1.3) * ramp(aside, 1.08, 0.85)  # the segmenter sees no further
    # Seen through its thin edge, hair is single strands.
    cover = cover * (1 - (1 - inner) * (0.12 - 0.15 * strands).clip(0, 1))
    # Colour goes sooner than depth does.
    faded = times(_tinted(luma(hair), cast) - hair, cover * share * (2 - share))
    lighter = share * np.minimum(cover * (grey - luma(hair)), np.maximum(grey - bust.luma, 0))
    change = faded + _tinted(lighter, cast)
    return change, share * (grey * contrast / np.exp(broad) - 1).clip(0, 1.5)


def _beard(bust: Bust) -> Floats:
    lips = bust.region(bust.points[scheme.LIPS], 0.012)
    nose = bust.region(bust.points[scheme.NOSTRILS + scheme.PUPILS], 0.015)
    beard: Floats = ramp(bust.chances[BEARD], 0.12, 0.5) * (1 - lips) * (1 - nose)
    return beard


def _greyed_face(bust: Bust, greying: float, silver: float, cast: Floats) -> Floats:
    """Brows and beards are hairs over skin, so they cover as much of a pixel as it is darker than skin."""
    brows = sum(bust.region(bust.points[brow], 0.02) for brow in scheme.BROWS) * ramp(bust.chances[GLASSES], 0.3, 0.05)
    skin = luma(bust.skin)
    darker = ramp(blurred(bust.luma, 0.006 * bust.unit) / (skin + 1), 0.97, 0.35)
    share = darker * np.maximum(0.55 * greying * brows, 0.8 * greying * _beard(bust))
    hairs = blurred(bust.noise(_STRAND), bust.softness * bust.unit + 0.4)
    detail = (bust.luma - blurred(bust.luma, 0.015 * bust.unit)) / (bust.luma + 20)
    grey = (0.5 * silver + 0.35 * skin) * (1 + 0.2 * hairs + 0.7 * detail.clip(-0.6, 0.6))
    return times(_tinted(np.maximum(grey, bust.luma), cast) - bust.colours, share)


def shaved(bust: Bust, shaving: float) -> Retouch:
    """The beard fades into the skin around it. Some of its darkness stays, since that is the jaw's shadow too."""
    share = shaving * _beard(bust) * (1 - bust.chances[HAIR])
    depth = ((blurred(bust.luma, 0.02 * bust.unit) + 10) / (luma(bust.skin) + 10)).clip(max=1) ** 0.3
    levels = luma(bust.skin) * depth * (1 + grain(np.log(bust.luma + 12), bust.bare))
    # The skin next to a beard has some of its colour, so the hue is the whole face's.
    hue = _hue(np.average(bust.colours[::4, ::4], (0, 1), bust.bare[::4, ::4] + 1e-6))
    return times(_tinted(levels, hue) - bust.colours, share), -share
