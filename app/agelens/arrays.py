"""Names for the arrays that pass between stages."""

from typing import Any

from numpy.typing import NDArray

Pixels = NDArray[Any]  # uint8, (height, width, 3), RGB
Floats = NDArray[Any]
Integers = NDArray[Any]
