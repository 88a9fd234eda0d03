from dataclasses import replace
from functools import reduce

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agelens.vision.geometry import fitted_frame, mirrored, square_frame, to_frame, to_photo
from agelens.vision.photo import GREY, Photo
from agelens.vision.view import STANDARD_VIEW

TEMPLATE = STANDARD_VIEW.template
frames = st.builds(square_frame, st.tuples(*2 * [st.floats(150, 350)]), st.floats(40, 400), st.floats(-3.2, 3.2))


@given(frames)
def test_a_fitted_frame_recovers_the_one_that_placed_the_points(frame):
    points = to_photo(frame, TEMPLATE)
    np.testing.assert_allclose(fitted_frame(TEMPLATE, points), frame, atol=1e-8)
    np.testing.assert_allclose(to_frame(frame, points), TEMPLATE, atol=1e-9)


@given(frames, st.booleans())
def test_a_crop_shows_a_spot_where_its_frame_puts_it(frame, mirror):
    frame = mirrored(frame) if mirror else frame
    x, y = to_photo(frame, np.array([[0.3, 0.6]]))[0]
    rows, columns = np.mgrid[:501, :503] + 0.5
    spot = 255 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (0.003 * np.square(frame[:, 0]).sum()))
    crop = Photo.of(cv2.merge(3 * [spot.astype(np.uint8)])).crop(frame, 64, cv2.BORDER_REPLICATE)
    moments = cv2.moments(crop[..., 0])
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    np.testing.assert_allclose(centre, (0.3 * 64, 0.6 * 64), atol=0.15)


@pytest.mark.parametrize("side", [170, 290, 470, 900])
def test_stripes_too_fine_for_the_crop_turn_grey_instead_of_aliasing(side):
    stripes = np.zeros((1000, 1000, 3), np.uint8)
    stripes[:, ::2] = 200
    assert Photo.of(stripes).crop(square_frame((500, 500), side), 56).std() < 3


def test_beyond_the_edge_is_plain_grey():
    assert (Photo.of(np.zeros((50, 50, 3), np.uint8)).crop(square_frame((-99, 20), 30), 8) == GREY).all()


def drafting_photo(decoded):
    """As a JPEG's, its decoder gives other pixels at a reduced size than halving the full ones would."""

    def decode(halvings):
        decoded.append(halvings := min(halvings, 2))
        return np.random.default_rng(halvings).integers(0, 256, (512 >> halvings, 512 >> halvings, 3), np.uint8)

    return Photo(512, 512, decode)


scales = st.sampled_from([1, 0.5, 0.3, 0.25, 0.1])


@given(frames, st.lists(scales, max_size=2), st.lists(scales, max_size=4))
def test_a_crop_depends_on_the_resolution_asked_for_and_on_no_earlier_call(frame, asked, earlier):
    fresh, used = (reduce(Photo.at, asked, drafting_photo([])) for _ in range(2))
    for scale in earlier:
        used.pixels(scale)
        used.crop(square_frame((250, 250), 24 / scale), 16)
    np.testing.assert_array_equal(used.crop(frame, 32), fresh.crop(frame, 32))


def test_a_photo_held_at_one_resolution_is_decoded_once_for_any_crop():
    held = drafting_photo(decoded := []).at(0.5)
    for side in (8, 64, 512):
        held.crop(square_frame((250, 250), 200), side)
    assert decoded == [1]


def test_a_view_fills_what_lies_beyond_the_edge_and_covers_its_margins():
    view = replace(STANDARD_VIEW, side=20, fill=9, margins=np.array([1, 2, 3, 0]))
    face = view.cut(Photo.of(np.full((40, 10, 3), 200, np.uint8)), TEMPLATE * 20)
    shown = view.shown([face])[0, ..., 0]
    assert (shown[1:18, 3:9] == 200).all()
    assert (shown[:1] == 9).all() and (shown[18:] == 9).all() and (shown[:, :3] == 9).all()
    assert (shown[:, 11:] == 9).all()
