"""POST /v1/preview."""

import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from tests.support import admiral, problem, saved


def preview(server, content, **options):
    answer = server.client.post("/v1/preview", params=options, files={"file": content})
    assert (answer.headers["content-type"], answer.headers["cache-control"]) == ("image/jpeg", "no-store")
    return answer.content


@pytest.mark.parametrize("format", ["JPEG", "WEBP", "TIFF", "PNG"])
def test_it_is_upright_and_keeps_only_the_colour_profile(server, format):
    tags, profile = Image.Exif(), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tags[ExifTags.Base.Orientation], tags[ExifTags.Base.Artist] = 6, "SECRET"
    content = preview(server, saved(admiral().rotate(90, expand=True), format, exif=tags, icc_profile=profile))
    picture = Image.open(io.BytesIO(content))
    assert np.abs(np.asarray(picture, int) - admiral()).mean() < 4
    assert picture.info["icc_profile"] == profile
    assert b"SECRET" not in content


@pytest.mark.parametrize(
    ("size", "options", "expected"),
    [
        ((3400, 1700), {}, (1600, 800)),
        ((512, 600), {"long_side": 75}, (64, 75)),
        ((900, 1), {"long_side": 16}, (16, 1)),
    ],
)
def test_it_is_reduced(server, size, options, expected):
    assert Image.open(io.BytesIO(preview(server, saved(admiral().resize(size)), **options))).size == expected


def test_refusals(server, photo):
    post = server.client.post
    problem(post("/v1/preview", content=b"words"), 415, "not_an_image")
    problem(post("/v1/preview", content=photo[:5000]), 400, "unreadable_image")
    assert "long_side" in problem(post("/v1/preview?long_side=4097", content=photo), 422, "bad_option")
    assert "min_face" in problem(post("/v1/preview?min_face=40", content=photo), 422, "bad_option")
