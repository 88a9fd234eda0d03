"""One face at several ages, side by side."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from agelens.arrays import Floats, Pixels
from agelens.vision.geometry import square_frame, within
from agelens.vision.photo import Photo

MOST_AGES = 20
WIDTH, HEIGHT = 300, 400  # of one portrait
_BAND = 48  # under the portraits, for the captions
_HEAD = square_frame((0.5, 0.48), 1.25)  # with hair and neck, in the aging model's unit square


def strip(captioned: Iterable[tuple[str, Pixels]], face: Floats) -> Image.Image:
    """Upright portraits from versions of one photo, in which the frame `face` holds the face."""
    margin = (HEIGHT - WIDTH) // 2
    tiles = []
    for caption, pixels in captioned:
        tile = Image.new("RGB", (WIDTH, HEIGHT + _BAND), (24, 28, 31))
        tile.paste(Image.fromarray(Photo.of(pixels).crop(within(face, _HEAD), HEIGHT)), (-margin, 0))
        ImageDraw.Draw(tile).text((WIDTH / 2, HEIGHT + _BAND / 2), caption, "white", ImageFont.load_default(24), "mm")
        tiles.append(np.asarray(tile))
    return Image.fromarray(np.hstack(tiles))
