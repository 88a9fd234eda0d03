"""What the two command lines share."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from agelens import __version__
from agelens.errors import AgelensError, invalid_options
from agelens.files.names import printable

Model = Annotated[
    Path | None, typer.Option(envvar="AGELENS_MODEL", help="A bundle's folder, or its name: `default` or `large`.")
]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"agelens {__version__}")
        raise typer.Exit


def _shared_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Options that come before a subcommand."""


def command_line(help: str) -> typer.Typer:
    return typer.Typer(
        help=help, callback=_shared_options, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )


def run(commands: typer.Typer) -> None:
    """What a user can mend gets one line and exit status 2, not a traceback."""
    try:
        commands()
    except (AgelensError, OSError, ValidationError) as error:
        message = invalid_options(error.errors()) if isinstance(error, ValidationError) else str(error)
        print(f"Error: {printable(message)}", file=sys.stderr)
        sys.exit(2)
