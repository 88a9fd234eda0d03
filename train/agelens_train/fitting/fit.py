"""From labelled, located faces to a bundle's heads and calibration."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from agelens.aging.appearance import AamDescriptor
from agelens.arrays import Floats
from agelens.bundle.folder import Folder
from agelens.bundle.stored import freeze
from agelens.bundle.writing import Draft
from agelens.errors import OptionError
from agelens.predictors.cues import Evidence, available_cues, cue_values
from agelens.predictors.heads import Heads
from agelens.vision.bif import BifDescriptor
from agelens.vision.descriptors import Descriptor, PixelDescriptor
from agelens.vision.quality import STANDARD_QUALITY, Quality
from agelens_train.datasets.labels import draw_shares
from agelens_train.datasets.portraits import counts
from agelens_train.datasets.splits import ALWAYS_TRAINED, with_folds
from agelens_train.errors import DataError
from agelens_train.estimators import LARR
from agelens_train.faces import Described, describe_faces
from agelens_train.fitting.calibrate import calibrate
from agelens_train.fitting.examples import Examples
from agelens_train.fitting.heads import fit_heads, principal_basis
from agelens_train.fitting.methods import has_both_genders

AUGMENTATION = 0.7
_FEWEST_PHOTOS = 50
_MOST_ROWS = 30_000
_BALANCE = 0.3
_ENOUGH_TO_GUESS = 300  # exact ages, to place other faces inside their bands


def descriptor_named(name: str, base: Folder) -> Descriptor:
    if name == "aam":
        aging = base.stage("aging")
        return AamDescriptor(aging.finder, aging.appearance)
    if name != "network":
        return BifDescriptor() if name == "bif" else PixelDescriptor()
    network: Descriptor = base.stage("descriptor")
    if network.name != name:
        raise OptionError(f"{base.path} has no descriptor network.")
    return network


def _same(first: Descriptor, second: Descriptor) -> bool:
    return freeze("descriptor", first) == freeze("descriptor", second)


def evened(rows: pd.DataFrame) -> pd.DataFrame:
    """With no more rows to train on than are worth describing; common ages are thinned first."""
    always = rows[rows["fold"] == ALWAYS_TRAINED]
    if len(always) <= _MOST_ROWS:
        return rows
    shares = draw_shares(always["low"].to_numpy(), always["high"].to_numpy(), _BALANCE)
    kept = np.random.default_rng(0).choice(always.index, _MOST_ROWS, replace=False, p=shares)
    return rows.drop(always.index.difference(kept)).reset_index(drop=True)


def fit_bundle(
    rows: pd.DataFrame, base: Folder, descriptor: Descriptor, method: str | None, cache: Path | None
) -> Draft:
    """A bundle with `base`'s detector and aging model, and `descriptor`."""
    rows = evened(with_folds(rows))
    if len(rows) < _FEWEST_PHOTOS:
        raise DataError(f"Fitting needs at least {_FEWEST_PHOTOS} usable photos; there are {len(rows)}.")
    draft = Draft().inherit(base, ("detector", "descriptor", "aging"))
    same_descriptor = _same(draft.stages["descriptor"], descriptor)
    if not same_descriptor:
        draft.add("descriptor", descriptor, {}, {})
    quality: Quality = base.optional_stage("quality") or STANDARD_QUALITY
    base_heads: Heads | None = base.optional_stage("heads")
    base_reads = base.optional_stage("gender_descriptor") or base.stage("descriptor")

    keep_gender = not has_both_genders(rows["gender"].to_numpy())
    male = rows["gender"].to_numpy()
    if base_heads and np.isnan(male).any():
        guesses = base_heads.male_chance(describe_faces(rows, base_reads, cache).features)
        male = np.where(np.isnan(male), guesses > 0.5, male)
    elif keep_gender:
        raise DataError(f"The data has too few gender labels, and {base.path} has no gender model to keep.")
    examples = described_examples(rows.assign(male=np.nan_to_num(male)), descriptor, cache, quality)

    gender = base_heads.gender if base_heads and keep_gender else None
    fitted = fit_heads(examples, method, base_heads if same_descriptor else None, gender)
    if base_heads and fitted.heads.gender is base_heads.gender and not _same(base_reads, descriptor):
        draft.add("gender_descriptor", base_reads, {}, {})
    held = examples.held_out()
    evidence = Evidence(fitted.held_out_years, fitted.held_out_male, held.features, held.chances, held.quality)
    cues = available_cues(evidence)
    calibration = calibrate(evidence.years, cue_values(cues, evidence), held.low, held.high, cues)

    always = rows["fold"] == ALWAYS_TRAINED
    draft.add("heads", fitted.heads, fitted.settings, counts(rows[always] if always.any() else rows))
    draft.add("calibration", calibration, {}, counts(rows[~always]))
    draft.add("quality", quality, {}, {})
    return draft


def described_examples(
    rows: pd.DataFrame, descriptor: Descriptor, cache: Path | None, quality: Quality = STANDARD_QUALITY
) -> Examples:
    """Held-out faces come twice, clean and augmented, so that calibration learns what a poor photo costs.

    A descriptor that learnt to tell age describes its training photos too well, so its heads train on augmented copies.
    """
    held = rows["fold"] != ALWAYS_TRAINED
    learnt_ages = describe_faces(rows.iloc[:1], descriptor, None).chances is not None
    clean, augmented = (rows[held], rows) if learnt_ages else (rows, rows[held])
    described = Described.joined([
        describe_faces(clean, descriptor, cache, 0.0, quality),
        describe_faces(augmented, descriptor, cache, AUGMENTATION, quality),
    ])  # fmt: skip
    both = pd.concat([clean, augmented])
    low, high, gender, male, fold = (both[name].to_numpy() for name in ("low", "high", "gender", "male", "fold"))
    columns = (low, high, (low + high) / 2, own_years(described), gender, male, both["source"].factorize()[0], fold)
    examples = Examples(described.features, described.chances, described.quality, *columns)
    return replace(examples, ages=_ages_inside_bands(examples))


def own_years(described: Described) -> Floats:
    """The median of the descriptor's own chances; NaN if it has none."""
    if described.chances is None:
        return np.full(len(described.features), np.nan)
    under = described.chances.cumsum(axis=1)
    return np.array([np.interp(0.5, each, np.arange(len(each)) + 0.5) for each in under])


def _ages_inside_bands(examples: Examples) -> Floats:
    if not np.isnan(examples.own).any():
        return examples.own.clip(examples.low, examples.high)
    exact = examples.low == examples.high
    teaching = examples[exact & (examples.fold == examples.fold.min())].sample(10_000)
    if exact.all() or len(teaching) < _ENOUGH_TO_GUESS:
        return examples.ages.clip(max=examples.low + 7)  # an open band such as 70+ thins out quickly
    basis = principal_basis(teaching.features)
    guesser = LARR(window=1).fit(basis.predict(teaching.features), teaching.ages)
    guesses: Floats = guesser.predict(basis.predict(examples.features)).clip(examples.low, examples.high)
    return guesses
