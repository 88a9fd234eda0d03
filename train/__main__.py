"""Starts `agelens-train`, which is installed even where its extras are not."""

import sys

from app.commands import run

_EXTRAS = {
    **dict.fromkeys(("charset_normalizer", "jinja2", "matplotlib", "pandas", "scipy", "sklearn"), "train"),
    **dict.fromkeys(("huggingface_hub", "onnx", "safetensors", "torch"), "networks"),
}


def main() -> None:
    try:
        from train.cli import commands

        run(commands)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        sys.exit(f"Error: this needs {error.name}. In a clone, run: pip install '.[{_EXTRAS[error.name]}]'")


if __name__ == "__main__":
    main()
