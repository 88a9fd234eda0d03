"""Starts `agelens-train`, which is installed even where its extras are not."""

import sys

from agelens.cli.running import command_line, run
from agelens.process import claim_process

_EXTRAS = {
    **dict.fromkeys(("charset_normalizer", "jinja2", "matplotlib", "pandas", "scipy", "sklearn"), "train"),
    **dict.fromkeys(("tokenizers", "torch", "transformers"), "networks"),
}


def main() -> None:
    if sys.argv[1:] == ["--version"]:  # needs none of the extras
        run(command_line(""))
    claim_process(one_thread=False)  # fitting uses every core
    try:
        from agelens_train.cli import commands

        run(commands)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        sys.exit(f"Error: this needs {error.name}. In a clone, run: pip install '.[{_EXTRAS[error.name]}]'")


if __name__ == "__main__":
    main()
