"""The composites, and the pictures that are drawn from them."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from agelens import Progressor
from agelens_train.errors import DataError
from agelens_train.showcase.composites import composite
from agelens_train.showcase.sitters import Role, Sitter, cast, sitters_in
from tests.support import admiral, astronaut, run


def test_a_composite_is_one_face_between_its_sitters(tmp_path, estimator):
    photos = ImageOps.scale(astronaut(), 2).rotate(10), admiral(), admiral().convert("L"), Image.new("RGB", (99, 99))
    paths = [tmp_path / f"{number}.png" for number in range(len(photos))]
    for photo, path in zip(photos, paths, strict=True):
        photo.save(path)
    progressor = Progressor(estimator)
    sitters = sitters_in(progressor, paths)
    assert [each.path for each in sitters] == paths[:2]
    (face,) = estimator.predict(composite(sitters, progressor.model.sheet.mean_shape)).faces
    assert sitters[0].years < face.age.years < sitters[1].years
    assert face.landmarks.left_eye.y == pytest.approx(face.landmarks.right_eye.y, abs=6)


def test_a_cast_is_never_fewer_than_a_hundred():
    sitters = [Sitter(None, np.zeros((68, 2)), 30, male, tone) for tone in range(150) for male in (0.1, 0.9)]
    assert [each.tone for each in cast(sitters, Role(20, 40, male=True, tone=1))] == list(range(50, 150))
    with pytest.raises(DataError, match="have 99"):
        cast(sitters[:198], Role(20, 40, male=True, tone=1))


def test_the_pictures_replace_only_their_own(tmp_path):
    for _ in range(2):
        run("agelens_train", "pictures", "--out", tmp_path)
    assert [Image.open(tmp_path / name).size for name in ("result.jpg", "aging.jpg")] == [(1536, 592), (1500, 448)]
    admiral().save(tmp_path / "result.jpg")
    assert "did not write it" in run("agelens_train", "pictures", "--out", tmp_path, status=2).stderr
