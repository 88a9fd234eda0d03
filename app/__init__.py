"""agelens: the age and apparent gender of each face in a photo, with calibrated error bars."""

from app.errors import AgelensError
from app.limits import Limits
from app.pipeline import Estimator
from app.progression import Progressor
from app.results import Face, Prediction

__all__ = ["AgelensError", "Estimator", "Face", "Limits", "Prediction", "Progressor"]
