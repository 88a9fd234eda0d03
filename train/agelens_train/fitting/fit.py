"""From labelled, located faces to a bundle's heads and calibration."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeClassifier

from agelens.aging.appearance import AamDescriptor
from agelens.arrays import Floats
from agelens.bundle.fitted_on import PhotoDigests
from agelens.bundle.folder import FITTED_ON, Folder
from agelens.bundle.stored import freeze
from agelens.bundle.writing import Draft
from agelens.errors import OptionError
from agelens.predictors.cues import age_quantiles
from agelens.predictors.heads import Heads
from agelens.vision.bif import BifDescriptor
from agelens.vision.descriptors import Descriptor, NetworkDescriptor, PixelDescriptor
from agelens.vision.quality import STANDARD_QUALITY, Quality
from agelens_train.datasets.labels import draw_shares
from agelens_train.datasets.portraits import counts
from agelens_train.datasets.splits import ALWAYS_TRAINED, people, with_folds
from agelens_train.errors import DataError
from agelens_train.estimators import LARR
from agelens_train.evaluation.seen import HELD_OUT
from agelens_train.faces import Copy, Described, describe_faces
from agelens_train.fitting.account import data_used
from agelens_train.fitting.calibrate import fit_calibration
from agelens_train.fitting.coverings import fit_probe
from agelens_train.fitting.examples import Examples
from agelens_train.fitting.heads import fit_heads, principal_basis
from agelens_train.fitting.held_out import held_out_figures
from agelens_train.fitting.methods import has_both_genders

_FEWEST_PHOTOS = 50
_MOST_ROWS = 30_000
_MOST_COPIED = 5000  # faces to train on in several copies
_BALANCE = 0.3
_ENOUGH_TO_GUESS = 300  # exact ages, to place other faces inside their bands


def descriptor_named(name: str, base: Folder) -> Descriptor:
    if name == "aam":
        aging = base.stage("aging")
        return AamDescriptor(aging.finder, aging.appearance)
    if name != "network":
        return BifDescriptor() if name == "bif" else PixelDescriptor()
    return base_network(base)


def base_network(base: Folder) -> NetworkDescriptor:
    network: NetworkDescriptor = base.stage("descriptor")
    if network.name != "network":
        raise OptionError(f"{base.path} has no descriptor network.")
    return network


def _same(first: Descriptor, second: Descriptor) -> bool:
    return freeze("descriptor", first) == freeze("descriptor", second)


def evened(rows: pd.DataFrame) -> pd.DataFrame:
    """With no more rows to train on than are worth describing; estimated and common ages are thinned first."""
    always = rows[rows["fold"] == ALWAYS_TRAINED]
    if len(always) <= _MOST_ROWS:
        return rows
    shares = draw_shares(always["low"].to_numpy(), always["high"].to_numpy(), _BALANCE)
    shares = shares * np.where(always["estimated"], 1e-6, 1)
    kept = np.random.default_rng(0).choice(always.index, _MOST_ROWS, replace=False, p=shares / shares.sum())
    return rows.drop(always.index.difference(kept)).reset_index(drop=True)


def fit_bundle(
    rows: pd.DataFrame, base: Folder, descriptor: Descriptor, method: str | None, cache: Path | None
) -> Draft:
    """A bundle with `base`'s detector and aging model, and `descriptor`."""
    rows = evened(with_folds(rows))
    if len(rows) < _FEWEST_PHOTOS:
        raise DataError(f"Fitting needs at least {_FEWEST_PHOTOS} usable photos; there are {len(rows)}.")
    if rows["estimated"][rows["fold"] != ALWAYS_TRAINED].all():
        raise DataError("Calibration needs held-out photos whose ages are not --estimated.")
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
        male, unknown = male.copy(), np.isnan(male)
        male[unknown] = base_heads.male_chance(describe_faces(rows[unknown], base_reads, cache).features) > 0.5
    elif keep_gender and not base_heads:
        raise DataError(f"The data has too few gender labels, and {base.path} has no gender model to keep.")
    examples = described_examples(rows.assign(male=male), descriptor, cache, quality)

    gender = base_heads.gender if base_heads and keep_gender else None
    fitted = fit_heads(examples, method, base_heads if same_descriptor else None, gender)
    kept_gender = base_heads is not None and fitted.heads.gender is base_heads.gender
    known = base.stage("calibration").coverings if base_heads else None
    if kept_gender and not _same(base_reads, descriptor):
        draft.add("gender_descriptor", base_reads, {}, {})
        probe = None  # coverings are seen in what the gender model reads, and the examples are not that
    else:
        probe = known.probe if known and _same(base_reads, descriptor) else fit_probe(examples, fitted.basis)
    held = examples.held_out()
    calibration = fit_calibration(held, fitted.held_out_years, fitted.held_out_male, probe)
    if kept_gender and known:
        calibration = replace(calibration, coverings=known)

    always = rows["fold"] == ALWAYS_TRAINED
    draft.add("heads", fitted.heads, fitted.settings, counts(rows[always] if always.any() else rows))
    draft.add("calibration", calibration, {}, counts(rows[~always]))
    draft.add("quality", quality, {}, {})
    # `val` rows that only calibrated stay out of the record, so that they can still be scored.
    recorded = rows[always | (rows["split"] != "val")] if always.any() else rows
    draft.add(FITTED_ON, PhotoDigests.of(recorded["path"], base.optional_stage(FITTED_ON)), {}, data_used(rows))
    if figures := held_out_figures(rows, held, fitted, probe, base, same_descriptor, cache):
        draft.metrics[HELD_OUT] = figures
    return draft


def described_examples(
    rows: pd.DataFrame, descriptor: Descriptor, cache: Path | None, quality: Quality = STANDARD_QUALITY
) -> Examples:
    """Faces come in several copies, so that the heads and calibration learn what a poor photo or a covering costs.

    A descriptor that learnt to tell age describes its training photos too well, so its heads train on augmented copies.
    """
    rows = rows.assign(group=people(rows))
    held, true = rows["fold"] != ALWAYS_TRAINED, ~rows["estimated"]
    copied = true & ((true & ~held).cumsum() <= _MOST_COPIED) & ~held
    learnt_ages = describe_faces(rows.iloc[:1], descriptor, None).chances is not None
    wanted = {
        Copy.clean: held | (not learnt_ages),
        Copy.degraded: copied | (held & true) | (~held & learnt_ages),
        Copy.covered: copied | held,
        Copy.mirrored: copied,
    }
    parts = {copy: rows[chosen] for copy, chosen in wanted.items() if chosen.any()}
    described = Described.joined(
        [describe_faces(part, descriptor, cache, copy, quality) for copy, part in parts.items()]
    )
    copies = pd.concat([part.assign(copy=copy.value) for copy, part in parts.items()])
    labels = ("copy", "estimated", "group", "low", "high", "gender", "male", "fold")
    examples = Examples(
        **vars(described),
        **{name: copies[name].to_numpy() for name in labels},
        ages=(copies["low"] + copies["high"]).to_numpy() / 2,
        own=own_years(described),
        source=copies["source"].factorize()[0],
    )
    return replace(examples, ages=_ages_inside_bands(examples), male=_genders_filled(examples))


def own_years(described: Described) -> Floats:
    """The median of the descriptor's own chances; NaN if it has none."""
    if described.chances is None:
        return np.full(len(described.features), np.nan)
    return age_quantiles(described.chances, [0.5])[:, 0]


def _genders_filled(examples: Examples) -> Floats:
    """Where neither a label nor the base gives a gender, the other rows suggest one."""
    if not (unknown := np.isnan(examples.male)).any():
        return examples.male
    known = examples[~unknown].sample(10_000)
    basis = principal_basis(known.features)
    guesser = RidgeClassifier().fit(basis.predict(known.features), known.male)
    return np.where(unknown, guesser.predict(basis.predict(examples.features)), examples.male)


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
