"""Every method on every descriptor, tuned as `fit` tunes it, scored on test rows."""

import numpy as np
import pandas as pd
import typer

from agelens.bundle.folder import Folder
from agelens_train.cli import CACHE, Cache, Data
from agelens_train.datasets.splits import with_folds
from agelens_train.faces import describe_faces
from agelens_train.fitting.fit import described_examples, descriptor_named
from agelens_train.fitting.heads import fit_heads
from agelens_train.fitting.methods import METHODS
from agelens_train.inputs import Inputs
from bench.common import show


def main(data: Data, cache: Cache = CACHE, training: int = 1500, descriptors: str = "pixels,bif,aam,network") -> None:
    """DATA needs exact ages, genders and all three splits."""
    folder, inputs = Folder(), Inputs.read(data)
    sizes = {"train": training, "val": 400, "test": 1000}
    chosen = pd.concat([inputs.rows(split).sample(size, random_state=0) for split, size in sizes.items()])
    rows = inputs.faces(folder.stage("detector"), cache, chosen)
    test = rows[rows["split"] == "test"]
    table: dict[str, dict[str, float]] = {name: {} for name in (*METHODS, "gender right, %")}
    for name in descriptors.split(","):
        descriptor = descriptor_named(name, folder)
        examples = described_examples(with_folds(rows).assign(male=lambda each: each["gender"]), descriptor, cache)
        features = describe_faces(test, descriptor, cache).features
        gender = None
        for method in METHODS:
            heads = fit_heads(examples, method, None, gender).heads
            gender, male = heads.gender, heads.male_chance(features)
            table[method][name] = np.abs(heads.years(heads.manifold.predict(features), male) - test["low"]).mean()
        table["gender right, %"][name] = 100 * ((male > 0.5) == test["gender"]).mean()
        show("Mean absolute error, years", table)


if __name__ == "__main__":
    typer.run(main)
