"""The main figures as plain tables."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from agelens.files.names import printable
from agelens_train.evaluation.seen import Seen

_Columns = dict[str, tuple[str, str]]  # a figure's title and format
_MAIN: _Columns = {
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
_AGE_CHECK: _Columns = {
    "teens": ("aged 13-17", "{:d}"),
    "teens_passed": ("of them passed", "{:.1%}"),
    "teens_passed_interval": ("95% interval", "{0[0]:.1%} to {0[1]:.1%}"),
    "adults_refused": ("adults refused", "{:.1%}"),
    "over_30s_passed": ("over-30s passed", "{:.1%}"),
}
_MINOR_SEARCH: _Columns = {
    "minors": ("minors", "{:d}"),
    "minors_missed": ("missed", "{:.1%}"),
    "minors_missed_faces_only": ("missed or no face", "{:.1%}"),
    "adults_flagged": ("adults flagged", "{:.1%}"),
}
_DECISIONS = {
    "age_check": ("The age check at 18, by false_pass:", _AGE_CHECK),
    "minor_search": ("Flagging photos with no face, or with P(at least 18) under a threshold:", _MINOR_SEARCH),
}


def _table(rows: Mapping[str, Any], columns: _Columns) -> str:
    cells = {
        title: {printable(name): form.format(each[key]) if key in each else "" for name, each in rows.items()}
        for key, (title, form) in columns.items()
        if any(key in each for each in rows.values())
    }
    return str(pd.DataFrame(cells).to_string())


def summary(by_source: Mapping[str, Any]) -> str:
    tables = [_table(by_source, _MAIN)]
    for key, (title, columns) in _DECISIONS.items():
        if rows := {f"{name}, {at}": row for name, each in by_source.items() for at, row in each.get(key, {}).items()}:
            tables.append(f"{title}\n{_table(rows, columns)}")
    return "\n\n".join(tables)


def held_out_summary(figures: Mapping[str, Any]) -> str:
    before = figures.get("before")
    rows = {f"before ({before['model']})": before, "after": figures} if before else {"after": figures}
    lines = ["On photos held out while fitting:", _table(rows, _MAIN)]
    if change := figures.get("change"):
        low, high = change["mae_interval"]
        lines.append(f"The error changed by {change['mae']:+.2f} years (95% interval {low:+.2f} to {high:+.2f}).")
    return "\n".join(lines)


def seen_summary(model: str, seen: Seen, none_left: bool = False) -> str:
    photos = ", ".join(f"{count:,} photos of {source}" for source, count in seen.photos.items())
    said = printable(f"Left out {photos}: {model} was fitted on them, so they would flatter it.")
    if not none_left:
        return said
    said += "\nNo photo is left to score. Give other photos, or mark some rows as test before fitting."
    return f"{said}\n\n{held_out_summary(seen.held_out)}" if seen.held_out else said
