"""What both shipped bundles say of their own doubt."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from agelens import Estimator
from agelens.errors import OptionError
from agelens.results import Options
from agelens.vision.photo import Photo
from agelens_train.coverings import COVERINGS
from tests.support import ROOT, admiral, astronaut, run


@pytest.fixture(scope="module", params=["default", "large"])
def shipped(request):
    return Estimator(request.getfixturevalue("large") if request.param == "large" else "default")


@pytest.fixture(scope="module")
def faces(estimator, research_rows):
    found = map(estimator.bundle.detector.detect, map(estimator.open, research_rows("utkface", "val")["file"][::30]))
    return [(each.photo.pixels(), each.faces[0]) for each in found if each.faces]


@pytest.mark.parametrize("covering", COVERINGS)
def test_a_covering_widens_the_interval_and_lowers_the_gender_s_confidence(shipped, faces, covering):
    random = np.random.default_rng(0)

    def doubts(draw):
        photos = ((Photo.of(draw(pixels, face.landmarks, random)), [face]) for pixels, face in faces)
        answers = [shipped.estimate(*each, Options())[0] for each in photos]
        return np.array([(each.age.high - each.age.low, 1 - each.gender.confidence) for each in answers])

    bare, covered = doubts(lambda pixels, *_: pixels), doubts(covering)
    assert (covered.mean(axis=0) > 1.05 * bare.mean(axis=0)).all()
    assert ((covered > bare).mean(axis=0) > 0.6).all()


def test_a_stricter_rate_passes_no_more_ages(shipped):
    ages = list(range(15, 60, 2))
    strict, lenient = (
        [each.passed for each in shipped.predict(astronaut(), at_least=ages, false_pass=rate).faces[0].age.at_least]
        for rate in (0.05, 0.4)
    )
    assert strict[0]
    assert not lenient[-1]
    assert sum(strict) < sum(lenient)
    assert all(np.less_equal(strict, lenient))
    assert "passed" not in shipped.predict(admiral()).model_dump_json()


def test_a_rate_that_cannot_be_kept_is_refused_even_without_a_face(shipped):
    blank = np.zeros((9, 9, 3), np.uint8)
    with pytest.raises(OptionError, match=r"lowest false_pass that it supports is 0\.00"):
        shipped.predict(blank, false_pass=0.0001)
    with pytest.raises(OptionError, match="cannot check that age"):
        shipped.predict(blank, at_least=[120], false_pass=0.1)


def test_the_documented_search_for_minors_flags_all_but_plain_adults(tmp_path):
    album = tmp_path / "album"
    album.mkdir()
    admiral().save(album / "adult.jpg")
    shutil.copy(ROOT / "app" / "agelens" / "api" / "web" / "sample.jpg", album / "family.jpg")
    Image.new("RGB", (99, 99)).save(album / "wall.jpg")
    (album / "broken.jpg").write_text("not a photo")
    run("agelens", "predict", "album", "--out", "ages.csv", cwd=tmp_path, status=1)
    recipe = re.search(r"```python\n(import csv.*?)```", (ROOT / "docs" / "age-checks.md").read_text(), re.DOTALL)[1]
    flagged = subprocess.check_output([sys.executable, "-c", recipe], cwd=tmp_path, text=True).split()
    assert flagged == ["album/broken.jpg", "album/family.jpg", "album/wall.jpg"]
