"""Ages, genders and splits as people type them. A ValueError says why a cell cannot be used."""

import math
import re
import unicodedata

import numpy as np
from scipy.ndimage import gaussian_filter1d

from agelens.arrays import Floats

OLDEST = 120
ADULT = 18
_OPEN_BAND_ENDS_AT = 100
_EVEN_UP_TO = 60  # beyond this age people grow fewer, and so does the mix
_NUMBER = r"(\d+(?:[.,]\d+)?)"
_UNIT = r"(?:\s*(?:years?|yrs?|y)(?: old)?)?"
_DATE = re.compile(r"\d+[-/. ][a-z]{3}\b|[a-z]{3}[-/. ]\d+|\d+[-/.]\d+[-/.]\d+")
GENDERS = ("female", "male")  # a gender's number is its place here
_GENDER_WORDS = {
    **dict.fromkeys(("f", "female", "w", "woman", "girl"), 0.0),
    **dict.fromkeys(("m", "male", "man", "boy"), 1.0),
}
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_BLANKS = frozenset({"-", "?", "na", "n/a", "#n/a", "nan", "none", "null", "unknown"})


def word(cell: str) -> str:
    """One spelling for cells that read alike; empty for any that means "no value"."""
    text = " ".join(unicodedata.normalize("NFKC", cell).lower().split()).lstrip("'").rstrip(".")
    return "" if text in _BLANKS else text


def parse_age(cell: str) -> tuple[float, float]:
    """The lowest and highest age that the cell allows; they are equal unless it is a band."""
    if not (text := word(cell)):
        raise ValueError("the age is missing")

    def numbers(pattern: str) -> list[float]:
        match = re.fullmatch(pattern + _UNIT, text)
        return [float(part.replace(",", ".")) for part in match.groups() if part] if match else []

    if exact := numbers(rf"\+?{_NUMBER}"):
        low = high = exact[0]
    elif band := numbers(rf"{_NUMBER}\s*(?:[-\u2010-\u2015\u2212]|to)\s*{_NUMBER}"):
        low, high = band
    elif start := numbers(rf"(?:{_NUMBER}\s*\+|(?:>=?|over|more than)\s*{_NUMBER})"):
        low, high = start[0], max(start[0], _OPEN_BAND_ENDS_AT)
    elif end := numbers(rf"(?:<|under)\s*{_NUMBER}"):
        low, high = 0.0, end[0] - 1
    elif _DATE.match(text):
        raise ValueError(f"the age {cell!r} is a date; a spreadsheet does that to bands, so format the column as text")
    else:
        raise ValueError(f"the age {cell!r} is neither a number nor a band such as 20-29 or 70+")
    if not low <= high <= OLDEST:
        raise ValueError(f"the age {cell!r} does not run upwards within 0 to {OLDEST}")
    return low, high


def parse_gender(cell: str) -> float:
    if not word(cell):
        return math.nan
    if word(cell) not in _GENDER_WORDS:
        raise ValueError(f"the gender {cell!r} is not female, male, F, M or blank")
    return _GENDER_WORDS[word(cell)]


def parse_split(cell: str) -> str:
    if not word(cell):
        return ""
    if word(cell) not in _SPLIT_WORDS:
        raise ValueError(f"the split {cell!r} is not train, val, test or blank")
    return _SPLIT_WORDS[word(cell)]


def teenage_minors(low: Floats, high: Floats) -> Floats:
    """Whose label lies within 13 to 17: the faces that it matters most not to take for adults."""
    return (low >= 13) & (high < ADULT)


def _rarity(low: Floats, high: Floats, up_to: int) -> Floats:
    """For each face, one over how many are of about its age; a band's face is spread over the band."""
    first, last = (end.clip(max=100).astype(int) for end in (low, high))
    share = 1 / (last - first + 1)
    faces = (np.bincount(first, share, 102) - np.bincount(last + 1, share, 102)).cumsum()[:101]
    rare: Floats = 1 / (gaussian_filter1d(faces, 2) + len(low) / 400)[((first + last) // 2).clip(max=up_to)]
    return rare


def draw_shares(low: Floats, high: Floats, balance: float, up_to: int = 100) -> Floats:
    """How often to train on each face. `balance` 0 keeps the data's ages, and 1 draws all ages alike.

    Faces older than `up_to` are drawn as often as one of that age.
    """
    shares: Floats = _rarity(low, high, up_to) ** balance
    shares /= shares.sum()
    return shares


def even_mix(low: Floats, high: Floats) -> Floats:
    """Weights, 1 on average, under which every age up to 60 is as common as any other."""
    return draw_shares(low, high, 1, _EVEN_UP_TO) * len(low)


def calibration_mix(low: Floats, high: Floats) -> Floats:
    """`even_mix`, but even in log(age + 5) below 18, because errors there grow in proportion to age.

    Counted in years, children would fall under their intervals twice as often as stated.
    """
    weights: Floats = even_mix(low, high) / (((low + high) / 2).clip(max=ADULT) + 5)
    weights /= weights.mean()
    return weights
