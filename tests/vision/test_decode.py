"""The same photo, as people really save it."""

import io
import os
import re
import struct
import zlib

import cv2
import numpy as np
import pytest
import skimage.data
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from agelens import AgelensError, Estimator, Limits
from agelens.errors import EmptyImageError, NotAnImageError, TooLargeError, UnreadableImageError
from agelens.vision.decode import decode
from agelens.vision.decode.colour import profile_for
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


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_face(estimator, form):
    (expected,), (found,) = (estimator.predict(each).faces for each in (admiral(), FORMS[form](admiral())))
    assert overlap(box_of(found), box_of(expected)) > 0.9
    assert found.age.years == pytest.approx(expected.age.years, abs=2)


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


def assert_close(photo, image, levels=4):
    assert (photo.width, photo.height) == image.size
    assert np.abs(photo.pixels().astype(int) - np.asarray(image.convert("RGB"))).mean() < levels


def small():
    return admiral().resize((128, 150))


def tiff(*pages, bigtiff=False, byteorder="<"):
    file = io.BytesIO()
    with tifffile.TiffWriter(file, bigtiff=bigtiff, byteorder=byteorder) as writer:
        for pixels, options in pages:
            writer.write(np.asarray(pixels), **options)
    return file.getvalue()


def png_with(image, kind, body, last=False, checksum=zlib.crc32):
    data = saved(image, "PNG")
    place = -12 if last else 33
    chunk = struct.pack(">I", len(body)) + kind + body + struct.pack(">I", checksum(kind + body))
    return data[:place] + chunk + data[place:]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "HEIF", "AVIF"])
@given(st.one_of(st.binary(min_size=26, max_size=26), st.binary(min_size=18, max_size=18).map(exif(1)[6:14].__add__)))
def test_broken_exif_costs_nothing(with_exif, format, junk):
    data = with_exif[format]
    assert exif(1)[6:] in data
    damaged = decode(data.replace(exif(1)[6:], junk))
    np.testing.assert_array_equal(damaged.pixels(), decode(data).pixels())


@pytest.fixture(scope="module")
def with_exif():
    files = {format: saved(small(), format, exif=exif(1)) for format in ("JPEG", "PNG", "WEBP", "HEIF")}
    # Pillow moves an AVIF's orientation out of its EXIF, so another tag stands in for it while saving.
    other = exif(1).replace(b"\x01\x12", b"\x01\x28")
    return files | {"AVIF": saved(small(), "AVIF", exif=other).replace(other[6:], exif(1)[6:])}


BAD_METADATA = {
    "long history": lambda image: png_with(
        image, b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(bytes(10**7))
    ),
    "long last text": lambda image: png_with(image, b"zTXt", b"Comment\0\0" + zlib.compress(bytes(10**7)), last=True),
    "PNG profile": lambda image: png_with(image, b"iCCP", b"name\0\7 not compressed"),
    "PNG checksum": lambda image: png_with(image, b"tEXt", b"Title\0x", checksum=lambda _: 0),
    "PNG density": lambda image: png_with(image, b"pHYs", b"\0"),
    "JPEG profile": lambda image: b"\xff\xd8\xff\xe2\0\x0eICC_PROFILE\0" + saved(image)[2:],
    "short JFIF": lambda image: b"\xff\xd8\xff\xe0\0\x06JFIF" + saved(image)[2:],
    "CMYK profile": lambda image: saved(image.convert("CMYK"), icc_profile=b"not a profile"),
    "TIFF's EXIF": lambda image: tiff((image, {"extratags": [(40000, 4, 1, 10**9)]})).replace(
        b"\x40\x9c\4\0", b"\x69\x87\4\0"
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fault", BAD_METADATA)
def test_other_broken_or_bulky_metadata_costs_nothing(fault):
    photo = decode(BAD_METADATA[fault](small()))
    assert_close(photo, small())
    assert photo.profile is None


@pytest.mark.parametrize("orientation", STORED)
def test_orientation_is_applied_wherever_it_is_held(orientation):
    stored, xmp = small().transpose(STORED[orientation]), b'<rdf:Description tiff:Orientation="%d"/>' % orientation
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", xmp.decode(), zip=True)
    in_tiff = [saved(stored, "TIFF", tiffinfo=tags) for tags in ({700: xmp}, {274: orientation})]
    for source in (
        saved(stored, xmp=xmp),
        saved(stored, "WEBP", xmp=xmp),
        saved(stored, "PNG", pnginfo=text),
        png_with(stored, b"eXIf", exif(orientation)[6:], last=True),
        png_with(stored, b"tEXt", b"Raw profile type exif\0\nexif\n32\n" + exif(orientation).hex().encode()),
        saved(stored, exif=exif(orientation), xmp=b'tiff:Orientation="1"'),
        saved(stored, exif=exif(orientation))[:-2],
        *in_tiff,
        *(Image.open(io.BytesIO(each)) for each in in_tiff),
    ):
        assert_close(decode(source), small())


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}, {"optimize": True}])
def test_a_jpeg_may_lack_its_last_bytes_and_no_more(options, capfd):
    data = saved(admiral(), **options)
    np.testing.assert_array_equal(decode(data[:-2]).pixels(), decode(data).pixels())
    for lost in (1, 3, 200):
        assert_close(decode(data[:-lost]), admiral(), 5)
    middle = len(data) // 2
    at_a_marker = re.compile(rb"\xff[\xd0-\xda]|\Z").search(data, middle, middle + 20_000).start()
    for cut in (data[:middle], data[:at_a_marker], data[:middle].ljust(len(data), b"\0")):
        with pytest.raises(UnreadableImageError):
            decode(cut).pixels()
    assert not capfd.readouterr().err


def test_a_tiled_heic_must_be_whole():
    data = saved(admiral(), "HEIF", tile_size=256)
    assert_close(decode(data + b"a video"), admiral())
    box = data.index(b"mdat")
    open_ended, kept = data[: box - 4] + bytes(4) + data[box:], int(0.7 * len(data))
    for cut in (data[:kept], data[:-20], open_ended[:kept], data[:kept].ljust(len(data), b"\0")):
        with pytest.raises(UnreadableImageError):
            decode(cut).pixels()


@pytest.mark.parametrize("layout", [{}, {"bigtiff": True}, {"byteorder": ">"}])
def test_a_tiff_gives_its_picture_and_never_a_preview(layout):
    preview = admiral().resize((48, 48))
    for subifds in (None, 1):
        first = (preview, {"subfiletype": 1, "subifds": subifds})
        assert_close(decode(tiff(first, (small(), {}), **layout)), small(), 1e-9)
        with pytest.raises(NotAnImageError, match="RAW"):
            decode(tiff(first, (small().convert("L"), {"photometric": "cfa"}), **layout))
    assert_close(decode(tiff((small(), {}), (admiral(), {}), **layout)), small(), 1e-9)  # two pages
    with pytest.raises(UnreadableImageError):
        decode(tiff((preview, {"subfiletype": 1}), (small(), {}), **layout)[:7400]).pixels()


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_deep_levels_keep_their_range(mode, bits):
    image = small().convert(mode)
    levels = np.asarray(image).astype(np.uint16) << bits - 8
    as_png = cv2.imencode(".png", levels[..., ::-1] if mode == "RGB" else levels)[1].tobytes()
    for data in (as_png, tiff((levels, {})), tiff((levels, {"compression": "zlib"}), byteorder=">")):
        assert_close(decode(data), image, 1e-9)


@pytest.mark.parametrize(
    ("mode", "dtype", "white"),
    [("L", "f4", 1), ("L", "f4", 255), ("L", "f4", 65535), ("RGB", "f4", 1), ("L", "i2", 4095), ("L", "i4", 2**24 - 1)],
)
def test_other_number_types_keep_their_range(mode, dtype, white):
    image = small().convert(mode)
    levels = (np.asarray(image) / 255 * white).astype(dtype)
    if dtype == "f4":
        levels[0, :3].T[...] = np.nan, np.inf, 9 * white
    assert_close(decode(tiff((levels, {"photometric": "rgb" if mode == "RGB" else None}))), image, 1)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF"])
def test_a_colour_profile_is_carried_and_changes_no_pixel(format):
    plain, wide = (decode(saved(small(), format, icc_profile=each)) for each in (None, profile_for(12)))
    assert (plain.profile, wide.profile) == (None, profile_for(12))
    assert_close(wide, Image.fromarray(plain.pixels()), 1)


def test_a_gamut_that_is_named_by_a_code_gets_its_profile():
    for data in (png_with(small(), b"cICP", bytes((12, 13, 0, 1))), saved(small(), "HEIF", color_primaries=12)):
        red = Image.new("RGB", (1, 1), (234, 51, 35))  # sRGB's pure red, in Display P3
        shown = ImageCms.profileToProfile(red, io.BytesIO(decode(data).profile), ImageCms.createProfile("sRGB"))
        assert shown.getpixel((0, 0)) == pytest.approx((255, 0, 0), abs=4)


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_cmyk_is_converted_through_its_profile(format):
    """In this profile cyan prints black, and the other inks print nothing."""
    ramp, identity = bytes(range(256)), struct.pack(">9i", *(2**16 * np.eye(3, dtype=int).ravel()))
    greys = bytes((255, 128, 128)) * 8 + bytes((0, 128, 128)) * 8
    table = b"mft1" + bytes(4) + bytes((4, 3, 2, 0)) + identity + 4 * ramp + greys + 3 * ramp
    header = struct.pack(">I4x4s12s12x4s88x", 144 + len(table), b"\2\0\0\0", b"prtrCMYKLab ", b"acsp")
    profile = header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table
    photo = decode(saved(small().convert("CMYK"), format, icc_profile=profile))
    assert_close(photo, small().getchannel("R"), 8)
    assert np.ptp(photo.pixels(), axis=2).max() <= 2
    assert photo.profile is None


@pytest.mark.parametrize("source", [admiral(), np.asarray(admiral())], ids=["PIL", "array"])
def test_decoded_inputs_obey_the_pixel_limit(source):
    assert decode(source, max_pixels=512 * 600).width == 512
    with pytest.raises(TooLargeError, match="512 x 600"):
        decode(source, max_pixels=512 * 600 - 1)


class Trickle(io.BytesIO):
    def read(self, size):
        return super().read(min(size, 999))


def test_a_file_object_is_read_no_further_than_the_limit(photo):
    assert_close(decode(Trickle(photo), max_bytes=len(photo)), admiral())
    file = Trickle(photo)
    with pytest.raises(TooLargeError, match="5,000"):
        decode(file, max_bytes=5000)
    assert file.tell() == 5001
    with pytest.raises(NotAnImageError, match="binary"):
        decode(io.StringIO("text"))


def test_a_pipe_that_nobody_writes_to_is_empty(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(EmptyImageError):
        decode(tmp_path / "pipe.jpg")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", FORMATS)
def test_our_pixel_limit_applies_and_not_pillow_s(format, monkeypatch):
    data, headers = saved(small(), format, **({"disposal": 2} if format == "GIF" else {})), []
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 128 * 150 * 89 // 128)  # as its default is to 128 megapixels
    assert decode(data, admit=headers.append).pixels().shape == (150, 128, 3)
    assert [(each.format, each.pixels) for each in headers] == [(format, 128 * 150)]
