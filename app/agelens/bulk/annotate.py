"""Draws the answer onto a copy of the photo."""

from pathlib import Path

from PIL import ExifTags, Image, ImageDraw, ImageFont

from agelens.files.overwriting import ANNOTATED_MARK, whole_file
from agelens.results import Age, Box, Gender, Prediction
from agelens.vision.photo import Photo

_COLOUR = (255, 212, 59)


def save_annotated(photo: Photo, prediction: Prediction, path: Path) -> None:
    mark = Image.Exif()  # EXIF is written before the profile, which can be long
    mark[ExifTags.Base.Software] = ANNOTATED_MARK
    path.parent.mkdir(parents=True, exist_ok=True)
    with whole_file(path) as file:
        _annotated(photo, prediction).save(file, "JPEG", quality=90, exif=mark, icc_profile=photo.profile)


def _annotated(photo: Photo, prediction: Prediction) -> Image.Image:
    picture = Image.fromarray(photo.pixels())
    for face in prediction.faces:
        draw_face(picture, face.box, caption(face.age, face.gender))
    return picture


def caption(age: Age, gender: Gender) -> str:
    return f"{age.years:.0f} ({age.low:.0f}-{age.high:.0f}) {gender.label[0].upper()}"


def draw_face(picture: Image.Image, box: Box, label: str) -> None:
    draw, size = ImageDraw.Draw(picture), max(11, box.width // 7)
    draw.rectangle((box.x, box.y, box.x + box.width, box.y + box.height), outline=_COLOUR, width=max(2, size // 8))
    font = ImageFont.load_default(size)
    place = (max(0, min(box.x, picture.width - draw.textlength(label, font))), max(0, box.y - size * 1.3))
    draw.text(place, label, _COLOUR, font, stroke_width=max(1, size // 8), stroke_fill="black")
