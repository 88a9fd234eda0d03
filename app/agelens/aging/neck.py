"""Lines the neck, or smooths it."""

import numpy as np

from agelens.aging import points as scheme
from agelens.aging.bust import Bust, luma
from agelens.aging.hair import Retouch
from agelens.aging.matte import ramp, times
from agelens.aging.skin import blurred
from agelens.arrays import Floats
from agelens.vision.geometry import to_frame


def aged_neck(bust: Bust, lines: float) -> Retouch:
    """`lines` is 1 from youth to old age, and -1 for the way back."""
    across, down = bust.places
    chin_across, chin_down = to_frame(bust.frame, bust.points[scheme.CHIN]).tolist()
    aside = across - (0.5 + chin_across) / 2
    below = down - chin_down + 2.2 * aside * aside  # creases run round the neck, as the jaw does
    neck = bust.bare * (1 - bust.region(bust.points[scheme.JAW], 0.03))
    neck *= ramp(np.abs(aside), 0.33, 0.24) * ramp(down - chin_down, -0.25, -0.15) * ramp(below, 0.42, 0.25)
    neck *= ramp(np.abs(np.log((bust.luma + 12) / (luma(bust.skin) + 12))), 0.6, 0.3)
    own = (bust.luma - blurred(bust.luma, 0.02 * bust.unit)) / (bust.luma + 12)
    if lines < 0:
        return times(bust.colours, 0.6 * lines * neck * own.clip(-0.15, 0.15)), 0.4 * lines * neck

    wander, depth = bust.noise(0.09), bust.noise(0.06)
    creases = _groove(np.sin((below + 0.007 * wander) * (np.pi / 0.062)), 0.22) * (1 + 0.45 * depth).clip(0)
    # Two cords stand out under the chin, with a hollow between them.
    cords = np.cos((np.abs(aside) + 0.008 * depth - 0.075 + 0.1 * below) * (np.pi / 0.065)) * ramp(
        np.abs(aside), 0.2, 0.1
    )
    crepe = blurred(bust.noise(0.008), 0.002 * bust.unit)
    relief = blurred(0.13 * creases + 0.06 * cords + 0.025 * crepe, bust.softness * bust.unit + 0.3)
    return times(bust.colours, lines * neck * (relief + 0.7 * own.clip(-0.1, 0.05))), 0.4 * lines * neck


def _groove(wave: Floats, width: float) -> Floats:
    """Dark where `wave` crosses 0, and as bright as before on average."""
    groove: Floats = 0.6 * width - np.exp(-np.square(wave / width))
    return groove
