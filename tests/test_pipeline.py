"""Real faces through the whole path."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter, ImageOps
from sklearn.datasets import load_sample_image

from agelens.errors import OptionError
from agelens.results import Options
from tests.support import ROOT, admiral, astronaut, both, box_of, overlap, run, saved

ADMIRAL_BOX = (170, 100, 185, 235)


def eyes(face):
    return np.array([(eye.x, eye.y) for eye in (face.landmarks.right_eye, face.landmarks.left_eye)])


def test_two_known_faces(estimator):
    older, younger = estimator.predict(both()).faces
    assert overlap(box_of(older) - (512, 0, 0, 0), ADMIRAL_BOX) > 0.7
    np.testing.assert_allclose(eyes(younger), [(204, 101), (247, 104)], atol=4)
    assert 58 < older.age.years < 90
    assert older.age.low <= 78 <= older.age.high  # her age in the photo
    assert 30 < younger.age.years < 52
    assert younger.gender.label == "female"
    assert older.flags == younger.flags == []


def test_every_kind_of_source_gives_one_answer(estimator, tmp_path):
    path = tmp_path / "named wrongly.txt"
    path.write_bytes(saved(admiral(), "PNG"))
    answers = [
        estimator.predict(each) for each in (path, str(path), path.read_bytes(), admiral(), np.asarray(admiral()))
    ]
    assert answers[0].faces
    assert all(answer == answers[0] for answer in answers)


def test_threads_get_the_serial_answers(estimator):
    photos = [saved(each) for each in (admiral(), astronaut(), both())]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(estimator.predict, photos * 8)) == list(map(estimator.predict, photos)) * 8


@pytest.mark.parametrize("degrees", [-30, 30, 90, 180, 270])
def test_tilted_and_turned_photos(estimator, degrees):
    upright = estimator.predict(admiral()).faces[0]
    (face,) = estimator.predict(admiral().rotate(degrees, Image.Resampling.BICUBIC, expand=True)).faces
    across, down = eyes(face)[1] - eyes(face)[0]
    assert abs((np.degrees(np.arctan2(-down, across)) - degrees + 180) % 360 - 180) < 10
    assert face.age.years == pytest.approx(upright.age.years, abs=4)


@pytest.mark.parametrize(
    ("size", "scale"), [((640, 480), 0.18), ((8000, 6000), 0.8), ((12_000, 400), 0.6), ((400, 40_000), 0.78)]
)
def test_a_face_on_canvases_of_any_shape(estimator, size, scale):
    canvas, portrait = Image.new("RGB", size, "grey"), ImageOps.scale(admiral(), scale)
    corner = np.subtract(size, portrait.size)
    canvas.paste(portrait, tuple(corner))
    (face,) = estimator.predict(saved(canvas)).faces
    assert overlap(box_of(face), np.multiply(ADMIRAL_BOX, scale) + np.append(corner, (0, 0))) > 0.65
    assert face.age.years > 50
    assert ("small" in face.flags) == (scale < 0.2)


@pytest.mark.parametrize("side", [48, 200, 3000])
def test_a_crop_that_fills_the_frame(estimator, side):
    (face,) = estimator.predict(admiral().crop((165, 130, 365, 330)).resize((side, side))).faces
    assert face.box.height > 0.8 * side


def test_a_face_cut_by_the_edge_is_boxed_inside_and_flagged(estimator):
    (face,) = estimator.predict(admiral().crop((215, 0, 512, 600))).faces
    assert face.box.x < 5
    assert "cut_off" in face.flags


def test_blur_is_flagged_and_widens_the_interval(estimator):
    sharp, soft = (
        estimator.predict(each).faces[0] for each in (astronaut(), astronaut().filter(ImageFilter.GaussianBlur(3)))
    )
    assert "blurry" in soft.flags
    assert soft.age.high - soft.age.low > sharp.age.high - sharp.age.low


@pytest.mark.parametrize(
    "name", ["coffee", "rocket", "brick", "grass", "gravel", "text", "coins", "clock", "moon", "hubble_deep_field"]
)
def test_scenes_without_faces(estimator, name):
    assert estimator.predict(Image.fromarray(getattr(skimage.data, name)())).faces == []


@pytest.mark.parametrize("name", ["china.jpg", "flower.jpg"])
def test_landscapes(estimator, name):
    assert estimator.predict(load_sample_image(name)).faces == []


@given(st.sampled_from([1, 2, 17, 64, 500]), st.sampled_from([1, 3, 300, 5000]), st.booleans(), st.integers(0, 9))
def test_noise_of_any_size_has_no_face(estimator, short, long, wide, seed):
    shape = (short, long) if wide else (long, short)
    answer = estimator.predict(np.random.default_rng(seed).integers(0, 256, (*shape, 3), np.uint8))
    assert (answer.faces, answer.image.height, answer.image.width) == ([], *shape)


@given(st.integers(0, 10**6), st.sampled_from([1, 16, 64, 256]), st.integers(0, 4))
def test_plain_panels_however_dark_have_no_face(estimator, seed, levels, panels):
    random = np.random.default_rng(seed)
    pixels = np.full((*random.integers(60, 1500, 2), 3), random.integers(levels, size=3), np.uint8)
    for top, left, height, width in random.integers(0, 800, (panels, 4)):
        pixels[top : top + height, left : left + width] = random.integers(levels, size=3)
    assert estimator.predict(pixels).faces == []


def test_the_descriptor_reads_a_mirrored_crop_alike(estimator):
    descriptor, found = estimator.bundle.descriptor, estimator.bundle.detector.detect(estimator.open(admiral()))
    face = descriptor.view.cut(found.photo, found.faces[0].landmarks)
    np.testing.assert_allclose(*descriptor.describe([face, replace(face, crop=face.crop[:, ::-1])]).features, atol=1e-4)


def test_max_faces_and_min_face(estimator):
    largest, _ = estimator.predict(both()).faces
    capped = estimator.predict(both(), max_faces=1)
    assert (capped.faces, capped.omitted.over_limit) == ([largest], 1)
    assert "omitted" not in estimator.predict(both()).model_dump()
    assert [face.box.x > 512 for face in estimator.predict(both(), min_face=170).faces] == [True]
    tiny = ImageOps.pad(ImageOps.scale(admiral(), 0.1), (51, 60)).crop((-100, -100, 200, 200))
    assert [len(estimator.predict(tiny, min_face=size).faces) for size in (None, 16)] == [0, 1]


@given(st.floats(0.05, 0.95), st.integers(1, 100))
def test_the_distribution_is_coherent(estimator, coverage, age):
    narrow, wide = (
        estimator.predict(astronaut(), coverage=each, at_least=[0, age, age + 1]).faces[0].age
        for each in (coverage, coverage + 0.04)
    )
    assert 0 <= wide.low <= narrow.low <= narrow.years <= narrow.high <= wide.high
    anyone, first, second = (each.probability for each in narrow.at_least)
    assert 1 == anyone >= first >= second >= 0
    if narrow.low + 1 < age < narrow.high and coverage > 0.3:
        assert 0.5 - coverage / 2 <= first <= 0.5 + coverage / 2


@pytest.mark.parametrize("option", [{"coverage": 1}, {"max_faces": 0}, {"at_least": [-1]}, {"covrage": 0.5}])
def test_a_bad_option_is_named(estimator, option):
    with pytest.raises(OptionError, match=next(iter(option))):
        estimator.predict(admiral(), **option)


def test_serving_imports_nothing_of_training():
    serving = "agelens.api.application, agelens.bulk.run, agelens.cli.main"
    script = f"import {serving}, sys, json; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(run("timeit", "-n1", "-r1", script).stdout.splitlines()[0])
    assert not {"agelens_train", "sklearn", "torch", "scipy", "pandas"} & set(loaded)


@pytest.mark.parametrize(("package", "other"), [("vision", "predictors"), ("predictors", "vision")])
def test_vision_and_predictors_import_nothing_of_each_other(package, other):
    sources = list((ROOT / "app" / "agelens" / package).rglob("*.py"))
    assert sources
    assert [source.name for source in sources if f"agelens.{other}" in source.read_text()] == []


def test_a_photo_that_was_decoded_in_full_before_gives_the_same_answer(estimator):
    large = saved(ImageOps.scale(admiral(), 4))
    photo = estimator.open(large)
    photo.pixels()
    assert estimator.run(photo, Options()) == estimator.predict(large)
