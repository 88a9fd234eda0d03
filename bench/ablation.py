"""What each stage adds to the network's own output, and how the answer moves when a photo is degraded or covered."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from agelens import Estimator
from agelens.bundle.folder import Folder
from agelens.cli.running import Model
from agelens.results import Face
from agelens_train.cli import CACHE, Cache, Data
from agelens_train.coverings import COVERINGS, Covering
from agelens_train.estimators.larr import narrowed
from agelens_train.faces import describe_faces
from agelens_train.fitting.fit import own_years
from agelens_train.inputs import Inputs
from bench.common import show
from bench.photos import saved


def _old_print(image: Image.Image) -> bytes:
    faded = ImageEnhance.Contrast(image.convert("L").filter(ImageFilter.GaussianBlur(image.width / 300))).enhance(0.7)
    return saved(ImageOps.colorize(faded, "#2b1a0c", "#fff3da"), quality=70)


CHANGES: dict[str, Callable[[Image.Image], bytes | Image.Image]] = {
    "as it is": lambda image: image,
    "mirrored": ImageOps.mirror,
    "saved again, quality 85": lambda image: saved(image, quality=85),
    "quality 30": lambda image: saved(image, quality=30),
    "grey": lambda image: image.convert("L"),
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(image.width / 100)),
    "a third of the size": lambda image: ImageOps.scale(image, 1 / 3),
    "old print": _old_print,
}


def stages(rows: pd.DataFrame, cache: Cache) -> None:
    descriptor, heads = Folder().stage("descriptor"), Folder().stage("heads")
    described = describe_faces(rows, descriptor, cache)
    features = described.features
    manifold, male = heads.manifold.predict(features), heads.male_chance(features)
    larr = replace(heads, ages=tuple(model.base for model in heads.ages))
    regression = replace(heads, ages=tuple(narrowed(model, 1, "soft") for model in larr.ages))
    estimates = {
        "the network's own median": own_years(described),
        "OLPP, SVR, gender ignored": regression.years(manifold, np.full(len(male), 0.5)),
        "OLPP, SVR by gender": regression.years(manifold, male),
        "OLPP, LARR by gender": larr.years(manifold, male),
        "recentred (served)": heads.years(manifold, male),
    }
    errors = {name: (rows["low"] - years).abs().groupby(rows["source"]).mean() for name, years in estimates.items()}
    show("Mean absolute error, years", errors)


def _covered(covering: Covering, image: Image.Image, face: Face, random: np.random.Generator) -> Image.Image:
    landmarks = np.array([(point.x, point.y) for _, point in face.landmarks])
    return Image.fromarray(covering(np.asarray(image), landmarks, random))


def robustness(rows: pd.DataFrame, model: Path | None) -> None:
    estimator, images = Estimator(model), [Image.open(path).convert("RGB") for path in rows["path"]]
    plain, random = [estimator.predict(image).faces for image in images], np.random.default_rng(0)
    versions: dict[str, Iterable[Any]] = {name: map(change, images) for name, change in CHANGES.items()}
    for covering in COVERINGS:
        draw = partial(_covered, covering, random=random)
        versions[covering.__name__] = [
            draw(image, faces[0]) if faces else image for image, faces in zip(images, plain, strict=True)
        ]
    table, truth, first = {}, rows["low"].to_numpy(), None
    for name, changed in versions.items():
        found = [estimator.predict(image).faces for image in changed]
        ages = pd.DataFrame([faces[0].age.model_dump() if faces else {} for faces in found])
        first = ages["years"] if first is None else first
        table[name] = {
            "found, %": 100 * ages["years"].notna().mean(),
            "moves": (ages["years"] - first).abs().mean(),
            "shifts": (ages["years"] - first).mean(),
            "error": (ages["years"] - truth).abs().mean(),
            "width": (ages["high"] - ages["low"]).mean(),
            "covers, %": 100 * ((ages["low"] <= truth) & (truth <= ages["high"]))[ages["low"].notna()].mean(),
            "gender sure, %": 100 * np.mean([faces[0].gender.confidence for faces in found if faces]),
        }
    show(f"Years, on {len(rows)} photos", table)


def main(data: Data, model: Model = None, split: str = "test", cache: Cache = CACHE, photos: int = 400) -> None:
    inputs = Inputs.read(data)
    rows = inputs.faces(Folder().stage("detector"), cache, inputs.rows(split).query("low == high"))
    if model is None:  # only the default's network reads an age of its own
        stages(rows, cache)
    robustness(rows.sample(photos, random_state=0), model)


if __name__ == "__main__":
    typer.run(main)
