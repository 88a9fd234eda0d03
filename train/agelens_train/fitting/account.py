"""What `fit` used and what it gained, to store and to print."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import pandas as pd

from agelens.files.names import printable
from agelens_train.datasets.columns import Columns
from agelens_train.evaluation.summary import held_out_summary


def data_used(rows: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """By source: the photos, the people who are named, and the photos that name nobody."""
    return {
        str(source): {"photos": len(names), "people": names[names != ""].nunique(), "unnamed": int((names == "").sum())}
        for source, names in rows.groupby("source", sort=False)["group"]
    }


def with_columns(used: Mapping[str, dict[str, Any]], columns: Mapping[str, Columns]) -> dict[str, Any]:
    return {name: each | ({"columns": asdict(columns[name])} if name in columns else {}) for name, each in used.items()}


def account(used: Mapping[str, Any], held_out: Mapping[str, Any] | None) -> str:
    lines = [printable(line) for source, each in used.items() for line in _source_lines(source, each)]
    unfair = "There are no held-out figures: they need photos that the base was not fitted on."
    return "\n".join([*lines, "", held_out_summary(held_out) if held_out else unfair])


def _source_lines(source: str, used: Mapping[str, Any]) -> Iterator[str]:
    people = f" of {used['people']:,} people or groups" if used["people"] else ""
    yield f"{source}: used {used['photos']:,} photos{people}."
    if columns := used.get("columns"):
        titles = (title if title.lower() == name else f"{title} (as {name})" for name, title in columns["used"].items())
        yield f"  Columns used: {', '.join(titles)}. Ignored: {', '.join(columns['ignored']) or 'none'}."
    if used["unnamed"]:
        yield (
            f"  {used['unnamed']:,} photos name no person, so each counts as another. If people repeat, the figures "
            "flatter: give a column that says who is shown, with --person."
        )
