"""Where the bundles that have a name are kept."""

import os
from pathlib import Path

from agelens.errors import BundleError

_IN_WHEEL = Path(__file__).parents[1] / "models"
SHIPPED = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[3] / "models"
DEFAULT = SHIPPED / "default"
LARGE_PARTS = SHIPPED / "large"  # all of `large` that is ours; `agelens pull` adds the rest
NETWORK_SOURCE = "network.json"


def pulled_large() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("agelens", appauthor=False) / "large"


def located(model: str | os.PathLike[str] | None) -> Path:
    """A folder, or else the name of a bundle."""
    path = Path(model or DEFAULT)
    if path.is_dir():
        return path
    if str(path) == "large":
        if not (pulled := pulled_large()).is_dir():
            raise BundleError("The large bundle is not on this machine yet. Run `agelens pull large` once.")
        return pulled
    return DEFAULT if str(path) == "default" else path
