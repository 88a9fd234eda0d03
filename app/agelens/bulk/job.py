"""What one worker does with a handful of files, on this machine or another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from agelens.bulk.formats import Format, Outcome, lines
from agelens.errors import AgelensError, FileError
from agelens.files.overwriting import ANNOTATED_MARK, whole_file
from agelens.files.photos import PHOTO_SUFFIXES
from agelens.pipeline import Estimator
from agelens.process import claim_process
from agelens.results import Options


class Done(NamedTuple):
    file: str
    text: str
    error: str  # empty if the file was read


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

    def _done(self, estimator: Estimator, file: str) -> Done:
        outcome: Outcome
        path = self.folder / file
        try:
            photo = estimator.open(path)
            outcome = estimator.run(photo, self.options)
            if self.annotate:
                from agelens.bulk.annotate import annotated

                copy = self.copy_of(file)
                copy.parent.mkdir(parents=True, exist_ok=True)
                with whole_file(copy) as stream:
                    annotated(photo, outcome).save(stream, "JPEG", quality=90, comment=ANNOTATED_MARK)
        except AgelensError as error:
            outcome = error.with_traceback(None)
        except OSError as error:
            outcome = FileError(f"{error.strerror or error}.")
        failure = str(outcome) if isinstance(outcome, AgelensError) else ""
        return Done(file, lines(self.format, self.options, file, outcome), failure)


def absolute(path: Path) -> Path:
    """With the folders resolved, but not a link to a file."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name
