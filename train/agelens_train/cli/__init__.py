"""The `agelens-train` command. Every subcommand that trains writes a bundle that the next can build on."""

from agelens.cli.running import command_line
from agelens_train.cli.fit import fit
from agelens_train.cli.measure import evaluate, reproduce
from agelens_train.cli.options import CACHE, Cache, Data
from agelens_train.cli.showcase import composites, pictures
from agelens_train.cli.stages import appearance, descriptor, detector

__all__ = ["CACHE", "Cache", "Data", "commands"]

commands = command_line("Train, evaluate and study agelens models.")
for command in (fit, evaluate, reproduce, detector, descriptor, appearance, composites, pictures):
    commands.command()(command)
