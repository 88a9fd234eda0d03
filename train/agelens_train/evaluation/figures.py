"""Plots, drawn without a screen or pyplot's shared state."""

import base64
import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from agelens.arrays import Floats
from agelens_train.evaluation.metrics import CS_YEARS, cumulative_score

_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}


@contextmanager
def panels(count: int, width: float = 3.8) -> Iterator[tuple[Figure, list[Any]]]:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(width * count, 3.2), dpi=110, layout="constrained")
        yield figure, list(figure.subplots(1, count, squeeze=False)[0])


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def embedded(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return data_uri(picture.getvalue(), "image/png")


def plot_cumulative_scores(axes: Any, errors: Mapping[str, Floats]) -> None:
    for name, values in errors.items():
        axes.plot(CS_YEARS, 100 * cumulative_score(values), marker=".", label=name)
    axes.set(xlabel="Error, years", ylabel="Faces within it, %", title="Cumulative score")
    axes.legend(frameon=False)


def plot_trade_off(axes: Any, name: str, curve: pd.DataFrame, checks: Mapping[str, Any]) -> None:
    """`curve` is from `trade_off`; `checks` from `age_check`."""
    percent = 100 * curve
    (line,) = axes.plot(percent["refused"], percent["passed"], label=name)
    axes.fill_between(percent["refused"], percent["low"], percent["high"], color=line.get_color(), alpha=0.15, lw=0)
    for rate, check in checks.items():
        point = [100 * check[key] for key in ("adults_refused", "teens_passed")]
        ends = [100 * np.array(check[f"{key}_interval"]) for key in ("adults_refused", "teens_passed")]
        across, up = np.abs(np.array(ends) - np.array(point)[:, None])[:, :, None]
        axes.errorbar(*point, xerr=across, yerr=up, marker="o", markersize=4, color=line.get_color(), linewidth=1)
        axes.annotate(f"false_pass={rate}", point, (4, 4), textcoords="offset points", color=line.get_color())
    axes.set(xlabel="Adults refused, %", ylabel="13-17-year-olds passed, %", xlim=(0, 100), ylim=(0, 100))
    axes.set_title("The age check at 18")
    axes.legend(frameon=False)
