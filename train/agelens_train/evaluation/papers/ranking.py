"""Multi-label ranking: against 30-NN, its ablation, and training on one group to test on another."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsRegressor

from agelens.arrays import Floats
from agelens_train.estimators import MultiLabelRanking
from agelens_train.evaluation.figures import panels, plot_cumulative_scores
from agelens_train.evaluation.papers.findings import Findings
from agelens_train.evaluation.papers.protocol import (
    BLOCKS,
    Contender,
    each_of,
    errors_left_out,
    plain,
    protocol_name,
    splits,
    tune_blocks,
)
from agelens_train.evaluation.papers.study import Faces, Study
from agelens_train.parallel import in_parallel

PAPER = {"ranking": 4.35, "ranking_top_score": 4.35}  # 3% under OHRank's published 4.48
_OHRANK = 4.48
_PAIRS = {
    f"{loss}, {norm}": (loss, norm) for loss, norm in product(("ranking", "classification"), ("trace", "frobenius"))
}
_PENALTIES = {"trace": (3e-4, 1e-4, 1e-3), "frobenius": (5e-4, 1.5e-4, 1.5e-3)}
_ABLATION = {
    name: Contender(plain(partial(MultiLabelRanking, loss, norm, radius=3)), {"alpha": _PENALTIES[norm]})
    for name, (loss, norm) in _PAIRS.items()
}
_GRID = {"alpha": _PENALTIES["trace"], "whiten": (0.5, 0.25), "radius": (3, 1, 6)}
_CONTENDERS = {
    "ranking": Contender(plain(MultiLabelRanking), {"decode": ("top", "median")} | _GRID),
    "ranking_top_score": Contender(plain(MultiLabelRanking), _GRID),
    "knn": Contender(plain(KNeighborsRegressor), {"n_neighbors": (30,)}),
}


def run(study: Study) -> Findings:
    sources = study.sources()
    faces = study.faces(sources[0], "aam")
    errors = errors_left_out(faces, each_of(_CONTENDERS), tune_blocks(faces, _CONTENDERS))
    mae = {name: float(each.mean()) for name, each in errors.items()}
    parts = errors_left_out(faces, each_of(_ABLATION), tune_blocks(faces, _ABLATION), whole_blocks=True)
    ablation = {name: float(each.mean()) for name, each in parts.items()}
    tables: dict[str, Any] = {"ablation": {f"{BLOCKS} folds by group": ablation}}
    for rows in sources:
        if rows["gender"].notna().any() and (known := rows["ethnicity"][rows["ethnicity"] != ""]).nunique() > 1:
            rows = rows[rows["ethnicity"].isin(known.value_counts().index[:2]) & rows["gender"].notna()]
            tables[f"{rows['source'].iloc[0]}: trained on the column, tested on the row"] = _across(
                study.faces(rows, "bif")
            )

    with panels(2, 4.5) as (figure, (score, convergence)):
        plot_cumulative_scores(score, errors)
        features = faces.features(np.arange(len(faces.ages)))
        convergence.plot(MultiLabelRanking(alpha=3e-4, radius=3).fit(features, faces.ages).objective_)
        convergence.set(xlabel="Step", ylabel="Objective", title="Convergence")
    claims = {
        f"the top score beats OHRank's published {_OHRANK} (on FG-NET)": mae["ranking_top_score"] < _OHRANK,
        "the top score beats 30-NN": mae["ranking_top_score"] < mae["knn"],
        "the ranking loss with the trace norm is the best pair": ablation["ranking, trace"] == min(ablation.values()),
    }
    setup = f"{faces}, {protocol_name(faces)}. ranking chooses on training folds between the top score and the median."
    return Findings(setup, mae, PAPER, tables, claims, {"ranking": figure})


def _across(faces: Faces) -> dict[str, dict[str, float]]:
    """Each group's model sees only its share of one half, and is tested on each group's share of the other."""
    names = (faces.rows["ethnicity"] + np.where(faces.rows["gender"], " men", " women")).to_numpy()
    training, test = splits(faces.groups, 2)[0]
    groups = sorted(set(names))
    results = in_parallel(_trained_on, [(faces, training[names[training] == name], test) for name in groups], "Groups")
    return {
        name: {other: float(errors[names[test] == other].mean()) for other in groups}
        for name, errors in zip(groups, results, strict=True)
    }


def _trained_on(faces: Faces, training: Floats, test: Floats) -> Floats:
    contender, features = _ABLATION["ranking, trace"], faces.features(training)
    settings = contender.tuned(features, faces.ages, faces.groups, training)
    errors: Floats = np.abs(contender.run(features, faces.ages, training, test, settings) - faces.ages[test])
    return errors
