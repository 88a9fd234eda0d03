"""The README's pictures: a bundle's real answers on the sample, and one of its faces at several ages."""

import io
from importlib.resources import files

from PIL import Image, ImageDraw, ImageFont

from agelens.aging.progressor import Progressor
from agelens.files.overwriting import FIGURE_MARK
from agelens.pipeline import Estimator
from agelens.results import Face
from agelens_train.errors import DataError

_SAMPLE = files("agelens") / "api" / "web" / "sample.jpg"
_AGES = (15, 45, 60, 80)
_ADULT = 30  # the face whose age is nearest to this is the one aged
_BAND = 112  # under the photo, for the answers
_SMOOTHING = 3  # drawn this many times larger, since Pillow does not anti-alias shapes
_MARK, _DARK, _QUIET = (255, 212, 59), (24, 28, 31), (190, 198, 202)


def figure_jpeg(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=90, optimize=True, comment=FIGURE_MARK)
    return file.getvalue()


def result_picture(estimator: Estimator) -> Image.Image:
    with _SAMPLE.open("rb") as file:
        photo = Image.open(file).convert("RGB")
    canvas = Image.new("RGB", (photo.width * _SMOOTHING, (photo.height + _BAND) * _SMOOTHING), _DARK)
    canvas.paste(photo.resize((canvas.width, photo.height * _SMOOTHING), Image.Resampling.LANCZOS))
    for face in _faces(estimator):
        _draw(ImageDraw.Draw(canvas), face, photo.height)
    return canvas.reduce(_SMOOTHING)


def aging_picture(estimator: Estimator) -> Image.Image:
    gaps = [abs(face.age.years - _ADULT) for face in _faces(estimator)]
    return Progressor(estimator).strip(_SAMPLE.read_bytes(), _AGES, face=gaps.index(min(gaps)))


def _faces(estimator: Estimator) -> list[Face]:
    if not (faces := estimator.predict(_SAMPLE.read_bytes()).faces):
        raise DataError("This bundle finds no face in the sample.")
    return faces


def _draw(draw: ImageDraw.ImageDraw, face: Face, band_top: int) -> None:
    box, age = face.box, face.age
    corners = [_SMOOTHING * each for each in (box.x, box.y, box.x + box.width, box.y + box.height)]
    draw.rounded_rectangle(corners, 22 * _SMOOTHING, outline=_MARK, width=3 * _SMOOTHING)
    lines = (
        (f"{age.years:.0f} years, {face.gender.label}", 38, 36, _MARK),
        (f"{age.coverage:.0%} sure: {age.low:.0f} to {age.high:.0f}", 80, 27, _QUIET),
    )
    for text, down, size, colour in lines:
        place = (corners[0] + corners[2]) / 2, (band_top + down) * _SMOOTHING
        draw.text(place, text, colour, ImageFont.load_default(size * _SMOOTHING), "mm")
