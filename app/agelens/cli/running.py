"""What the two command lines share."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from agelens.errors import AgelensError, invalid_options
from agelens.files.names import printable

Model = Annotated[Path | None, typer.Option(envvar="AGELENS_MODEL", help="A bundle's folder, in place of the default.")]


def command_line(help: str) -> typer.Typer:
    return typer.Typer(help=help, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def run(commands: typer.Typer) -> None:
    """What a user can mend gets one line and exit status 2, not a traceback."""
    try:
        commands()
    except (AgelensError, OSError, ValidationError) as error:
        message = invalid_options(error.errors()) if isinstance(error, ValidationError) else str(error)
        print(f"Error: {printable(message)}", file=sys.stderr)
        sys.exit(2)
