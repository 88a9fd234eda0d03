"""Extends the mean shape with a forehead and a rim."""

import numpy as np
from scipy.spatial import Delaunay

from agelens.aging.points import BROWS, JAW, PUPILS
from agelens.aging.skin import FOREHEAD, Sheet
from agelens.arrays import Floats

_FOREHEAD_HEIGHT = 0.95  # above the pupils, in distances between them
_RIM = 1.27


def sheet_around(mean_shape: Floats) -> Sheet:
    right, left = mean_shape[PUPILS]
    centre, reach = (right + left) / 2, np.ptp(mean_shape[JAW, 0]) / 2
    arc = np.linspace(0, np.pi, FOREHEAD.stop - FOREHEAD.start + 2)[1:-1]
    # Squarer than an ellipse, as a hairline is.
    bulge = np.column_stack([np.sign(np.cos(arc)) * np.abs(np.cos(arc)) ** 0.8, -(np.sin(arc) ** 0.8)])
    forehead = centre + bulge * (0.97 * reach, _FOREHEAD_HEIGHT * (left[0] - right[0]))
    outline = np.vstack([mean_shape[JAW], forehead])
    rim = outline.mean(axis=0) + _RIM * (outline - outline.mean(axis=0))

    guides = np.zeros(len(mean_shape))
    guides[JAW], guides[[*BROWS[0], *BROWS[1], *PUPILS]] = 1, 1
    mixes = [_affine_mix(mean_shape, guides, point) for point in np.vstack([forehead, rim])]
    extension = np.vstack([np.eye(len(mean_shape)), mixes])
    return Sheet(mean_shape, extension, Delaunay(extension @ mean_shape).simplices)


def _affine_mix(shape: Floats, guides: Floats, point: Floats) -> Floats:
    """Weights that carry `point` along with the affine motion of the guides near it."""
    weights = guides / (np.square(shape - point).sum(axis=1) + 0.003)
    design = np.column_stack([shape, np.ones(len(shape))])
    mix: Floats = np.append(point, 1) @ np.linalg.solve(design.T * weights @ design, design.T * weights)
    return mix
