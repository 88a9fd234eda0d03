"""The `agelens` command. Each subcommand imports what it alone needs, which keeps start-up short."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from agelens.bulk.formats import Format, format_for
from agelens.cli.running import Model, command_line, run
from agelens.errors import OptionError
from agelens.files.names import printable
from agelens.files.overwriting import Written, check_outputs, whole_file
from agelens.files.photos import photos_under
from agelens.results import Options, ProgressOptions

commands = command_line("The age and apparent gender of each face in a photo.")
_HELP = {name: field.description for name, field in (Options.model_fields | ProgressOptions.model_fields).items()}
_PICTURE_FORMATS = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg"}


def _given(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}


@commands.command()
def serve(
    host: Annotated[str | None, typer.Option(show_default="127.0.0.1")] = None,
    port: Annotated[int | None, typer.Option(show_default="8000")] = None,
    workers: Annotated[int | None, typer.Option(show_default="one a core")] = None,
    model: Model = None,
) -> None:
    """Run the HTTP service. Each option is also an AGELENS_* variable, as are the limits and API keys."""
    from agelens.api import server
    from agelens.api.settings import Settings

    server.serve(Settings(**_given(host=host, port=port, workers=workers, model=model)))  # type: ignore[arg-type]


@commands.command()
def predict(
    paths: Annotated[list[Path], typer.Argument(help="Photos, or folders to walk.")],
    format: Annotated[Format | None, typer.Option(show_default="by the ending of --out, or table")] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write here. Repeat the command to resume an interrupted run.")
    ] = None,
    annotate: Annotated[Path | None, typer.Option(help="A folder for copies with the answers drawn in.")] = None,
    ray: Annotated[str | None, typer.Option(help="A Ray cluster's address, `auto` or `local`.")] = None,
    model: Model = None,
    max_faces: Annotated[int | None, typer.Option(help=_HELP["max_faces"])] = None,
    min_face: Annotated[int | None, typer.Option(help=_HELP["min_face"])] = None,
    coverage: Annotated[float | None, typer.Option(help=_HELP["coverage"], show_default="0.9")] = None,
    at_least: Annotated[list[int] | None, typer.Option(help=_HELP["at_least"], show_default="18")] = None,
) -> None:
    """Estimate every face in photos and folders. Exits with 1 if some file could not be read."""
    from agelens.bulk.run import predict_files

    options = Options.checked(_given(max_faces=max_faces, min_face=min_face, coverage=coverage, at_least=at_least))
    format = format or format_for(out)
    raise typer.Exit(int(predict_files(paths, model, options, format, out, annotate, ray) > 0))


@commands.command()
def progress(
    photo: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    age: Annotated[float, typer.Option(help="The age to show the face at, 2 to 80.")],
    out: Annotated[Path, typer.Option(help="A .png, which keeps the other pixels exactly, or a .jpg.")],
    family: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Relatives' photos. A name like gran_age72.jpg gives the age."),
    ] = None,
    face: Annotated[int, typer.Option(help=_HELP["face"])] = 0,
    model: Model = None,
) -> None:
    """Show a face at another age."""
    from agelens.aging.output import encoded
    from agelens.aging.progressor import Progressor
    from agelens.pipeline import Estimator
    from agelens.process import claim_process

    if out.suffix.lower() not in _PICTURE_FORMATS:
        raise OptionError("--out must end in .png or .jpg.")
    check_outputs([(out, Written.progressed)], photos_under([photo, family] if family else [photo]))
    claim_process(one_thread=False)
    picture = Progressor(Estimator(model)).progress(photo, age, family=family or (), face=face)
    with whole_file(out) as file:
        file.write(encoded(picture, _PICTURE_FORMATS[out.suffix.lower()]))


@commands.command()
def pull(
    name: Annotated[Literal["large"], typer.Argument(help="The bundle.")],
    weights: Annotated[
        Path | None,
        typer.Option("--from", exists=True, file_okay=False, help="A folder that has the published weights."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The folder to write.", show_default="in your cache folder")] = None,
) -> None:
    """Get the published network that a bundle reads faces with (600 MB), and write the complete bundle."""
    from agelens.bundle.names import pulled_large
    from agelens.pull.large import pull_large

    pull_large(out or pulled_large(), weights)
    typer.echo(printable(f"Wrote {out or pulled_large()}. Use it with --model {out or name}"), err=True)


@commands.command()
def openapi() -> None:
    """Print the service's OpenAPI document."""
    import json

    from agelens.api.application import application
    from agelens.api.settings import Settings

    print(json.dumps(application(Settings.model_construct()).openapi(), indent=1))


def main() -> None:
    run(commands)
