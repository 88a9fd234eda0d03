"""agelens: the age and apparent gender of each face in a photo, with calibrated error bars."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from app.errors import AgelensError
from app.limits import Limits
from app.results import Face, Prediction

if TYPE_CHECKING:
    from app.pipeline import Estimator
    from app.progression import Progressor

__all__ = ["AgelensError", "Estimator", "Face", "Limits", "Prediction", "Progressor"]
_ON_FIRST_USE = {"Estimator": "app.pipeline", "Progressor": "app.progression"}


def __getattr__(name: str) -> Any:
    """A program pays for importing only what it uses."""
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'app' has no attribute {name!r}")
    return getattr(import_module(_ON_FIRST_USE[name]), name)
