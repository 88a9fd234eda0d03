"""One self-contained HTML page on one bundle, or two side by side."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from PIL import Image

from agelens.files.names import printable
from agelens.vision.decode import decode
from agelens.vision.geometry import square_frame
from agelens_train.evaluation.decisions import trade_off
from agelens_train.evaluation.evaluate import POOLED, Evaluation, sets
from agelens_train.evaluation.figures import data_uri, embedded, panels, plot_cumulative_scores, plot_trade_off
from agelens_train.evaluation.metrics import PROBABILITIES, error_change, reliability, scored
from agelens_train.evaluation.seen import Seen

_WORST = 12


def report(evaluations: Sequence[Evaluation], seen: Mapping[str, Seen]) -> str:
    tables = [{name: scored(part) for name, part in sets(each.answers).items()} for each in evaluations]
    sections = {}
    for source in evaluations[0].figures:
        figures = [(each.model, each.figures[source]) for each in evaluations if source in each.figures]
        parts = [table[source] for table in tables if source in table]  # scenes have none
        shown = {model: part for (model, _), part in zip(figures, parts, strict=False) if len(part)}
        sections[source] = {
            "models": figures,
            "change": error_change(*parts) if len(parts) == 2 else {},
            "plots": _plots(shown),
            "trade_off": _trade_off(shown, dict(figures)),
            "worst": _worst(parts[0]) if parts and source != POOLED else [],
        }
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return pages.get_template("report.html").render(
        models=[each.model for each in evaluations],
        sections=sections,
        seen=seen,
        unreadable=[(printable(where), reason) for where, reason in evaluations[0].unreadable],
    )


def _plots(by_model: dict[str, pd.DataFrame]) -> dict[str, str]:
    """By what they show. One that the labels leave empty is not drawn."""
    plots = {}
    if exact := {model: rows.dropna(subset="error") for model, rows in by_model.items() if rows["error"].notna().any()}:
        with panels(3) as (figure, (score, by_age, scatter)):
            plot_cumulative_scores(score, {model: rows["error"].to_numpy() for model, rows in exact.items()})
            for rows in exact.values():
                by_age.plot(rows.groupby(rows["low"] // 3 * 3 + 1)["error"].mean(), marker=".")
                shown = rows.sample(min(len(rows), 3000), random_state=0)
                scatter.scatter(shown["low"], shown["years"], s=4, alpha=0.35, linewidths=0)
            by_age.set(xlabel="True age", ylabel="Mean error, years", title="Error by age", ylim=(0, None))
            scatter.axline((0, 0), slope=1, color="grey", linewidth=0.8)
            scatter.set(xlabel="True age", ylabel="Estimate", title="Each face")
            plots["Cumulative score, error by age, and each face"] = embedded(figure)
    curves = {name: [reliability(rows, name) for rows in by_model.values()] for name in PROBABILITIES}
    if curves := {name: tables for name, tables in curves.items() if any(map(len, tables))}:
        with panels(len(curves)) as (figure, all_axes):
            for axes, (name, tables) in zip(all_axes, curves.items(), strict=True):
                axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
                for table in tables:
                    axes.scatter(table["promised"], table["happened"], s=4 + 3 * np.sqrt(table["faces"]), alpha=0.7)
                axes.set(xlabel="Probability given", ylabel="Share that came true", title=f"Reliability of {name}")
            plots[f"Reliability of {', '.join(curves)}"] = embedded(figure)
    return plots


def _trade_off(by_model: dict[str, pd.DataFrame], figures: dict[str, Any]) -> str | None:
    curves = {model: trade_off(rows) for model, rows in by_model.items() if not rows["estimated"].any()}
    if not (curves := {model: curve for model, curve in curves.items() if len(curve)}):
        return None
    with panels(1, width=6) as (figure, (axes,)):
        for model, curve in curves.items():
            plot_trade_off(axes, model, curve, figures[model].get("age_check", {}))
        return embedded(figure)


def _worst(rows: pd.DataFrame) -> list[dict[str, Any]]:
    misses = []
    for row in rows.dropna(subset="error").nlargest(_WORST, "error").to_dict("records"):
        box, thumbnail = row["box"], io.BytesIO()
        frame = square_frame((box.x + box.width / 2, box.y + box.height / 2), 1.2 * max(box.width, box.height))
        Image.fromarray(decode(row["path"]).crop(frame, 128)).save(thumbnail, "JPEG")
        misses.append(
            {**row, "name": printable(row["path"].name), "picture": data_uri(thumbnail.getvalue(), "image/jpeg")}
        )
    return misses
