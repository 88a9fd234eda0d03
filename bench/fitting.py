"""What fitting costs: each estimator by rows, and OLPP with LARR against plain scikit-learn."""

import multiprocessing
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import typer
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR

from agelens.arrays import Floats
from agelens.bundle.folder import Folder
from agelens.predictors.larr import Larr
from agelens_train.cli import CACHE, Cache, Data
from agelens_train.estimators import (
    LARR,
    OLPP,
    CumulativeAttributes,
    GroupLassoRidge,
    JointGenderAge,
    MultiLabelRanking,
    QuadraticModel,
)
from agelens_train.faces import Copy, describe_faces
from agelens_train.fitting.fit import fit_bundle
from agelens_train.inputs import Inputs
from bench.common import seconds, show

commands = typer.Typer(help=__doc__)
Fit = Callable[[Floats, Floats, Floats], object]
ESTIMATORS: dict[str, Fit] = {
    "OLPP": lambda rows, ages, male: OLPP(16).fit(rows, ages),
    "quadratic": lambda rows, ages, male: QuadraticModel().fit(rows, ages),
    "LARR": lambda rows, ages, male: LARR().fit(rows, ages),
    "joint, KDLOR": lambda rows, ages, male: JointGenderAge().fit(rows, ages, male),
    "joint, SVOR": lambda rows, ages, male: JointGenderAge("svor").fit(rows, ages, male),
    "joint, KDLOR, RBF": lambda rows, ages, male: JointGenderAge(kernel="rbf", n_centres=100).fit(rows, ages, male),
    "cumulative, gender-aware": lambda rows, ages, male: CumulativeAttributes(1, 0.1, True).fit(
        np.c_[rows, male], ages
    ),
    "ranking": lambda rows, ages, male: MultiLabelRanking().fit(rows, ages),
    "group lasso": lambda rows, ages, male: GroupLassoRidge().fit(rows, ages, male),
}


def _peak_gb(who: int = resource.RUSAGE_SELF) -> float:
    return resource.getrusage(who).ru_maxrss / 1e6


def _cost(name: str, count: int) -> str:
    random = np.random.default_rng(0)
    ages, male = random.integers(0, 90, count).astype(float), random.integers(0, 2, count)
    seen = np.sqrt(ages) + random.normal(0, 0.5, count)
    signal = np.column_stack([seen / 2, np.sin(seen), np.cos(seen), male + random.normal(0, 0.3, count)])
    rows = (signal @ random.normal(size=(4, 32)) + random.normal(0, 0.5, (count, 32))) / 10
    return f"{seconds(lambda: ESTIMATORS[name](rows, ages, male)):.2f} s, {_peak_gb():.2f} GB"


@commands.command()
def scaling() -> None:
    """Time and peak memory on made-up rows of 32 features, each fit in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1) as pool:
        multiprocessing.set_forkserver_preload(["agelens_train.estimators"])
        sizes = (3_000, 30_000, 300_000)
        show("By rows", {name: {f"{n:,}": pool.submit(_cost, name, n).result() for n in sizes} for name in ESTIMATORS})


@commands.command()
def default(data: Data, cache: Cache = CACHE, compared: int = 20_000) -> None:
    """`fit` from cached descriptors, then our LARR and scikit-learn's parts on the same rows."""
    folder = Folder()
    inputs, descriptor = Inputs.read(data), folder.stage("descriptor")
    rows = inputs.faces(folder.stage("detector"), cache)
    # The first run fills the cache.
    took = [seconds(lambda: fit_bundle(rows, folder, descriptor, "larr", cache)) for _ in range(2)][-1]
    show("fit", {"": {"faces": (rows["split"] != "test").sum(), "s": took, "GB": _peak_gb()}})

    training, held = (rows[(rows["split"] == split) & (rows["low"] == rows["high"])] for split in ("train", "val"))
    chosen = np.random.default_rng(0).permutation(len(training))[:compared]
    features = describe_faces(training, descriptor, cache, Copy.degraded).features[chosen]
    ages, unseen = training["low"].to_numpy()[chosen], describe_faces(held, descriptor, cache).features
    pca = PCA(32, random_state=0).fit(features)  # OLPP would take faint directions for smooth ones
    features, unseen = pca.transform(features), pca.transform(unseen)
    models: dict[str, Any] = {}
    times = {
        "ours": seconds(
            lambda: models.update(ours=make_pipeline(OLPP(32), LARR(window=4)).fit(features, ages).predict)
        ),
        "scikit-learn": seconds(lambda: models.update({"scikit-learn": _plain_composition(features, ages)})),
    }
    errors = {name: np.abs(predict(unseen) - held["low"]).mean() for name, predict in models.items()}
    show(
        f"OLPP and LARR4 on {len(ages):,} faces",
        {name: {"s": times[name], "error on val": errors[name]} for name in times},
    )


def _plain_composition(features: Floats, ages: Floats) -> Callable[[Floats], Floats]:
    """The same settings with SVR and one-against-one SVC; scikit-learn has no OLPP, so it gets ours."""
    olpp = OLPP(32).fit(features, ages)
    rows = olpp.transform(features)
    variance = rows.var(axis=0).sum()
    svr = SVR(C=3, gamma=0.5 / variance, epsilon=0.05).fit(rows, np.sqrt(ages))
    svc = SVC(kernel="linear", C=1 / variance, class_weight="balanced").fit(rows, ages)
    pairs = np.zeros((len(svc.classes_), 3, rows.shape[1] + 1))
    for younger, older, weights, bias in zip(*np.triu_indices(len(pairs), 1), svc.coef_, svc.intercept_, strict=True):
        if older - younger <= 3:
            pairs[younger, older - younger - 1] = -np.append(weights, bias)
    larr = Larr(svr, 0.5, svc.classes_, pairs, soft=False)
    return lambda unseen: larr.predict(olpp.transform(unseen))


if __name__ == "__main__":
    commands()
