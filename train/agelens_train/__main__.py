"""Starts `agelens-train`, which is installed even where its extras are not."""

import sys

from agelens.cli.running import run

_EXTRAS = {
    **dict.fromkeys(("charset_normalizer", "jinja2", "matplotlib", "pandas", "scipy", "sklearn"), "train"),
    "torch": "networks",
}


def main() -> None:
    try:
        from agelens_train.cli import commands

        run(commands)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        sys.exit(f"Error: this needs {error.name}. In a clone, run: pip install '.[{_EXTRAS[error.name]}]'")


if __name__ == "__main__":
    main()
