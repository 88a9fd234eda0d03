"""Cumulative attributes with and without feature relationships, at 10 to 90% of the data for training."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupShuffleSplit

from agelens.arrays import Floats
from agelens_train.estimators import CumulativeAttributes
from agelens_train.evaluation.figures import panels
from agelens_train.evaluation.papers.findings import Findings
from agelens_train.evaluation.papers.protocol import Contender, plain
from agelens_train.evaluation.papers.study import Faces, Study
from agelens_train.parallel import in_parallel

PAPER = {"plain": 5.81, "related": 5.67}  # where its gain is largest
_SHARES = range(10, 100, 10)
_REPEATS = 10
_PLAIN = Contender(plain(CumulativeAttributes), {"alpha": (1.0, 0.3, 3.0, 10.0)})
RELATED = replace(_PLAIN, grid={"relation": (0.1, 0.03, 0.3), "alpha": (0.3, 0.03, 1.5), "tol": (1e-3,)})


def _split(faces: Faces, share: int, seed: int) -> dict[str, float]:
    splitter = GroupShuffleSplit(1, train_size=share / 100, random_state=seed)
    training, test = next(splitter.split(faces.groups, groups=faces.groups))
    features, ages, gender = faces.features(training), faces.ages, faces.rows["gender"].to_numpy()
    settings = {
        each: contender.tuned(features, ages, faces.groups, training)
        for each, contender in (("plain", _PLAIN), ("related", RELATED))
    }
    estimates = {name: _PLAIN.run(features, ages, training, test, chosen) for name, chosen in settings.items()}
    if not np.isnan(gender).any() and len(set(gender[training])) == 2:

        def aware(rows: Floats, known: Floats, unseen: Floats, **chosen: float) -> Floats:
            model = CumulativeAttributes(gender_aware=True).set_params(**chosen)
            model.fit(np.column_stack([rows, gender[training]]), known)
            return np.asarray(model.predict(np.column_stack([unseen, gender[test]])))

        estimates["gender_aware"] = Contender(aware, {}).run(features, ages, training, test, settings["related"])
    return {name: float(np.abs(each - ages[test]).mean()) for name, each in estimates.items()}


def run(study: Study) -> Findings:
    faces = study.faces(study.sources()[0], "aam")
    jobs = [(faces, share, seed) for share, seed in product(_SHARES, range(_REPEATS))]
    results = pd.DataFrame(in_parallel(_split, jobs, "Splits"), index=[f"{share}%" for _, share, _ in jobs])
    means = results.groupby(level=0).mean()
    gain = 1 - means["related"] / means["plain"]

    features = faces.features(np.arange(len(faces.ages)))
    model = CumulativeAttributes(0.3, 0.1).fit(features / np.linalg.norm(features.std(axis=0)), faces.ages)
    with panels(2, 4.5) as (figure, (curve, heat)):
        curve.plot(means, marker=".", label=list(means))
        curve.set(xlabel="Share for training", ylabel="Mean error, years", title="Error")
        curve.legend(frameon=False)
        shown = model.relationships_[:60, :60]
        reach = np.percentile(np.abs(shown), 99)
        figure.colorbar(heat.imshow(shown, cmap="RdBu_r", vmin=-reach, vmax=reach))
        heat.set(title="Ω, leading features")
    return Findings(
        f"{faces}, {_REPEATS} random splits by group at each share; the errors are means over all shares.",
        results.mean().to_dict(),
        PAPER,
        {
            "by share for training": means.assign(gain=gain).to_dict(),
            "deviation": results.groupby(level=0).std().to_dict(),
        },
        {
            "feature relationships lower the error at every share": bool((gain > 0).all()),
            "they gain most with under 40% for training": bool(gain.iloc[:3].mean() > gain.iloc[3:].mean()),
        },
        {"cumulative": figure},
    )
