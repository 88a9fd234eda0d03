"""Keeps the photos that a bundle was fitted on out of its figures, which they would flatter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from agelens.bundle.folder import FITTED_ON, Folder
from agelens_train.datasets.portraits import counts

HELD_OUT = "held out while fitting"  # the name of `fit`'s own figures in a bundle's metrics


def fitted_on(bundle: Folder, rows: pd.DataFrame) -> NDArray[np.bool_]:
    record = bundle.optional_stage(FITTED_ON)
    return np.asarray(record.holds(rows["path"])) if record else np.zeros(len(rows), bool)


@dataclass(frozen=True)
class Seen:
    """What is left out on account of one bundle."""

    photos: dict[str, int]  # by source
    held_out: dict[str, Any] | None  # what `fit` measured instead


def unseen(rows: pd.DataFrame, bundles: Sequence[Folder]) -> tuple[pd.DataFrame, dict[str, Seen]]:
    """The rows that none of the bundles was fitted on, so that all are scored on the same; and by bundle, the rest."""
    known = [fitted_on(bundle, rows) for bundle in bundles]
    seen = {
        bundle.id: Seen(counts(rows[each]), bundle.manifest.metrics.get(HELD_OUT))
        for bundle, each in zip(bundles, known, strict=True)
        if each.any()
    }
    return rows[~np.any(known, axis=0)], seen
