"""What one worker does with a handful of files, on this machine or another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from agelens.bulk.formats import Format, Outcome, lines
from agelens.bulk.summary import tally
from agelens.errors import AgelensError, FileError
from agelens.files.photos import PHOTO_SUFFIXES, explained
from agelens.pipeline import Estimator
from agelens.process import claim_process
from agelens.results import Options


class Done(NamedTuple):
    file: str
    text: str
    problem: str  # for standard error; empty if there was none
    counts: dict[str, int]  # for the summary


@cache
def estimator_for(model: Path | None) -> Estimator:
    claim_process()
    return Estimator(model)


@dataclass(frozen=True)
class Job:
    model: Path | None
    options: Options
    format: Format
    folder: Path  # what relative file names start from
    annotate: Path | None
    common_folder: Path  # of all inputs; annotated copies mirror the tree below it

    def __call__(self, files: Sequence[str]) -> list[Done]:
        estimator = estimator_for(self.model)
        return [self._done(estimator, file) for file in files]

    def copy_of(self, file: str) -> Path:
        """Where its annotated copy goes. Each of a.jpg, a.png and a.png.jpg gets a name of its own."""
        assert self.annotate
        copy = self.annotate / absolute(self.folder / file).relative_to(self.common_folder)
        plain = copy.suffix.lower() in (".jpg", ".jpeg") and not copy.stem.lower().endswith(PHOTO_SUFFIXES)
        return copy if plain else copy.with_name(copy.name + ".jpg")

    def fatal(self, file: str) -> Done:
        return self._reported(file, FileError("The process that read this file died, perhaps for lack of memory."))

    def _done(self, estimator: Estimator, file: str) -> Done:
        try:
            photo = estimator.open(self.folder / file)
            prediction = estimator.run(photo, self.options)
        except (AgelensError, OSError) as error:
            return self._reported(file, explained(error, Path(file)))
        done = self._reported(file, prediction)
        if self.annotate:
            from agelens.bulk.annotate import save_annotated

            try:
                save_annotated(photo, prediction, self.copy_of(file))
            except (AgelensError, OSError) as error:  # the answer stands
                problem = f"Its annotated copy was not written: {getattr(error, 'strerror', None) or error}"
                return done._replace(problem=problem, counts=done.counts | {"not_annotated": 1})
        return done

    def _reported(self, file: str, outcome: Outcome) -> Done:
        problem = str(outcome) if isinstance(outcome, AgelensError) else ""
        return Done(file, lines(self.format, self.options, file, outcome), problem, tally(outcome))


def absolute(path: Path) -> Path:
    """With the folders resolved, but not a link to a file."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name
