"""The commands that measure a bundle or a method."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from agelens.bundle.folder import Folder
from agelens.cli.running import Model
from agelens.files.overwriting import Written, check_outputs, whole_file
from agelens_train.cli.options import (
    CACHE,
    Cache,
    Data,
    Estimated,
    Json,
    Person,
)
from agelens_train.errors import DataError
from agelens_train.evaluation.evaluate import evaluate as evaluated
from agelens_train.evaluation.seen import unseen
from agelens_train.evaluation.summary import seen_summary, summary
from agelens_train.inputs import Inputs, list_skipped


def evaluate(
    data: Data,
    model: Model = None,
    compare: Annotated[Path | None, typer.Option(help="A second bundle, to show beside the first.")] = None,
    report: Annotated[
        Path | None, typer.Option(help="Write an HTML page, which shows the worst misses' faces.")
    ] = None,
    split: Annotated[Literal["test", "val", "train", "all"], typer.Option(help="Where the data has splits.")] = "test",
    estimated: Estimated = None,
    person: Person = None,
    as_json: Json = False,
) -> None:
    """Measure a bundle, from the image files through the served pipeline. Photos that it was fitted on are left out."""
    inputs = Inputs.read(data, estimated or (), person)
    check_outputs([(report, Written.report)] if report else [], inputs.files())
    models, scenes = [model, compare] if compare else [model], inputs.scenes(split)
    rows, seen = unseen(inputs.rows_to_evaluate(split), [Folder(each) for each in models])
    first, *others = runs = [evaluated(each, rows, scenes) for each in models]
    list_skipped(first.unreadable)
    if not (first.figures or seen):
        raise DataError("None of the photos could be read.")
    if as_json:
        compared = {"compared": {"model": others[0].model, "sets": others[0].figures}} if others else {}
        left_out = {"fitted_on": {name: asdict(each) for name, each in seen.items()}} if seen else {}
        typer.echo(json.dumps({"model": first.model, "sets": first.figures} | compared | left_out, indent=1))
    else:
        notes = [seen_summary(name, each, not first.figures) for name, each in seen.items()]
        typer.echo("\n\n".join([*notes, *(f"{each.model}\n{summary(each.figures)}" for each in runs if each.figures)]))
    if report:
        from agelens_train.evaluation import report as reporting

        with whole_file(report) as file:
            file.write(reporting.report(runs, seen).encode())


def reproduce(
    paper: Literal["larr", "joint", "cumulative", "ranking", "progression"],
    data: Data,
    descriptor: Annotated[
        Literal["aam", "bif", "pixels", "network"] | None, typer.Option(show_default="the paper's")
    ] = None,
    figures: Annotated[Path | None, typer.Option(help="A folder for the experiment's plots.")] = None,
    model: Model = None,
    cache: Cache = CACHE,
    as_json: Json = False,
) -> None:
    """Rerun a paper's experiment, and print our figures beside the paper's."""
    from agelens_train.evaluation.papers import EXPERIMENTS, FIGURES
    from agelens_train.evaluation.papers.study import Study

    inputs = Inputs.read(data)
    plots = [(figures / f"{name}.png", Written.figure) for name in FIGURES.get(paper, [paper])] if figures else []
    check_outputs(plots, inputs.files())
    findings = EXPERIMENTS[paper](Study(inputs, Folder(model), descriptor, cache))
    typer.echo(findings.json() if as_json else findings.text())
    if figures:
        findings.save_figures(figures)
