"""The same lines age one photo by ten years and another by forty. A trial on a small copy tells which kind this is."""

import cv2
import numpy as np

from agelens.aging.model import AgingModel
from agelens.aging.render import rendered
from agelens.aging.subject import Subject
from agelens.pipeline import Estimator
from agelens.results import Options
from agelens.vision.detect import Detection
from agelens.vision.geometry import fitted_frame, square_frame, to_frame, within
from agelens.vision.photo import Photo

_YEARS = 30
_SIDE = 112
_FACE = square_frame((0.5, 0.55), 1)  # in the aging model's unit square
_TRUST, _MOST_LEAD = 1.1, 14


def trial_gain(estimator: Estimator, model: AgingModel, subject: Subject) -> float:
    """The years that the estimate gains when the face alone is aged by a fixed step."""
    frame = within(fitted_frame(model.sheet.mean_shape, subject.points), _FACE)
    small = Photo.of(subject.photo.crop(frame, _SIDE, cv2.BORDER_REPLICATE))
    points, landmarks = (to_frame(frame, each) * _SIDE for each in (subject.points, subject.landmarks))
    aged = rendered(small, points, model.sheet, model.change(subject.years, subject.years + _YEARS, subject.male))
    (face,) = estimator.estimate(Photo.of(aged), [Detection(np.array([0, 0, _SIDE, _SIDE]), 1.0, landmarks)], Options())
    return face.age.years - subject.years


def lead(estimator: Estimator, model: AgingModel, subject: Subject, step: float) -> float:
    """By how many years this face would look too old after aging by `step`. Going younger needs no correction."""
    if not model.head or step <= 0:
        return 0.0
    excess = trial_gain(estimator, model, subject) - np.interp(subject.years, model.head.ages, model.head.trial_gain)
    return float(np.clip(_TRUST * excess, -_MOST_LEAD, _MOST_LEAD)) * min(step / _YEARS, 1)
