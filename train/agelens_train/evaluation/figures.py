"""Plots, drawn without a screen or pyplot's shared state."""

import base64
import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib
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
