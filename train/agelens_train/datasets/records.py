"""What a reader makes of one row or file."""

import math
from pathlib import Path
from typing import NamedTuple


class Record(NamedTuple):
    path: Path
    low: float  # the age, or the ends of its band
    high: float
    gender: float = math.nan  # 0 female, 1 male
    ethnicity: str = ""
    group: str = ""
    split: str = ""


class Skipped(NamedTuple):
    where: str
    reason: str
