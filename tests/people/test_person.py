import csv
import io
import json
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from scipy.stats import norm

from agelens import AgelensError
from agelens.people.combining import Estimate, combined
from agelens.results import Options
from tests.support import ROOT, admiral, astronaut, both, run, saved

OLDER_BUNDLE = ROOT / "tests" / "format_1" / "network"
estimates = st.builds(
    Estimate, st.floats(5, 80), st.floats(0.5, 6), st.floats(0.5, 6), st.floats(0, 1), st.integers(0, 3)
)


@pytest.fixture(scope="module")
def combine(checking):
    def combine(estimates, correlation=0.6, **options):
        return combined(estimates, checking.bundle.calibration, correlation, Options(**options))

    return combine


def width(age):
    return age["high"] - age["low"]


def reasons(person):
    return [photo.reason for photo in person.photos]


@pytest.mark.parametrize("copies", [1, 20])
def test_the_same_photo_many_times_gives_the_answer_of_one(checking, photo, copies):
    options = {"coverage": 0.8, "at_least": [18, 17], "false_pass": 0.05}
    (face,) = checking.predict(photo, **options).faces
    person = checking.predict_person([photo] * copies, **options)
    assert (person.model, person.age, person.gender) == (checking.bundle.id, face.age, face.gender)
    assert reasons(person) == [None] + ["repeat"] * (copies - 1)


@pytest.mark.parametrize("original", [admiral, astronaut])
def test_near_repeats_add_neither_weight_nor_certainty(checking, original):
    picture = original()
    copies = [
        picture.filter(ImageFilter.GaussianBlur(2)),
        saved(picture, quality=30),
        picture.resize((picture.width // 2, picture.height // 2)),
        picture.crop((13, 9, 500, 480)),
        ImageEnhance.Brightness(picture).enhance(1.2),
        ImageOps.mirror(picture),
        picture.rotate(4, Image.Resampling.BICUBIC),
        picture,
    ]
    person = checking.predict_person(copies)
    (used,) = [copy for copy, photo in zip(copies, person.photos, strict=True) if photo.used]
    assert used not in (copies[0], copies[2])
    assert person.age == checking.predict(used).faces[0].age


def test_photos_of_two_people_give_an_interval_that_holds_both(checking):
    ages = [checking.predict(each).faces[0].age for each in (astronaut(), admiral())]
    person = checking.predict_person([astronaut(), admiral()])
    assert reasons(person) == [None, None]
    assert person.age.low < min(age.years for age in ages) < max(age.years for age in ages) < person.age.high


def test_unusable_photos_are_named_and_left_out(checking, photo, tmp_path):
    pair = Image.new("RGB", (1024, 600))
    for left in (0, 512):
        pair.paste(admiral(), (left, 0))
    for name, data in {"wall.jpg": saved(Image.new("RGB", (99, 99))), "pair.jpg": saved(pair), "me.jpg": photo}.items():
        (tmp_path / name).write_bytes(data)
    files = [tmp_path / name for name in ("wall.jpg", "pair.jpg", "me.jpg")]
    person = checking.predict_person([*files, b"text"])
    assert reasons(person) == ["no_face", "several_faces", None, "not_an_image"]
    assert [photo.filename for photo in person.photos] == [*map(str, files), None]
    assert person.age == checking.predict(photo).faces[0].age
    with pytest.raises(AgelensError, match=r"wall\.jpg: No face.*pair\.jpg: Two faces") as refusal:
        checking.predict_person(files[:2])
    assert refusal.value.code == "no_face"


def test_a_small_face_behind_the_person_is_passed_over(checking):
    picture = admiral().copy()
    picture.paste(astronaut().crop((140, 20, 320, 220)).resize((110, 122)), (0, 0))
    large, _ = checking.predict(picture).faces
    assert checking.predict_person([picture]).age.years == pytest.approx(large.age.years, abs=0.1)


@pytest.mark.parametrize("photos", ["photo.jpg", b"bytes", io.BytesIO(), admiral(), []])
def test_anything_but_a_list_of_photos_is_refused(checking, photos):
    with pytest.raises(AgelensError, match=r"list of photos|No photos"):
        checking.predict_person(photos)


@pytest.mark.parametrize(("correlation", "count"), [(1, 20), (0.8, 2), (0.6, 50), (0, 4)])
def test_the_interval_narrows_as_a_mean_of_correlated_errors_does(combine, correlation, count):
    covariance = np.full((count, count), correlation) + (1 - correlation) * np.eye(count)
    one = Estimate(50, 3, 3, 0.9, 0)
    narrowed = width(combine([one] * count, correlation)["age"]) / width(combine([one])["age"])
    assert narrowed == pytest.approx(np.sqrt(covariance.mean()), abs=0.02)


def test_the_interval_holds_the_age_of_simulated_people(checking, combine):
    shape, random = checking.bundle.calibration, np.random.default_rng(1)
    normal = np.sqrt(0.6) * random.normal(size=(1500, 1)) + np.sqrt(0.4) * random.normal(size=(1500, 5))
    errors = np.interp(norm.cdf(normal), shape.shares, shape.errors)
    ages = [combine([Estimate(50 - 2 * error, 2, 2, 0.5, 0) for error in row])["age"] for row in errors]
    assert 0.88 < np.mean([age["low"] <= 50 <= age["high"] for age in ages]) < 0.96


@pytest.mark.parametrize("weak", [Estimate(44, 6, 6, 0.3, 0), Estimate(44, 3, 3, 0.3, 2)])
def test_weak_photos_are_trusted_less(combine, weak):
    answer = combine([Estimate(40, 3, 3, 0.7, 0), weak])
    assert 40 < answer["age"]["years"] < 41.3
    assert answer["gender"]["label"] == "male"


def test_one_stranger_among_many_photos_widens_the_interval(combine):
    agreeing = [Estimate(10, 1, 1, 0.5, 0)] * 5
    assert width(combine([*agreeing, Estimate(60, 5, 5, 0.5, 3)])["age"]) > 5 * width(combine(agreeing)["age"])


@given(st.lists(estimates, min_size=1, max_size=6), st.floats(0, 1), st.sampled_from([0.01, 0.05, 0.5]))
def test_a_person_passes_only_if_some_photo_would_and_never_by_narrowing(combine, photos, correlation, false_pass):
    def passed(photos):
        return combine(photos, correlation, false_pass=false_pass)["age"]["at_least"][0]["passed"]

    assert not passed(photos) or any(passed([photo]) for photo in photos)
    assert passed(photos[:1] * 30) == passed(photos[:1])


def test_narrowing_does_not_carry_a_borderline_person_past_the_mark(checking, combine):
    (mark,) = checking.bundle.calibration.pass_marks([18], 0.05)
    for margin, passes in ((0.98 * mark, False), (1.02 * mark, True)):
        photos = [Estimate(17.5 + 2 * margin, 4, 4, 0.5, 0)] * 10
        assert combine(photos, 0.2, false_pass=0.05)["age"]["at_least"][0]["passed"] is passes


@given(st.lists(estimates, min_size=2, max_size=6))
def test_the_answer_lies_among_the_photos_in_any_order(combine, photos):
    age = combine(photos)["age"]
    assert min(each.years for each in photos) - 0.06 < age["years"] < max(each.years for each in photos) + 0.06
    assert age["low"] <= age["years"] <= age["high"]
    assert combine(photos[::-1])["age"]["high"] == pytest.approx(age["high"], abs=0.11)


def test_the_command_gives_the_same_answer(checking, checking_folder, tmp_path, photo):
    names = [os.fsdecode(b"a\xe9\x1b.jpg"), "b.jpg", "c.jpg"]
    for name, data in zip(names, (photo, saved(astronaut()), saved(Image.new("RGB", (99, 99)))), strict=True):
        (tmp_path / name).write_bytes(data)
    arguments = ("person", ".", "--model", checking_folder, "--false-pass", 0.05)
    answer = json.loads(run("agelens", *arguments, "--format", "json", cwd=tmp_path).stdout)
    expected = checking.predict_person([tmp_path / name for name in names], false_pass=0.05)
    assert answer["age"] == expected.age.model_dump()
    assert [photo["filename"] for photo in answer["photos"]] == names
    titles, row, _, *uses = run("agelens", *arguments, "gone.jpg", cwd=tmp_path, status=1).stdout.splitlines()
    assert (titles.split()[-1], row.split()[0]) == ("passed", str(expected.age.years))
    assert [use.split()[0] for use in uses] == ["used", "used", "no_face", "file_error"]
    assert "\x1b" not in uses[0]
    assert "c.jpg: No face" in run("agelens", "person", "c.jpg", cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize("name", ["ages.csv", "ages.txt"])
def test_predict_writes_passed_and_may_replace_those_rows(checking, checking_folder, tmp_path, name):
    (picture := tmp_path / "both.jpg").write_bytes(saved(both()))
    for _ in range(2):
        run("agelens", "predict", picture, "--model", checking_folder, "--out", tmp_path / name,
            "--false-pass", 0.05, "--at-least", 18, "--at-least", 17)  # fmt: skip
    lines = (tmp_path / name).read_text().splitlines()
    assert all(each.passed for each in checking.predict(picture, false_pass=0.05).faces[0].age.at_least)
    if name.endswith(".csv"):
        assert lines[0].endswith(",error,omitted,passed_18,passed_17")
        assert next(csv.DictReader(lines))["passed_18"] == "true"
    else:
        assert lines[1].index("18:yes 17:yes") == lines[0].index("passed")


@pytest.mark.parametrize("name", ["predict", "person", "track"])
def test_a_rate_that_the_bundle_cannot_support_is_refused_before_any_work(checking_folder, tmp_path, name):
    out = () if name == "person" else ("--out", tmp_path / "ages.csv")
    for model, remedy in ((checking_folder, "supports is 0.01"), (OLDER_BUNDLE, "Refit")):
        done = run("agelens", name, tmp_path / "unread", "--model", model, "--false-pass", 0.001, *out, status=2)
        assert remedy in done.stderr
        assert (done.stdout, list(tmp_path.iterdir())) == ("", [])
