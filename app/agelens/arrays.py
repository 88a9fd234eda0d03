"""Names for the arrays that pass between stages, and the step from logits to chances."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]  # uint8, (height, width, 3), RGB
Floats = NDArray[Any]
Integers = NDArray[Any]
Records = NDArray[Any]  # structured: one row a face, read by column name


def logistic(logits: Floats) -> Floats:
    chances: Floats = 0.5 + 0.5 * np.tanh(logits / 2)
    return chances
