"""What several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from agelens.bundle.writing import Draft

Data = Annotated[list[Path], typer.Argument(exists=True, help="CSV files, or folders in a data set's own naming.")]
Out = Annotated[Path, typer.Option(help="The bundle to write. One that is there stays intact until the end.")]
Base = Annotated[Path | None, typer.Option(help="The bundle whose other stages are kept.", show_default="the default")]
Cache = Annotated[Path, typer.Option(envvar="AGELENS_CACHE", help="For found faces, descriptors and checkpoints.")]
Estimated = Annotated[
    list[Path] | None,
    typer.Option(exists=True, help="More data, whose ages are estimates. They count for less than true ages."),
]
Person = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="The column that says who is shown.", show_default="a usual heading"),
]
Steps = Annotated[int | None, typer.Option(min=1, help="Training steps, in place of the full schedule.")]
Pretrained = Annotated[bool, typer.Option(help="Start from ImageNet weights, from Hugging Face.")]
Json = Annotated[bool, typer.Option("--json", help="Print all figures as JSON.")]
CACHE = Path(".agelens-cache")


def write_bundle(draft: Draft, out: Path) -> None:
    draft.write(out)
    typer.echo(f"Wrote {out}", err=True)
