"""Starts the contenders, and puts photos to them."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from agelens.bundle.folder import Folder
from bench import contenders

OURS = "agelens"


class Contender(NamedTuple):
    name: str
    version: str  # differs wherever the answers may
    python: Path
    weights: Path


class Answer(NamedTuple):
    ms: float
    faces: int
    age: float  # of the largest face, or NaN


def lineup(weights: Path, peers_python: Path, models: list[str]) -> list[Contender]:
    """The default bundle, each of `models`, and the peers."""
    ours = {OURS: Folder()} | {f"{OURS}, {model}": Folder(model) for model in models}
    pins = " ".join(Path(__file__).with_name("peers.txt").read_text().split())
    return [
        *(Contender(name, folder.id, Path(sys.executable), folder.path) for name, folder in ours.items()),
        *(Contender(name, f"{name}: {pins}", peers_python, weights) for name in contenders.PEERS),
    ]


class Running:
    def __init__(self, contender: Contender) -> None:
        self.process = subprocess.Popen(
            [contender.python, "-P", contenders.__file__, contender.name, contender.weights],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True,
        )  # fmt: skip

    def answer(self, photo: Path) -> Answer:
        assert self.process.stdin and self.process.stdout
        print(photo, file=self.process.stdin, flush=True)
        ms, faces, age = self.process.stdout.readline().split()
        return Answer(float(ms), int(faces), float(age))

    def close(self) -> None:
        self.process.communicate()
