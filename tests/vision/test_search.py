"""Faces that one look at the photo misses: small, dark, sideways and masked ones."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from agelens.results import Options
from agelens.vision.geometry import square_frame
from agelens.vision.network import Network
from agelens.vision.photo import Photo
from agelens_train import coverings
from tests.support import admiral, astronaut, box_of, overlap, saved

HEAD = (100, 0, 356, 256)  # of the astronaut; her face is under half its height


def heads(*sides, size=(1024, 400), turns=()):
    canvas, left = Image.new("RGB", size, "grey"), 20
    for index, side in enumerate(sides):
        head = astronaut().crop(HEAD).rotate(dict(turns).get(index, 0), Image.Resampling.BICUBIC)
        canvas.paste(head.resize((side, side)), (left, 40))
        left += side + 20
    return canvas


def test_a_group_is_complete_down_to_its_smallest_faces(estimator):
    answer = estimator.predict(heads(200, 110, 64, 60, 60))
    assert ["small" in face.flags for face in answer.faces] == [False, True, True, True, True]
    assert answer.faces[-1].box.height < 33
    assert answer.omitted is None


def test_smaller_faces_are_counted_once_each(estimator):
    answer = estimator.predict(heads(110, 38, 38, 38))
    assert (len(answer.faces), answer.omitted.too_small, answer.omitted.over_limit) == (1, 3, 0)


def test_a_scene_of_only_tiny_faces_says_so(estimator):
    answer = estimator.predict(heads(*8 * [38]))
    assert answer.faces == []
    assert answer.omitted.too_small == 8


def test_a_given_min_face_is_strict_and_counts_what_it_leaves_out(estimator):
    answer = estimator.predict(heads(250, 150), min_face=80)
    assert (len(answer.faces), answer.omitted.too_small) == (1, 1)


@pytest.mark.parametrize("exposure", [0.04, 0.06, 0.15])
@pytest.mark.parametrize("degrees", [0, 90])
def test_a_dark_photo_is_brightened_for_the_search_alone(estimator, exposure, degrees):
    photo = astronaut().rotate(degrees)
    dark = np.asarray(photo.point(lambda level: round(level * exposure)))
    found = estimator.bundle.detector.detect(Photo.of(dark.copy()))
    (face,) = found.faces
    assert overlap(face.box, box_of(estimator.predict(photo).faces[0])) > 0.7
    np.testing.assert_array_equal(found.photo.pixels(), dark)


@pytest.mark.parametrize("degrees", [-90, -60, 60, 75, 90])
def test_a_turned_face_beside_upright_ones(estimator, degrees):
    faces = estimator.predict(heads(256, 256, 256, turns={2: degrees})).faces
    _, _, turned = sorted(faces, key=lambda face: face.box.x)
    right, left = turned.landmarks.right_eye, turned.landmarks.left_eye
    assert np.degrees(np.arctan2(right.y - left.y, left.x - right.x)) == pytest.approx(degrees, abs=20)


@pytest.mark.parametrize("colour", [(25, 25, 28), (140, 190, 225)])
def test_a_masked_close_up(estimator, colour):
    photo = astronaut().copy()
    ImageDraw.Draw(photo).polygon([(180, 118), (226, 112), (270, 122), (258, 160), (222, 178), (190, 158)], colour)
    assert len(estimator.predict(photo.crop(HEAD)).faces) == 1


@pytest.mark.parametrize("seed", range(4))
def test_the_verifier_stays_tame_on_flat_dark_patches(estimator, seed):
    detector, random = estimator.bundle.detector, np.random.default_rng(seed)
    assert detector.narrowest is None
    for level, grain in random.uniform(0, (30, 2), (20, 2)):
        flat = random.normal(level + random.normal(0, 2, 3), grain, (64, 64, 3)).clip(0, 255).astype(np.uint8)
        frames = np.array([square_frame((32, 32), side) for side in (8, 60, 100)])
        logits, boxes, _ = detector.check(Photo.of(flat), frames)
        assert logits.max() < 0
        assert np.abs(np.log(boxes[:, 2] / boxes[:, 3])).max() < np.log(2.5)


def test_masked_faces_in_a_group(estimator):
    canvas, random = np.asarray(heads(*5 * [170])), np.random.default_rng(0)
    for face in estimator.bundle.detector.detect(Photo.of(canvas)).faces:
        canvas = coverings.mask(canvas, face.landmarks, random)
    assert len(estimator.predict(canvas).faces) == 5


def test_a_clear_portrait_takes_one_look(estimator):
    detector, photo = estimator.bundle.detector, estimator.open(admiral())
    with patch.object(Network, "__call__", autospec=True, side_effect=Network.__call__) as run:
        detector.candidates(photo, detector.shrink(photo, None))
        one_look = run.call_count
        run.reset_mock()
        detector.detect(photo)
    assert [call.args[0] for call in run.call_args_list].count(detector.proposer) == one_look


def test_the_finer_look_at_a_large_photo_is_bounded(estimator):
    detector = replace(estimator.bundle.detector, most_pixels=500_000)
    photo = estimator.open(saved(ImageOps.scale(heads(70, 70), 3)))
    with patch.object(Network, "__call__", autospec=True, side_effect=Network.__call__) as run:
        assert len(detector.detect(photo).faces) == 2
    assert max(call.args[1][0].size // 3 for call in run.call_args_list) == pytest.approx(500_000, rel=0.05)


@pytest.mark.parametrize(("sides", "decodings"), [((1400,), 1), ((700, 400), 2), ((1400, 420, 230, 130), 2)])
def test_a_phone_photo_is_decoded_at_most_twice_and_then_finely_enough(estimator, sides, decodings):
    canvas, asked = heads(*sides, size=(4032, 3024)), []

    def reduced(halvings):
        asked.append(halvings)
        return np.asarray(canvas.reduce(2**halvings))

    answer = estimator.run(Photo(*canvas.size, reduced), Options())
    assert (len(answer.faces), len(asked)) == (len(sides), decodings)
    assert min(asked) == 0 or answer.faces[-1].box.height / 2 ** min(asked) >= 80
