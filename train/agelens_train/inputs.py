"""The DATA arguments of `agelens-train`, read; whatever is left out is listed with its reason."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from agelens.files.names import printable
from agelens.vision.detect import Detector
from agelens_train.datasets.columns import Columns
from agelens_train.datasets.portraits import read_portraits
from agelens_train.datasets.records import Skipped
from agelens_train.datasets.scenes import Scene, holds_scenes, read_scenes
from agelens_train.datasets.unlabelled import read_unlabelled
from agelens_train.errors import DataError
from agelens_train.faces import locate_faces, unlabelled_faces


def list_skipped(skipped: Sequence[Skipped]) -> None:
    for where, reason in skipped:
        print(printable(f"Skipped {where}: {reason.rstrip('.')}."), file=sys.stderr)


def photos_in(source: Path) -> list[Path]:
    photos, skipped = read_unlabelled(source)
    list_skipped(skipped)
    if not photos:
        raise DataError(f"{source} has no photo to train on.")
    return photos


@dataclass(frozen=True)
class Inputs:
    portraits: pd.DataFrame
    scene_tables: list[Path]
    columns: dict[str, Columns] = field(default_factory=dict)  # by source

    @classmethod
    def read(cls, data: Sequence[Path], estimated: Sequence[Path] = (), person: str | None = None) -> Inputs:
        """The ages in `estimated` were judged by eye or by a model, not documented."""
        tables = [path for path in data if holds_scenes(path)]
        portraits, skipped, columns = read_portraits([path for path in data if path not in tables], estimated, person)
        list_skipped(skipped)
        return cls(portraits, tables, columns)

    def scenes(self, split: str) -> dict[str, Sequence[Scene]]:
        return {table.stem: scenes for table in self.scene_tables if (scenes := read_scenes(table, split))}

    def files(self) -> list[Path]:
        return [*self.portraits["path"], *self.scene_tables]

    def rows(self, split: str) -> pd.DataFrame:
        return self.portraits[self.portraits["split"] == split]

    def rows_to_evaluate(self, split: str) -> pd.DataFrame:
        """Of each source, the rows of `split`; or all, where it names no splits or `split` is "all"."""
        unsplit = (self.portraits["split"] == "").groupby(self.portraits["source"]).transform("all")
        rows = self.portraits[(self.portraits["split"] == split) | unsplit | (split == "all")]
        if rows.empty and not self.scenes(split):
            raise DataError(f"No row's split is {split}. Choose another with --split.")
        return rows

    def faces(self, detector: Detector, cache: Path | None, rows: pd.DataFrame | None = None) -> pd.DataFrame:
        rows = self.portraits if rows is None else rows
        if rows.empty:
            raise DataError("This needs photos labelled with ages; the data has none to train on.")
        located, skipped = locate_faces(rows, detector, cache)
        list_skipped(skipped)
        return located

    def faces_with(self, unlabelled: Sequence[Path], detector: Detector, cache: Path | None) -> pd.DataFrame:
        """As `faces`, and a train row without labels for each clear face in the `unlabelled` sources."""
        parts = [self.faces(detector, cache)]
        for source in unlabelled:
            found = unlabelled_faces(photos_in(source), detector, cache)
            parts.append(found.assign(source=source.resolve().stem, estimated=True, group="", split="train"))
        return pd.concat(parts, ignore_index=True)
