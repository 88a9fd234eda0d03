"""The `fit` command."""

import json
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from agelens.bundle.fitted_on import PhotoDigests
from agelens.bundle.folder import FITTED_ON, Folder
from agelens.bundle.writing import Draft, replaceable_files
from agelens.errors import OptionError
from agelens_train.cli.options import (
    CACHE,
    Base,
    Cache,
    Data,
    Estimated,
    Out,
    Person,
    write_bundle,
)
from agelens_train.evaluation.evaluate import evaluate as evaluated
from agelens_train.evaluation.seen import HELD_OUT, unseen
from agelens_train.evaluation.summary import seen_summary, summary
from agelens_train.fitting.account import account, with_columns
from agelens_train.fitting.methods import METHODS
from agelens_train.inputs import Inputs


def fit(
    data: Data,
    out: Out,
    descriptor: Literal["network", "pixels", "bif", "aam"] = "network",
    method: Annotated[
        str | None, typer.Option(help=", ".join(METHODS), show_default="larr, or the base adapted if that is as good")
    ] = None,
    estimated: Estimated = None,
    person: Person = None,
    base: Base = None,
    cache: Cache = CACHE,
) -> None:
    """Fit age and gender models to labelled photos. Rows whose split is test are only evaluated."""
    from agelens_train.fitting.fit import descriptor_named, fit_bundle

    if method and method not in METHODS:
        raise OptionError(f"--method must be one of {', '.join(METHODS)}.")
    replaceable_files(out)
    inputs, folder = Inputs.read(data, estimated or (), person), Folder(base)
    describer = descriptor_named(descriptor, folder)
    rows = inputs.faces(folder.stage("detector"), cache)
    draft = fit_bundle(rows, folder, describer, method, cache)
    # Left out of the record, the photos with no usable face would be all that `evaluate` then scores.
    unusable = inputs.portraits[~inputs.portraits["path"].isin(rows["path"])].query("split in ('', 'train')")
    used = with_columns(draft.training_data[FITTED_ON], inputs.columns)
    draft.add(FITTED_ON, PhotoDigests.of(unusable["path"], draft.stages[FITTED_ON]), {}, used)
    typer.echo(f"Chose {json.dumps(draft.settings['heads'])}", err=True)
    typer.echo(account(used, draft.metrics.get(HELD_OUT)))
    if len(inputs.rows("test")) or inputs.scenes("test"):
        draft.metrics |= _tested(draft, inputs, out.resolve().name)
    typer.echo("\nThis bundle is for photos like yours. On other kinds, a refit can do worse than its base.")
    write_bundle(draft, out)


def _tested(draft: Draft, inputs: Inputs, name: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        draft.write(new := Path(scratch, "new"), name)
        rows, seen = unseen(inputs.rows("test"), [Folder(new)])
        figures = evaluated(new, rows, inputs.scenes("test")).figures
    for model, each in seen.items():
        typer.echo(f"\n{seen_summary(model, each)}")
    if figures:
        typer.echo(f"\nOn the test rows:\n{summary(figures)}")
    return figures
