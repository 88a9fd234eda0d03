"""The same photo, as people really save it."""

import io
import struct
import zlib

import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from agelens import AgelensError, Estimator, Limits
from agelens.errors import EmptyImageError, NotAnImageError, TooLargeError, UnreadableImageError
from agelens.vision.decode import decode
from tests.support import admiral, astronaut, box_of, overlap, saved

FORMATS = ["JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "GIF"]
# How the stored pixels are turned for each EXIF orientation.
STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
FORMS = {
    **{format: lambda image, format=format: saved(image, format) for format in FORMATS},
    "progressive": lambda image: saved(image, progressive=True),
    "CMYK": lambda image: saved(image.convert("CMYK")),
    "multi-picture": lambda image: saved(image, "MPO", quality=95, save_all=True, append_images=[astronaut()]),
    "video appended": lambda image: saved(image) + b"\0\0\0\x18ftypmp42" + bytes(50_000),
    "damaged EXIF": lambda image: saved(image, exif=b"Exif\0\0MM\0*\0\0\0\x08\xff\xff" + bytes(9)),
    "palette": lambda image: saved(image.quantize(256), "PNG"),
    "alpha": lambda image: saved(image.convert("RGBA"), "PNG"),
    "alpha WebP": lambda image: saved(with_clear_corner(image), "WEBP"),
    "animated": lambda image: saved(image, "WEBP", save_all=True, append_images=[ImageOps.invert(image)]),
    "LZW TIFF": lambda image: saved(image, "TIFF", compression="tiff_lzw"),
}


def with_clear_corner(image):
    image = image.convert("RGBA")
    image.paste((0, 0, 0, 0), (0, 0, 40, 40))
    return image


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags.tobytes()


@pytest.mark.filterwarnings("ignore:.*EXIF")
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_face(estimator, form):
    (expected,), (found,) = (estimator.predict(each).faces for each in (admiral(), FORMS[form](admiral())))
    assert overlap(box_of(found), box_of(expected)) > 0.9
    assert found.age.years == pytest.approx(expected.age.years, rel=0.05)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF"])
@pytest.mark.parametrize("orientation", STORED)
def test_orientation_is_applied(format, orientation):
    upright = admiral().resize((128, 150))
    photo = decode(saved(upright.transpose(STORED[orientation]), format, exif=exif(orientation)))
    assert (photo.width, photo.height) == upright.size
    assert np.abs(photo.pixels().astype(int) - np.asarray(upright)).mean() < 4


def test_a_pil_image_is_turned_and_left_unchanged():
    image = Image.open(io.BytesIO(saved(admiral().transpose(STORED[6]), exif=exif(6))))
    assert decode(image).pixels().shape == (600, 512, 3)
    assert image.size == (600, 512)


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_sixteen_bit_grey_equals_eight_bit(format):
    grey = admiral().convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    np.testing.assert_array_equal(decode(saved(deep, format)).pixels(), decode(saved(grey, format)).pixels())


def test_floating_point_tiff_equals_eight_bit():
    grey = admiral().convert("L")
    unit = Image.fromarray(np.asarray(grey, np.float32) / 255)
    assert np.abs(decode(saved(unit, "TIFF")).pixels().astype(int) - decode(grey).pixels()).max() <= 1


@pytest.mark.parametrize("format", ["PNG", "WEBP"])
def test_a_face_hidden_by_transparency_is_not_reported(estimator, format):
    hidden = admiral().convert("RGBA")
    hidden.putalpha(0)
    assert estimator.predict(saved(hidden, format, exact=True)).faces == []


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("kept", [0.3, 0.9])
def test_a_truncated_file_is_called_damaged(estimator, format, kept):
    data = saved(admiral(), format)
    with pytest.raises(UnreadableImageError, match="truncated"):
        estimator.predict(data[: int(kept * len(data))])


@pytest.mark.parametrize(
    ("source", "error"),
    [
        (b"", EmptyImageError),
        (b"just words", NotAnImageError),
        (b"<svg xmlns='http://www.w3.org/2000/svg'/>", NotAnImageError),
        *(
            (saved(admiral().resize((32, 32)), format), NotAnImageError)
            for format in ("PPM", "EPS", "ICO", "PDF", "TGA")
        ),
        (np.zeros((9, 9), np.uint8), NotAnImageError),
        (np.zeros((9, 9, 3)), NotAnImageError),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_other_things_are_refused(estimator, source, error):
    with pytest.raises(error):
        estimator.predict(source)


def test_limits_are_applied_from_the_header(photo):
    png = saved(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + png[24:29]
    with pytest.raises(TooLargeError, match="60000 x 60000"):
        decode(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    with pytest.raises(TooLargeError, match="1,000"):
        Estimator(limits=Limits(max_image_bytes=1000)).predict(photo)


SMALL_FILES = [saved(admiral().resize((96, 112)), format) for format in FORMATS]


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(SMALL_FILES), st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), max_size=6))
def test_any_damage_gives_an_answer_or_one_of_our_errors(estimator, original, edits):
    data = bytearray(original)
    for place, value in edits:
        data[int(place**3 * len(data))] = value  # mostly in the header
    try:
        answer = estimator.predict(bytes(data))
    except AgelensError as error:
        assert error.status in (400, 413, 415)
    else:
        assert all(face.box.x + face.box.width <= answer.image.width for face in answer.faces)


def test_a_large_jpeg_is_decoded_small_and_again_only_for_detail():
    photo = decode(saved(Image.fromarray(skimage.data.coffee()).resize((4000, 3000))))
    assert photo.pixels(0.2).shape == (750, 1000, 3)
    held = photo.at(0.2)
    assert [held.at(scale) is held for scale in (0.25, 0.4)] == [True, False]
    assert photo.pixels(1).shape == (3000, 4000, 3)
