"""Age progression as published, for comparison: the face is replaced by the appearance model's rendering of it."""

import numpy as np

from agelens.aging.model import AgingModel
from agelens.aging.render import Change
from agelens.arrays import Floats
from agelens.vision.photo import Photo
from agelens_train.errors import DataError


def plain_change(model: AgingModel, photo: Photo, points: Floats, target: float) -> Change:
    if model.paper is None:
        raise DataError("This bundle lacks the paper's aging table. `agelens-train appearance` builds one.")
    frame, table = model.appearance.frame, model.paper.table
    parameters = model.appearance.fit(photo, points, symmetric=False)[: table.shape[1]]
    estimate = model.paper.function.predict(parameters[None])[0]
    now, then = (table[int(np.clip(round(age), 0, len(table) - 1))] for age in (estimate, target))
    shape, texture = model.appearance.change(parameters + then - now)
    mean_shape, mean_texture = np.split(model.appearance.mean, [shape.size])
    own = frame.levels(*frame.grey_close_up(photo, points))
    new = np.maximum((mean_texture + texture) * own.std() + own.mean(), 0)
    shading = np.repeat(model.on_sheet(np.log((new + 12) / (own + 12))), 3, axis=2)
    shift = mean_shape.reshape(-1, 2) + shape - frame.shape(points)
    return Change(shift, shading, np.zeros_like(shading[..., 0]), model.hue_share)
