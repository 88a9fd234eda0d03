"""How often decisions about being 18 go wrong: the age check, and the search for photos that may show a minor."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from agelens.errors import OptionError
from agelens.predictors.calibration import Calibration
from agelens_train.datasets.labels import ADULT, teenage_minors
from agelens_train.evaluation.metrics import interval, scored

FALSE_PASS_RATES = (0.02, 0.05, 0.1)
SURE_ADULT = (0.9, 0.95, 0.99)  # P(at least 18) under which a photo is flagged
_PLAINLY_ADULT = 30
_CURVE_POINTS = 25


def pass_marks(calibration: Calibration) -> dict[float, float]:
    """The margin to exceed, for each rate that the bundle supports."""
    marks = {}
    for rate in FALSE_PASS_RATES:
        with suppress(OptionError):
            marks[rate] = calibration.pass_marks([ADULT], rate).item()
    return marks


def share_interval(happened: pd.Series, units: pd.Series) -> list[float]:
    """The bootstrap's, widened to Wilson's: the bootstrap alone is far too sure of a share near none or all."""
    wilson = binomtest(int(happened.sum()), len(happened)).proportion_ci(method="wilson")
    low, high = interval(happened.astype(float), units)
    return [min(low, float(wilson.low)), max(high, float(wilson.high))]


def _share(name: str, happened: pd.Series, rows: pd.DataFrame) -> dict[str, Any]:
    return {name: happened.mean(), f"{name}_interval": share_interval(happened, rows["unit"])} if len(rows) else {}


def _teens_and_adults(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    return rows[teenage_minors(rows["low"].to_numpy(), rows["high"].to_numpy())], rows[rows["low"] >= ADULT]


def age_check(answers: pd.DataFrame, marks: Mapping[float, float]) -> dict[str, Any]:
    """By false_pass, over the photos in which a face was found."""
    teens, adults = _teens_and_adults(scored(answers))
    older = adults[adults["low"] >= _PLAINLY_ADULT]
    return {
        str(rate): {"teens": len(teens), "adults": len(adults), "over_30s": len(older)}
        | _share("teens_passed", teens["margin"] > mark, teens)
        | _share("adults_refused", adults["margin"] <= mark, adults)
        | _share("over_30s_passed", older["margin"] > mark, older)
        for rate, mark in marks.items()
        if len(teens) or len(adults)
    }


def trade_off(rows: pd.DataFrame) -> pd.DataFrame:
    """For marks from lax to strict, the adults `refused`, and the teenagers `passed` with its `low` and `high`."""
    teens, adults = _teens_and_adults(rows)
    points = []
    if len(teens) and len(adults):
        shares = np.linspace(0, 1, _CURVE_POINTS)
        for mark in np.union1d(teens["margin"].quantile(shares), adults["margin"].quantile(shares)):
            passed = teens["margin"] > mark
            points.append(((adults["margin"] <= mark).mean(), passed.mean(), *share_interval(passed, teens["unit"])))
    return pd.DataFrame(points, columns=["refused", "passed", "low", "high"])


def minor_search(answers: pd.DataFrame) -> dict[str, Any]:
    """By threshold, over all photos. One with no face is flagged, except in the figures that end in `_faces_only`."""
    minors, adults = answers[answers["high"] < ADULT], answers[answers["low"] >= ADULT]
    if minors.empty:
        return {}
    return {
        str(sure): {"minors": len(minors), "adults": len(adults)}
        | _share("minors_missed", minors["adult"] >= sure, minors)
        | _share("adults_flagged", ~(adults["adult"] >= sure), adults)
        | _share("minors_missed_faces_only", ~(minors["adult"] < sure), minors)
        | _share("adults_flagged_faces_only", adults["adult"] < sure, adults)
        for sure in SURE_ADULT
    }
