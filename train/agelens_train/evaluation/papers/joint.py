"""Joint gender and age against the separate models, PLS and group lasso, from a few faces of each age."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression

from agelens.arrays import Floats
from agelens_train.errors import DataError
from agelens_train.estimators import GroupLassoRidge, JointGenderAge
from agelens_train.evaluation.figures import panels
from agelens_train.evaluation.papers.findings import Findings
from agelens_train.evaluation.papers.protocol import Contender
from agelens_train.evaluation.papers.study import Faces, Study
from agelens_train.parallel import in_parallel

_YOUNGEST, _OLDEST = 16, 60  # as in the paper's largest set
_FACES_AN_AGE = (2, 5)  # of each gender
_REPEATS = 2
_COUPLINGS = (1e3, 1.0, 1e9)
_GRIDS: dict[str, dict[str, tuple[Any, ...]]] = {
    "kdlor": {"n_ranks": (8, 4, None), "shrinkage": (1.0, 0.1, 10.0)},
    "svor": {"n_ranks": (8, 4, None), "C_age": (3.0, 0.5, 20.0)},
}


def _unpacked(labels: Floats) -> tuple[Floats, Floats]:
    return labels[:, 0], labels[:, 1]


def _joint(rows: Floats, labels: Floats, test: Floats, **settings: Any) -> dict[str, Any]:
    model = JointGenderAge(**settings).fit(rows, *_unpacked(labels))
    return {"age": model.predict(test), "male": model.gender_score(test) > 0, "angle": model.angle_}


def _pls(rows: Floats, labels: Floats, test: Floats, **settings: Any) -> dict[str, Any]:
    mean, deviation = labels.mean(axis=0), labels.std(axis=0)
    model = PLSRegression(scale=False, **settings).fit(rows, (labels - mean) / deviation)
    age, male = _unpacked(model.predict(test) * deviation + mean)
    return {"age": age, "male": male > 0.5}


def _group_lasso(rows: Floats, labels: Floats, test: Floats, **settings: Any) -> dict[str, Any]:
    return {"age": GroupLassoRidge(tol=1e-4, **settings).fit(rows, *_unpacked(labels)).predict(test)}


def _trial(faces: Faces, count: int, seed: int) -> dict[str, dict[str, float]]:
    rows, groups = faces.rows, faces.groups
    training = rows.sample(frac=1, random_state=seed).groupby(["low", "gender"]).head(count).index.to_numpy()
    test = np.flatnonzero(~np.isin(groups, groups[training]))
    if not len(test):
        raise DataError(f"The joint experiment needs more than {count} faces of each age and gender.")
    features, labels = faces.features(training), rows[["low", "gender"]].to_numpy()
    outcomes = {}

    def enter(name: str, contender: Contender) -> dict[str, Any]:
        settings = contender.tuned(
            features, labels, groups, training, loss=lambda said, true: abs(said["age"] - true[:, 0])
        )
        said = contender.run(features, labels, training, test, settings)
        outcomes[name] = {"mae": np.abs(said["age"] - labels[test, 0]).mean(), "angle": said.get("angle", np.nan)}
        outcomes[name]["gender"] = (said["male"] == labels[test, 1]).mean() if "male" in said else np.nan
        return settings

    for ordinal, kernel in product(_GRIDS, ("linear", "rbf")):
        name = ordinal if kernel == "linear" else f"{ordinal}_rbf"
        method = partial(_joint, ordinal=ordinal, kernel=kernel, C_gender=3.0)
        chosen = enter(name, Contender(method, {"coupling": (0.0,)} | _GRIDS[ordinal]))
        enter(
            f"joint_{name}",
            Contender(method, {key: (value,) for key, value in chosen.items()} | {"coupling": _COUPLINGS}),
        )
    enter("pls", Contender(_pls, {"n_components": (4, 2, 8)}))
    enter("group_lasso", Contender(_group_lasso, {"alpha": (0.1, 0.03, 0.3), "ridge": (1.0, 0.2, 5.0)}))
    return outcomes


def run(study: Study) -> Findings:
    usable = [rows[rows["gender"].notna() & rows["low"].between(_YOUNGEST, _OLDEST)] for rows in study.sources()]
    sets = [study.faces(rows, "bif") for rows in usable if rows["gender"].nunique() == 2]
    if not sets:
        raise DataError(f"The joint experiment needs faces of both genders, aged {_YOUNGEST} to {_OLDEST}.")
    jobs = list(product(sets, _FACES_AN_AGE, range(_REPEATS)))
    results = pd.DataFrame([
        {"trial": f"{faces.rows['source'].iloc[0]}, {count}", "method": name, **figures}
        for (faces, count, _), outcomes in zip(jobs, in_parallel(_trial, jobs, "Trials"), strict=True)
        for name, figures in outcomes.items()
    ])  # fmt: skip
    means = results.drop(columns="trial").groupby("method", sort=False).mean()
    by_trial = results.pivot_table("mae", "method", "trial", sort=False)
    gain = {name: 1 - means["mae"][name] / means["mae"][name[6:]] for name in means.index if name.startswith("joint_")}
    with panels(2, 4.5) as (figure, plots):
        for axes, column, title in zip(plots, ("mae", "gender"), ("Mean error, years", "Gender right"), strict=True):
            axes.barh(means.index, means[column])
            axes.set(title=title)
            axes.invert_yaxis()
    others = {name: means[name].dropna().to_dict() for name in ("gender", "angle")} | {"gain from coupling": gain}
    return Findings(
        f"{'; '.join(map(str, sets))}; ages {_YOUNGEST} to {_OLDEST}; {_REPEATS} draws each of "
        f"{' and '.join(map(str, _FACES_AN_AGE))} training faces an age and gender.",
        means["mae"].to_dict(),
        tables={"error by set and faces an age": by_trial.to_dict(), "gender and angle": others},
        claims={"coupling lowers the age error by 10 to 40%": bool(min(gain.values()) >= 0.1)},
        figures={"joint": figure},
    )
