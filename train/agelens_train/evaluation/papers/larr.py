"""Guo et al. 2008: LARR against its own parts, and the age manifolds."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.manifold import LocallyLinearEmbedding

from agelens.arrays import Floats, Integers
from agelens_train.estimators import LARR, OLPP, QuadraticModel
from agelens_train.estimators.larr import narrowed
from agelens_train.evaluation.figures import panels, plot_cumulative_scores
from agelens_train.evaluation.papers.cumulative import RELATED
from agelens_train.evaluation.papers.findings import Findings
from agelens_train.evaluation.papers.protocol import Contender, errors_left_out, plain, protocol_name, tune_blocks
from agelens_train.evaluation.papers.study import Faces, Study
from agelens_train.fitting.search import Settings

PAPER = {"larr": 5.07, "svm": 7.16, "svr": 5.16, "larr4": 5.07, "larr8": 5.07, "larr32": 6.03}
_WINDOWS = (4, 8, 16, 32, 64)
_ALL_AGES = 200
_CONTENDERS = {
    "larr": Contender(
        plain(LARR),
        {
            "whiten": (0.5, 0.25, 0.0, 0.75),
            "gamma": (0.3, 0.1, 1.0),
            "C": (3.0, 1.0, 10.0),
            "epsilon": (0.05, 0.2),
            "vote": ("soft", "knockout"),
            "window": (4, 8, 16, 32),
            "pair_C": (1.0, 0.25, 4.0),
        },
    ),
    "quadratic": Contender(plain(QuadraticModel), {"alpha": (100.0, 10.0, 400.0)}),
    "cumulative": RELATED,  # a later paper's method, on the same folds
}


def _variants(rows: Floats, ages: Floats, test: Floats, window: int, vote: str, **settings: Any) -> dict[str, Floats]:
    """One fit with every pair of ages holds all the narrower models."""
    whole = LARR(_ALL_AGES, **settings).fit(rows, ages).predictor_
    models = {"larr": narrowed(whole, window, vote), "svm": whole, "svr": narrowed(whole, 1, vote)}
    models |= {f"larr{each}": narrowed(whole, each, "knockout") for each in _WINDOWS}
    return {name: model.predict(test) for name, model in models.items()}


def _fold(
    features: Floats, ages: Floats, training: Integers, test: Integers, settings: dict[str, Settings]
) -> dict[str, Floats]:
    variants: dict[str, Floats] = replace(_CONTENDERS["larr"], estimate=_variants).run(
        features, ages, training, test, settings["larr"]
    )
    others = ("quadratic", "cumulative")
    return variants | {name: _CONTENDERS[name].run(features, ages, training, test, settings[name]) for name in others}


def run(study: Study) -> Findings:
    faces = study.faces(study.sources()[0], "aam")
    errors = errors_left_out(faces, _fold, tune_blocks(faces, _CONTENDERS))
    mae = {name: float(each.mean()) for name, each in errors.items()}
    shown = {name: errors[name] for name in ("larr", "svr", "svm", "quadratic")}
    with panels(2, 4.5) as (figure, (score, by_age)):
        plot_cumulative_scores(score, shown)
        by_age.plot(pd.DataFrame(shown).groupby(faces.ages).mean())
        by_age.set(xlabel="True age", ylabel="Mean error, years", title="Error at each age")
    return Findings(
        f"{faces}, {protocol_name(faces)}. larr has its range and vote chosen on training folds; "
        "larr4 to larr64 use the paper's tree.",
        mae,
        PAPER,
        claims={
            "the paper's local step, at a range of 4 or 8, beats SVR alone": min(mae["larr4"], mae["larr8"])
            < mae["svr"],
            "SVR alone beats the SVMs alone": mae["svr"] < mae["svm"],
        },
        figures={"larr-errors": figure, "larr-manifolds": _manifolds(faces)},
    )


def _manifolds(faces: Faces) -> Figure:
    features = faces.features(np.arange(len(faces.ages)))
    lle = partial(LocallyLinearEmbedding, n_neighbors=12, random_state=0)
    with panels(3) as (figure, plots):
        for axes, (name, method) in zip(plots, {"PCA": PCA, "LLE": lle, "OLPP": OLPP}.items(), strict=True):
            placed = method(n_components=2).fit_transform(features, faces.ages)
            dots = axes.scatter(*placed.T, c=faces.ages, s=7, cmap="turbo", linewidths=0)
            axes.set(title=name, xticks=[], yticks=[])
        figure.colorbar(dots, label="Age")
    return figure
