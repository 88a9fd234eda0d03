"""Measures the base bundle and the new one on clean copies of the photos that fitting held out."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from agelens.arrays import Floats
from agelens.bundle.folder import Folder
from agelens.predictors.calibration import AgeDistribution, Calibration
from agelens.predictors.cues import Evidence
from agelens.predictors.linear import Affine
from agelens.results import Options
from agelens_train.datasets.splits import ALWAYS_TRAINED, FOLDS
from agelens_train.evaluation.metrics import age_figures, age_outcomes, error_change, rounded, units
from agelens_train.evaluation.seen import fitted_on
from agelens_train.faces import Copy, Described, describe_faces
from agelens_train.fitting.calibrate import fit_calibration
from agelens_train.fitting.examples import Examples
from agelens_train.fitting.heads import Fitted


def held_out_figures(
    rows: pd.DataFrame,
    held: Examples,
    fitted: Fitted,
    probe: Affine | None,
    base: Folder,
    same_descriptor: bool,
    cache: Path | None,
) -> dict[str, Any]:
    """The new bundle's figures, with the base's under `before`. Empty if the base was fitted on every such photo."""
    rows = rows[rows["fold"] != ALWAYS_TRAINED].sort_values("fold", kind="stable")  # the order of the clean copies
    clean = held.copy == Copy.clean
    spans = _cross_calibrated(held, fitted, probe)[clean]
    fair = ~rows["estimated"].to_numpy(bool) & ~fitted_on(base, rows) & ~np.isnan(spans[:, 0])
    if not fair.any():
        return {}
    rows, faces = rows[fair], held[clean][fair]
    after = _outcomes(rows, spans[fair])
    figures = {"photos": len(rows)} | age_figures(after)
    if "heads" in base.manifest.stages:
        described = Described(faces.features, faces.chances, faces.quality, faces.covering) if same_descriptor else None
        before = _outcomes(rows, _spans(_said_by(base, rows, described, cache)))
        figures["before"] = {"model": base.id, "photos": len(rows)} | age_figures(before)
        figures["change"] = error_change(before, after)
    return dict(rounded(figures))


def _cross_calibrated(held: Examples, fitted: Fitted, probe: Affine | None) -> Floats:
    """Each face's interval comes from a calibration on other people. NaN where there are none."""
    years, male = fitted.held_out_years, fitted.held_out_male
    parts = held.fold if np.ptp(held.fold) else np.unique(held.group, return_inverse=True)[1] % FOLDS
    spans = np.full((len(held), 3), np.nan)
    for part in np.unique(parts):
        own = parts == part
        if not held.estimated[~own].all():
            calibration, faces = fit_calibration(held[~own], years[~own], male[~own], probe), held[own]
            evidence = Evidence(years[own], male[own], faces.features, faces.chances, faces.quality)
            spans[own] = _spans(calibration.calibrated(evidence)[0])
    return spans


def _said_by(base: Folder, rows: pd.DataFrame, faces: Described | None, cache: Path | None) -> AgeDistribution:
    """`faces` are the rows as the base's descriptor describes them, if that is known already."""
    heads, gender_descriptor = base.stage("heads"), base.optional_stage("gender_descriptor")
    faces = faces or describe_faces(rows, base.stage("descriptor"), cache, quality=base.stage("quality"))
    for_gender = (describe_faces(rows, gender_descriptor, cache) if gender_descriptor else faces).features
    male = heads.male_chance(for_gender)
    years = heads.years(heads.manifold.predict(faces.features), male)
    calibration: Calibration = base.stage("calibration")
    return calibration.calibrated(Evidence(years, male, for_gender, faces.chances, faces.quality))[0]


def _spans(ages: AgeDistribution) -> Floats:
    """The estimate and its interval, rounded as they are served."""
    return np.hstack([ages.years, ages.interval(Options().coverage)]).round(1)


def _outcomes(rows: pd.DataFrame, spans: Floats) -> pd.DataFrame:
    return age_outcomes(rows.assign(unit=units(rows), **dict(zip(("years", "from", "to"), spans.T, strict=True))))
