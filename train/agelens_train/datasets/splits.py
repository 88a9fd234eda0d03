"""Holds photos out so that no group and no near-duplicate stands on both sides."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.decomposition import PCA
from sklearn.model_selection import GroupKFold
from sklearn.neighbors import NearestNeighbors

from agelens.arrays import Floats, Integers
from agelens_train.errors import DataError

ALWAYS_TRAINED = -1
FOLDS = 5
_ENOUGH_TO_HOLD_OUT = 2000  # with fewer rows, each takes its turn being held out
_MOST_HELD_OUT = 6000
_ENOUGH_VAL = 100
_ALIKE = 0.97  # correlation of two faces' signatures


def people(rows: pd.DataFrame) -> Integers:
    """For each row, the place of the first row of its group."""
    index = pd.Series(np.arange(len(rows)), index=rows.index)
    first: Integers = index.groupby([rows["source"], rows["group"]]).transform("first").to_numpy()
    return np.where(rows["group"] != "", first, index)


def clusters(rows: pd.DataFrame) -> Integers:
    """A number for each row, shared by rows that a group or a near-duplicate links."""
    starts, ends = near_duplicates(np.array(rows["signature"].tolist(), np.float32))
    starts, ends = np.append(starts, np.arange(len(rows))), np.append(ends, people(rows))
    links = sparse.coo_array((np.ones(len(starts)), (starts, ends)), shape=(len(rows),) * 2)
    labels: Integers = connected_components(links, directed=False)[1]
    return labels


def near_duplicates(signatures: Floats) -> tuple[Integers, Integers]:
    if len(signatures) < 2:
        return np.zeros(0, int), np.zeros(0, int)
    unit = signatures / np.maximum(np.linalg.norm(signatures, axis=1, keepdims=True), 1e-6)
    # A tree over a few coordinates finds candidates without comparing every pair.
    sketch = PCA(min(12, len(unit)), random_state=0).fit_transform(unit)
    nearest = NearestNeighbors(n_neighbors=min(3, len(unit) - 1), algorithm="kd_tree").fit(sketch).kneighbors()[1]
    alike = np.column_stack([(unit * unit[column]).sum(axis=1) > _ALIKE for column in nearest.T])
    return np.nonzero(alike)[0], nearest[alike]


def without_leaks(rows: pd.DataFrame) -> pd.DataFrame:
    """Less the `train` rows that nearly duplicate a `val` or `test` photo of any source."""
    training = (rows["split"] == "train").to_numpy()
    held = rows["split"].isin(("val", "test")).to_numpy()
    if not (training.any() and held.any()):
        return rows
    pairs = np.array(near_duplicates(np.array(rows["signature"].tolist(), np.float32)))
    leaked = pairs[training[pairs] & held[pairs[::-1]]]
    return rows.drop(rows.index[np.unique(leaked)]).reset_index(drop=True)


def with_folds(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows to fit on, with the `fold` in which each is held out, or ALWAYS_TRAINED.

    `test` rows are left out, and so are rows with no split that are linked to one, and leaks.
    """
    rows = without_leaks(rows)
    split = rows["split"]
    if (split == "test").all():
        raise DataError("Every row's split is test. Fitting needs rows whose split is train or blank.")
    if (split == "").any() or (split == "val").sum() < _ENOUGH_VAL or not (split == "train").any():
        rows = rows.assign(cluster=clusters(rows))
        for given in ("test", "train", "val"):
            split = split.mask((split == "") & rows["cluster"].isin(rows["cluster"][split == given]), given)
    rows, split = rows[split != "test"].reset_index(drop=True), split[split != "test"].to_numpy()
    if _ENOUGH_VAL <= (split == "val").sum() < len(rows):
        return rows.assign(fold=np.where(split == "val", 0, ALWAYS_TRAINED))

    if (count := rows["cluster"].nunique()) < 2 * FOLDS:
        raise DataError(
            f"Fitting needs photos of at least {2 * FOLDS} people or groups; there are {count}. "
            "If another column says who is shown, name it with --person."
        )
    fold = np.zeros(len(rows), int)
    splitter = GroupKFold(min(count, max(FOLDS, len(rows) // _MOST_HELD_OUT)), shuffle=True, random_state=0)
    for number, (_, held) in enumerate(splitter.split(rows, groups=rows["cluster"])):
        fold[held] = number
    return rows.assign(fold=fold if len(rows) < _ENOUGH_TO_HOLD_OUT else np.where(fold == 0, 0, ALWAYS_TRAINED))
