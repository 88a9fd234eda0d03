"""What a run counts, and the summary that it ends with."""

from bisect import bisect_right
from collections import Counter
from itertools import pairwise

from agelens.bulk.formats import Outcome, omitted_faces
from agelens.errors import AgelensError

_BAND_STARTS = (0, 13, 18, 30, 45, 60)
_BANDS = (*(f"{start}-{end - 1}" for start, end in pairwise(_BAND_STARTS)), f"{_BAND_STARTS[-1]}+")
_GENDERS = ("female", "male")


def tally(outcome: Outcome) -> Counter[str]:
    if isinstance(outcome, AgelensError):
        return Counter(files=1, unreadable=1)
    counts = Counter(files=1)
    for face in outcome.faces:
        counts[f"{_BANDS[bisect_right(_BAND_STARTS[1:], face.age.years)]}/{face.gender.label}"] += 1
    if omitted_faces(outcome):
        counts["with_omitted"] = 1
    elif not outcome.faces:
        counts["no_face"] = 1
    return counts


def summary(counts: Counter[str]) -> str:
    rows = {band: [counts[f"{band}/{gender}"] for gender in _GENDERS] for band in _BANDS}
    rows["all"] = [sum(column) for column in zip(*rows.values(), strict=True)]
    lines = [
        f"{counts['files']:,} files: {counts['no_face']:,} with no face, {counts['with_omitted']:,} with omitted "
        f"faces, {counts['unreadable']:,} unreadable.",
        "Faces by estimated age" + "".join(f"{title:>10}" for title in (*_GENDERS, "all")),
        *(f"{band:>22}" + "".join(f"{each:>10,}" for each in (*row, sum(row))) for band, row in rows.items()),
    ]
    return "\n".join(lines if any(rows["all"]) else lines[:1])
