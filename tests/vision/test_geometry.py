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
