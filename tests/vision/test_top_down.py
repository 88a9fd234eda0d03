"""A large JPEG is decoded no further than its faces lie, and gives what a whole decoding would."""

from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image

from agelens.errors import UnreadableImageError
from agelens.vision.decode import decode, jpeg, top_down
from agelens.vision.geometry import square_frame
from tests.support import admiral, astronaut, saved
from tests.vision.test_decode import exif


def at_once(data, scale):
    with patch.object(jpeg, "MOST_PIXELS", 0):
        return decode(data).at(0.25).at(scale)


def lowest_rows(photo):
    """A part only, since the whole is never decoded from the top down."""
    return photo.crop(square_frame((1000, photo.height - 90), 180), 180)


@pytest.fixture
def steps(monkeypatch):
    """The height of the decoding, once for each step that it takes."""
    taken, real = [], top_down._steps
    monkeypatch.setattr(
        top_down, "_steps", lambda opened, pixels: (taken.append(len(pixels)) for _ in real(opened, pixels))
    )
    return taken


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("size", "subsampling"), [((3840, 400), 2), ((1923, 301), 0)])
def test_crops_and_pixels_are_those_of_a_whole_decoding(orientation, size, subsampling, steps):
    data = saved(astronaut().resize(size), exif=exif(orientation), subsampling=subsampling)
    expected, random = at_once(data, 1), np.random.default_rng(orientation)
    photo = decode(data).at(0.25).at(1)
    for side in (8, *2 ** random.uniform(3, 9, 12)):
        middle = random.uniform(-0.1, 1.1, 2) * (photo.width, photo.height) if side > 8 else (150, 150)
        frame = square_frame(middle, side, random.uniform(0, 6))
        np.testing.assert_array_equal(photo.crop(frame, 32), expected.crop(frame, 32))
    for scale in (0.5, 1):
        np.testing.assert_array_equal(photo.pixels(scale), expected.pixels(scale))
    assert steps


def test_a_group_is_decoded_again_once_and_only_down_to_its_faces(estimator, steps):
    grain = np.random.default_rng(0).integers(120, 136, (3024, 4032), np.uint8)
    canvas = Image.fromarray(grain).convert("RGB")
    for left, width in ((100, 800), (1500, 320)):
        canvas.paste(admiral().resize((width, round(1.17 * width))), (left, 100))
    data = saved(canvas, quality=80)
    with patch.object(jpeg, "opencv", wraps=jpeg.opencv) as whole:
        assert len(estimator.predict(data).faces) == 2
    assert whole.call_count == 1
    assert set(steps) == {3024}
    assert len(steps) * top_down._BYTES_A_STEP < len(data) / 2


def test_opencv_has_the_last_word_on_a_file_that_pillow_refuses():
    data = saved(astronaut().resize((3840, 200)))
    with patch.object(jpeg, "_drafted", side_effect=SyntaxError) as pillow:
        np.testing.assert_array_equal(lowest_rows(decode(data).at(0.25).at(1)), lowest_rows(at_once(data, 1)))
    assert pillow.called
    without_tables = data.replace(b"\xff\xdb", b"\xff\xfe")
    with pytest.raises(UnreadableImageError):
        decode(without_tables).pixels()


@pytest.mark.parametrize("seed", range(20))
def test_a_damaged_file_gives_what_a_whole_decoding_does(seed):
    data, random = bytearray(saved(astronaut().resize((2000, 600)))), np.random.default_rng(seed)
    for place in random.integers(700, len(data), 3):
        data[place : place + 2] = random.choice([255, random.integers(256)]), random.integers(256)

    def outcome(read):
        try:
            return lowest_rows(read(bytes(data))).tobytes()
        except UnreadableImageError:
            return None

    assert outcome(lambda data: decode(data).at(0.25).at(1)) == outcome(lambda data: at_once(data, 1))
