"""Where the bundles that have a name are kept."""

import os
from pathlib import Path

_IN_WHEEL = Path(__file__).parents[1] / "models"
SHIPPED = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[3] / "models"
DEFAULT = SHIPPED / "default"


def located(model: str | os.PathLike[str] | None) -> Path:
    """A folder, or else the name of a bundle."""
    path = Path(model or DEFAULT)
    return DEFAULT if str(path) == "default" and not path.is_dir() else path
