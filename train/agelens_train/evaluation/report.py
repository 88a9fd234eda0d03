"""One self-contained HTML page on one bundle, or two side by side."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from PIL import Image

from agelens.files.names import printable
from agelens.vision.decode import decode
from agelens.vision.geometry import square_frame
from agelens_train.evaluation.evaluate import Evaluation
from agelens_train.evaluation.figures import data_uri, embedded, panels, plot_cumulative_scores
from agelens_train.evaluation.metrics import PROBABILITIES, interval, reliability, scored

_WORST = 12


def difference(first: Evaluation, second: Evaluation) -> dict[str, Any]:
    """By source, the second's error less the first's, on the faces that both found."""
    ours, theirs = scored(first.answers), scored(second.answers)
    both = ours.assign(change=theirs["error"] - ours["error"]).dropna(subset="change")
    return {
        str(source): {"mae": part["change"].mean(), "mae_interval": interval(part["change"], part["unit"])}
        for source, part in both.groupby("source", sort=False)
    }


def report(evaluations: Sequence[Evaluation]) -> str:
    tables = [scored(evaluation.answers) for evaluation in evaluations]
    sections = {}
    for source in evaluations[0].figures:
        rows = {each.model: table[table["source"] == source] for each, table in zip(evaluations, tables, strict=True)}
        shown = {model: part for model, part in rows.items() if len(part)}
        sections[source] = {
            "models": [(each.model, each.figures[source]) for each in evaluations if source in each.figures],
            "plots": _plots(shown),
            "worst": _worst(rows[evaluations[0].model]),
        }
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return pages.get_template("report.html").render(
        models=[each.model for each in evaluations],
        sections=sections,
        differences=difference(*evaluations) if len(evaluations) == 2 else {},
        unreadable=[(printable(where), reason) for where, reason in evaluations[0].unreadable],
    )


def _plots(by_model: dict[str, pd.DataFrame]) -> list[str]:
    plots = []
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
            plots.append(embedded(figure))
    if by_model:
        with panels(len(PROBABILITIES)) as (figure, curves):
            for axes, name in zip(curves, PROBABILITIES, strict=True):
                axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
                for table in (reliability(rows, name) for rows in by_model.values()):
                    axes.scatter(table["promised"], table["happened"], s=4 + 3 * np.sqrt(table["faces"]), alpha=0.7)
                axes.set(xlabel="Probability given", ylabel="Share that came true", title=f"Reliability of {name}")
            plots.append(embedded(figure))
    return plots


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
