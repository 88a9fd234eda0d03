"""The main figures as a plain table."""

from typing import Any

import pandas as pd

from agelens.files.names import printable

_COLUMNS = {
    "photos": ("photos", "{:d}"),
    "found": ("found", "{:.1%}"),
    "mae": ("error, years", "{:.2f}"),
    "cs5": ("within 5", "{:.1%}"),
    "in_band": ("in band", "{:.1%}"),
    "coverage": ("90% covers", "{:.1%}"),
    "interval_width": ("its width", "{:.1f}"),
    "gender_accuracy": ("gender", "{:.1%}"),
    "recall": ("recall", "{:.3f}"),
    "precision": ("precision", "{:.3f}"),
}


def summary(by_source: dict[str, Any]) -> str:
    cells = {
        title: {printable(name): form.format(each[key]) if key in each else "" for name, each in by_source.items()}
        for key, (title, form) in _COLUMNS.items()
        if any(key in each for each in by_source.values())
    }
    return str(pd.DataFrame(cells).to_string())
