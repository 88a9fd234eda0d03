"""agelens: the age and apparent gender of each face in a photo, with calibrated error bars."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agelens.errors import AgelensError
from agelens.limits import Limits
from agelens.results import Face, PersonPrediction, Prediction, Track

if TYPE_CHECKING:
    from agelens.aging.progressor import Progressor
    from agelens.pipeline import Estimator

__version__ = "0.2.0"
__all__ = [
    "AgelensError", "Estimator", "Face", "Limits", "PersonPrediction", "Prediction", "Progressor", "Track",
    "__version__",
]  # fmt: skip
_ON_FIRST_USE = {"Estimator": "agelens.pipeline", "Progressor": "agelens.aging.progressor"}


def __getattr__(name: str) -> Any:
    """A program pays for importing only what it uses."""
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'agelens' has no attribute {name!r}")
    return getattr(import_module(_ON_FIRST_USE[name]), name)
