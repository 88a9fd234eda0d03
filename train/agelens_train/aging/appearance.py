"""Builds an appearance model: Procrustes, warp, a PCA each on shape and texture, then one on both."""

import numpy as np
from scipy import linalg
from scipy.spatial import Delaunay

from agelens.aging.appearance import AppearanceModel, ShapeFrame
from agelens.aging.points import PUPILS
from agelens.arrays import Floats
from agelens.vision.geometry import fitted_frame, to_photo

PARAMETERS = 200
_PUPILS_AT = np.array([[0.36, 0.47], [0.64, 0.47]])  # leaves room for the forehead and a rim
_SHAPE_MODES, _TEXTURE_MODES = 50, 250


def procrustes_frame(shapes: Floats) -> ShapeFrame:
    points = shapes @ (1, 1j)
    points = points - points.mean(axis=1, keepdims=True)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    # The full Procrustes mean of plane shapes is the leading eigenvector of their complex scatter.
    mean = np.linalg.eigh(points.T @ points.conj())[1][:, -1]
    flat = np.column_stack([mean.real, mean.imag])
    placed = to_photo(fitted_frame(flat[PUPILS], _PUPILS_AT), flat)
    return ShapeFrame(placed, Delaunay(placed).simplices)


def _modes(centred: Floats, count: int) -> Floats:
    """Leading principal axes as rows, through the smaller of the two Gram matrices."""
    wide = len(centred) < centred.shape[1]
    variances, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    kept = np.flatnonzero(variances > 1e-5 * variances[-1])[::-1][:count]
    modes: Floats = (vectors[:, kept] / np.sqrt(variances[kept])).T @ centred if wide else vectors[:, kept].T
    return modes


def appearance_model(frame: ShapeFrame, vectors: Floats) -> AppearanceModel:
    """`vectors` are the faces' `frame.vector`."""
    mean = vectors.mean(axis=0)
    shapes, textures = np.hsplit(vectors - mean, [frame.mean_shape.size])
    weight = float(np.linalg.norm(textures) / np.linalg.norm(shapes))
    shape_modes, texture_modes = _modes(shapes, _SHAPE_MODES), _modes(textures, _TEXTURE_MODES)
    combined = _modes(np.hstack([weight * shapes @ shape_modes.T, textures @ texture_modes.T]), PARAMETERS)
    modes = combined @ linalg.block_diag(shape_modes, texture_modes)
    return AppearanceModel(frame, mean, weight, modes.astype(np.float16))
