"""The point finder. FG-NET teaches its 68 points; AAF's 49 inner ones, as a side task, teach it all ages."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from torch import Tensor

from agelens.aging.points import COUNT, PointFinder
from agelens.arrays import Floats, Integers
from agelens.vision.decode import decode
from agelens.vision.geometry import mirrored, square_frame, to_frame
from agelens.vision.network import Network
from agelens.vision.view import STANDARD_VIEW
from agelens_train.augment import degraded, jittered, reframed, relit
from agelens_train.datasets.points import INNER_COUNT, aaf_points, fgnet_points
from agelens_train.errors import DataError
from agelens_train.networks.export import in_half_precision, to_onnx
from agelens_train.networks.loop import Sample, Schedule, drawn, train
from agelens_train.networks.mobilenet import Regressor

SCHEDULE = Schedule(steps=2_400, batch=48, learning_rate=1.5e-3, muon_learning_rate=0.004)
VIEW = STANDARD_VIEW.reframed(square_frame((0.5, 0.56), 1.12), side=80)  # wide enough for the chin
_Marked = tuple[bytes, Floats, Floats]  # a file, the finder's frame on it, and its points


def _marked(rows: pd.DataFrame, read: Callable[[Path], Floats | None]) -> list[_Marked]:
    return [
        (path.read_bytes(), VIEW.frame(landmarks), points)
        for path, landmarks in zip(rows["path"], rows["landmarks"], strict=True)
        if (points := read(path)) is not None
    ]


def _mean_shape(faces: Sequence[_Marked], count: int) -> Floats:
    return np.median([to_frame(frame, points) for _, frame, points in faces] or np.zeros((1, count, 2)), axis=0)


def _mirror_order(shape: Floats) -> Integers:
    """Which point each one becomes in a mirror, for any scheme."""
    reflected = shape * (-1, 1) + (2 * shape[:, 0].mean(), 0)
    order: Integers = linear_sum_assignment(cdist(shape, reflected, "sqeuclidean"))[1]
    return order


def _sample(schemes: Sequence[tuple[Sequence[_Marked], Integers, int]], random: np.random.Generator) -> Sample:
    faces, mirror, start = drawn(schemes, random)
    file, frame, points = drawn(faces, random)
    frame = jittered(frame, random, 1.3)
    if random.random() < 0.5:
        frame, points = mirrored(frame), points[mirror]
    target = np.full((COUNT + INNER_COUNT, 2), math.nan, np.float32)
    target[start : start + len(points)] = to_frame(frame, points)
    photo = decode(file)
    crop = degraded(relit(photo.crop(frame, VIEW.side), random), random, 0.08)
    return reframed(crop, photo, frame, random, (0.19, 0.19, 0.15, 0.2)), target.ravel()


def _loss(output: Tensor, target: Tensor) -> dict[str, Tensor]:
    known = ~target.isnan()
    return {"points": 30 * ((output - target.nan_to_num()).abs() * known).sum() / known.sum()}


def train_point_finder(rows: pd.DataFrame, folder: Path, schedule: Schedule, pretrained: bool) -> PointFinder:
    whole, inner = _marked(rows, fgnet_points), _marked(rows, aaf_points)
    if not whole:
        raise DataError("The point finder needs photos with 68 points, laid out as FG-NET's images/ and points/.")
    means = _mean_shape(whole, COUNT), _mean_shape(inner, INNER_COUNT)
    schemes = [
        (faces, _mirror_order(mean), start)
        for faces, mean, start in zip((whole, inner), means, (0, COUNT), strict=True)
        if faces
    ]
    model = Regressor(VIEW.side, torch.from_numpy(np.vstack(means).ravel()).float(), pretrained)
    trained = train(model, partial(_sample, schemes), _loss, schedule, folder / "points.pt")
    return PointFinder(Network(in_half_precision(to_onnx(trained, VIEW.side))), VIEW)
