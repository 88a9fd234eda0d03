"""Figures from a table of predictions beside labels. Bands count only where they decide the question."""

from typing import Any

import numpy as np
import pandas as pd

from agelens.answer import CONFIDENT_WITHIN
from agelens.arrays import Floats
from agelens_train.datasets.labels import ADULT, GENDERS, teenage_minors

CHALLENGE_AGES = (18, 21, 25)
AGE_BANDS = {"0-2": 0, "3-12": 3, "13-17": 13, "18-29": 18, "30-44": 30, "45-59": 45, "60+": 60}
CS_YEARS = np.arange(1, 16)
_RESAMPLES = 400


def cumulative_score(errors: Floats) -> Floats:
    """The share of faces within 1, 2, ... 15 years."""
    shares: Floats = (np.asarray(errors)[:, None] <= CS_YEARS).mean(axis=0)
    return shares


def units(rows: pd.DataFrame) -> pd.Series:
    """What the bootstrap draws: a group, or a photo that is in none."""
    return (rows["source"] + "/" + rows["group"]).where(rows["group"] != "", rows["path"].map(str))


def age_outcomes(rows: pd.DataFrame) -> pd.DataFrame:
    """How each estimate and its interval fared; NaN where the label cannot tell."""
    exact = rows["low"] == rows["high"]
    error = (rows["years"] - rows["low"]).abs().where(exact)
    return rows.assign(
        error=error,
        bias=(rows["years"] - rows["low"]).where(exact),
        close=(error <= CONFIDENT_WITHIN).where(exact).astype(float),
        covered=rows["low"].between(rows["from"], rows["to"]).where(exact).astype(float),
        width=rows["to"] - rows["from"],
        in_band=rows["years"].between(rows["low"] - 0.5, rows["high"] + 0.5).where(~exact).astype(float),
    )


def scored(answers: pd.DataFrame) -> pd.DataFrame:
    """The rows with a face, and each one's outcomes; NaN where its labels cannot tell."""
    rows = age_outcomes(answers[answers["years"].notna()])
    exact_ages = rows["low"].where(rows["low"] == rows["high"])
    return rows.assign(
        gender_right=((rows["male"] > 0.5) == rows["gender"]).where(rows["gender"].notna()).astype(float),
        gender_confidence=np.maximum(rows["male"], 1 - rows["male"]),
        is_adult=(rows["low"] >= ADULT).where((rows["low"] >= ADULT) | (rows["high"] < ADULT)).astype(float),
        age_band=pd.cut(exact_ages, [*AGE_BANDS.values(), np.inf], right=False, labels=list(AGE_BANDS)),
        gender_label=rows["gender"].map(dict(enumerate(GENDERS))),
    )


def interval(values: pd.Series, units: pd.Series) -> list[float]:
    """A 95% bootstrap interval of the mean. Photos of one group are drawn together."""
    by_unit = values.groupby(units).agg(["sum", "count"]).query("count > 0").to_numpy()
    random = np.random.default_rng(0)
    draws = (by_unit[random.integers(len(by_unit), size=len(by_unit))].sum(axis=0) for _ in range(_RESAMPLES))
    return [float(end) for end in np.percentile([total / count for total, count in draws], [2.5, 97.5])]


def error_change(first: pd.DataFrame, second: pd.DataFrame) -> dict[str, Any]:
    """The second's error less the first's, on the rows that both have scored."""
    if (change := (second["error"] - first["error"]).dropna()).empty:
        return {}
    return {"mae": change.mean(), "mae_interval": interval(change, first["unit"])}


# Each probability that the service gives, and the outcome that it predicts.
PROBABILITIES = {
    "gender": ("gender_confidence", "gender_right"),
    "confidence": ("confidence", "close"),
    "at_least": ("adult", "is_adult"),
}


def reliability(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """For each tenth of probability: how much was promised, how much came true, and the faces."""
    promised, happened = PROBABILITIES[name]
    known = rows[rows[happened].notna()]
    tenths = known.groupby((known[promised] * 10).clip(upper=9.5).astype(int))
    return tenths.agg(promised=(promised, "mean"), happened=(happened, "mean"), faces=(happened, "size"))


def age_figures(rows: pd.DataFrame) -> dict[str, Any]:
    figures: dict[str, Any] = {"faces": len(rows)}
    if rows["error"].notna().any():
        figures |= {
            "mae": rows["error"].mean(),
            "mae_interval": interval(rows["error"], rows["unit"]),
            "bias": rows["bias"].mean(),
            "coverage": rows["covered"].mean(),
        }
    return figures | _means(rows, interval_width="width", in_band="in_band")


def _means(rows: pd.DataFrame, **columns: str) -> dict[str, Any]:
    return {name: rows[column].mean() for name, column in columns.items() if rows[column].notna().any()}


def _core(rows: pd.DataFrame) -> dict[str, Any]:
    return age_figures(rows) | _means(rows, gender_accuracy="gender_right")


def _by(rows: pd.DataFrame, column: str) -> dict[str, Any]:
    """`matched_ratio` is a group's error over what all faces of the same ages show."""
    usual = rows.groupby("age_band", observed=True)["error"].transform("mean")
    figures = {}
    for name, part in rows[rows[column] != ""].groupby(column, observed=True):
        figures[str(name)] = _core(part)
        if column != "age_band" and usual[part.index].sum() > 0:
            figures[str(name)]["matched_ratio"] = part["error"].sum() / usual[part.index].sum()
    return figures


def _challenge(rows: pd.DataFrame) -> dict[str, Any]:
    low, high = rows["low"].to_numpy(), rows["high"].to_numpy()
    teens, adults = rows["years"][teenage_minors(low, high)], rows["years"][low >= ADULT]
    if teens.empty or adults.empty:
        return {}
    return {
        str(age): {"teens": len(teens), "teens_passed": (teens >= age).mean(), "adults_refused": (adults < age).mean()}
        for age in CHALLENGE_AGES
    }


def figures(answers: pd.DataFrame) -> dict[str, Any]:
    rows = scored(answers)
    found = {"photos": len(answers), "found": len(rows) / len(answers)} | _core(rows)
    if "mae" in found:
        found["cs"] = cumulative_score(rows["error"].dropna().to_numpy()).tolist()
        found["cs5"], found["cs5_interval"] = rows["close"].mean(), interval(rows["close"], rows["unit"])
    tables = {name: reliability(rows, name) for name in PROBABILITIES}
    found["calibration_error"] = {
        name: np.average((table["promised"] - table["happened"]).abs(), weights=table["faces"])
        for name, table in tables.items()
        if len(table)
    }
    groups = {"by_age": "age_band", "by_gender": "gender_label", "by_ethnicity": "ethnicity"}
    found |= {name: _by(rows, column) for name, column in groups.items()} | {"challenge": _challenge(rows)}
    return {name: rounded(value) for name, value in found.items() if not isinstance(value, dict) or value}


def rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [rounded(item) for item in value]
    return round(float(value), 4) if isinstance(value, float) else value
