"""Benchmark photos, made from the data sets' test rows."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
from PIL import Image, ImageOps

from agelens_train.datasets.portraits import read_portraits
from agelens_train.datasets.scenes import read_scenes
from agelens_train.evaluation.detection import counted

pillow_heif.register_heif_opener()  # for `saved`


def saved(image: Image.Image, format: str = "JPEG", **options: Any) -> bytes:
    file = io.BytesIO()
    image.convert("RGB").save(file, format, **{"quality": 90} | options)
    return file.getvalue()


def phone_sized(image: Image.Image) -> Image.Image:
    """Enlarged to 12 MP, with a sensor's grain so that the file is as heavy as a phone's."""
    size = (4032, 3024) if image.width > image.height else (3024, 4032)
    pixels = np.asarray(ImageOps.fit(image.convert("RGB"), size))
    grain = np.random.default_rng(0).standard_normal((*pixels.shape[:2], 1), np.float32) * 3
    return Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8))


@dataclass(frozen=True)
class Photos:
    data: Path
    split: str = "test"

    def portraits(self, count: int) -> list[Image.Image]:
        rows = read_portraits([self.data / "aaf.csv"])[0]
        paths = rows["path"][rows["split"] == self.split].sample(count, random_state=0)
        return [ImageOps.fit(Image.open(path), (480, 640)) for path in paths]

    def groups(self, count: int) -> list[Image.Image]:
        """1024 px wide, with five or more faces of 40 px."""
        scenes = [scene for scene in read_scenes(self.data / "wider.csv", self.split) if counted(scene).sum() >= 5]
        return [Image.open(scene.path) for scene in scenes[:count]]

    def jpegs(self) -> dict[str, list[bytes]]:
        portraits, groups = self.portraits(40), self.groups(20)
        return {
            "480 x 640 portrait": list(map(saved, portraits)),
            "1024 px group": list(map(saved, groups)),
            "12 MP portrait": [saved(phone_sized(each)) for each in portraits[:5]],
            "12 MP group": [saved(phone_sized(each)) for each in groups[:5]],
        }

    def crowd(self) -> Image.Image:
        sheet = Image.new("RGB", (1500, 2000))
        for index, portrait in enumerate(self.portraits(100)):
            sheet.paste(portrait.resize((150, 200)), (index % 10 * 150, index // 10 * 200))
        return sheet
