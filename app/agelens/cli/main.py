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
from agelens.results import Options, ProgressOptions, TrackOptions

commands = command_line("The age and apparent gender of each face in a photo.")
_HELP = {name: field.description for name, field in (TrackOptions.model_fields | ProgressOptions.model_fields).items()}
_PICTURE_FORMATS = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg"}

RowFormat = Annotated[Format | None, typer.Option(show_default="by the ending of --out, or table")]
MaxFaces = Annotated[int | None, typer.Option(help=_HELP["max_faces"])]
MinFace = Annotated[int | None, typer.Option(help=_HELP["min_face"])]
Coverage = Annotated[float | None, typer.Option(help=_HELP["coverage"], show_default="0.9")]
AtLeast = Annotated[list[int] | None, typer.Option(help=_HELP["at_least"], show_default="18")]
FalsePass = Annotated[float | None, typer.Option(help=_HELP["false_pass"])]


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
    format: RowFormat = None,
    out: Annotated[
        Path | None, typer.Option(help="Write here. Repeat the command to resume an interrupted run.")
    ] = None,
    annotate: Annotated[Path | None, typer.Option(help="A folder for copies with the answers drawn in.")] = None,
    ray: Annotated[str | None, typer.Option(help="A Ray cluster's address, `auto` or `local`.")] = None,
    model: Model = None,
    max_faces: MaxFaces = None,
    min_face: MinFace = None,
    coverage: Coverage = None,
    at_least: AtLeast = None,
    false_pass: FalsePass = None,
) -> None:
    """Estimate every face in photos and folders. Exits with 1 if some file could not be read."""
    from agelens.bulk.run import predict_files

    asked = _given(max_faces=max_faces, min_face=min_face, coverage=coverage, at_least=at_least, false_pass=false_pass)
    options = Options.checked(asked)
    format = format or format_for(out)
    raise typer.Exit(int(predict_files(paths, model, options, format, out, annotate, ray) > 0))


@commands.command()
def person(
    paths: Annotated[list[Path], typer.Argument(help="Photos of one person, or folders of them.")],
    format: Literal["table", "json"] = "table",
    model: Model = None,
    min_face: MinFace = None,
    coverage: Coverage = None,
    at_least: AtLeast = None,
    false_pass: FalsePass = None,
) -> None:
    """Give one answer from several photos of one person. Exits with 1 if some file could not be read."""
    from agelens.bulk.job import estimator_for
    from agelens.people.command import print_person

    options = Options.checked(_given(min_face=min_face, coverage=coverage, at_least=at_least, false_pass=false_pass))
    raise typer.Exit(int(not print_person(estimator_for(model), paths, options, as_json=format == "json")))


@commands.command()
def track(
    video: Annotated[Path, typer.Argument(help="A local MP4, MOV, MKV or WebM file.")],
    fps: Annotated[float | None, typer.Option(help=_HELP["fps"], show_default="5")] = None,
    format: RowFormat = None,
    out: Annotated[Path | None, typer.Option(help="Write the rows here.")] = None,
    annotate: Annotated[Path | None, typer.Option(help="A video to write, with the answers drawn in.")] = None,
    model: Model = None,
    max_faces: MaxFaces = None,
    min_face: MinFace = None,
    coverage: Coverage = None,
    at_least: AtLeast = None,
    false_pass: FalsePass = None,
) -> None:
    """Give one answer for each appearance of a face in a video. Exits with 1 if the video is damaged on the way."""
    from agelens.bulk.job import estimator_for
    from agelens.video.command import track_video

    asked = _given(max_faces=max_faces, min_face=min_face, coverage=coverage, at_least=at_least, false_pass=false_pass)
    options = TrackOptions.checked(asked | _given(fps=fps))
    format = format or format_for(out)
    raise typer.Exit(int(not track_video(estimator_for(model), video, options, format, out, annotate)))


@commands.command()
def progress(
    photo: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    age: Annotated[list[float], typer.Option(help="The age to show the face at, 2 to 80. Repeat it for a strip.")],
    out: Annotated[Path, typer.Option(help="A .png, which keeps the other pixels exactly, or a .jpg.")],
    family: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Relatives' photos. A name like gran_age72.jpg gives the age."),
    ] = None,
    face: Annotated[int, typer.Option(help=_HELP["face"])] = 0,
    from_age: Annotated[float | None, typer.Option(help=_HELP["from_age"])] = None,
    strength: Annotated[float, typer.Option(help=_HELP["strength"])] = 1,
    model: Model = None,
) -> None:
    """Show a face at another age, or at several side by side."""
    from agelens.aging.output import encoded
    from agelens.aging.progressor import Progressor
    from agelens.pipeline import Estimator
    from agelens.process import claim_process

    if out.suffix.lower() not in _PICTURE_FORMATS:
        raise OptionError("--out must end in .png or .jpg.")
    check_outputs([(out, Written.progressed)], photos_under([photo, family] if family else [photo]))
    claim_process(one_thread=False)
    progressor, choices = Progressor(Estimator(model)), (face, family or (), from_age, strength)
    picture = progressor.strip(photo, age, *choices) if len(age) > 1 else progressor.progress(photo, age[0], *choices)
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

    try:
        from agelens.pull.large import pull_large
    except ModuleNotFoundError:
        raise OptionError("Pulling needs the `large` extra. In a clone, run: pip install '.[large]'") from None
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
