"""A photo as the service sees it, in a form that every browser shows."""

import io

import cv2
from PIL import Image

from agelens.vision.photo import Photo


def preview_jpeg(photo: Photo, long_side: int) -> bytes:
    """Upright and never enlarged, with none of the photo's metadata but its colour profile."""
    scale = min(1.0, long_side / max(photo.width, photo.height))
    size = max(1, round(photo.width * scale)), max(1, round(photo.height * scale))
    pixels, file = cv2.resize(photo.pixels(scale), size, interpolation=cv2.INTER_AREA), io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=90, icc_profile=photo.profile)
    return file.getvalue()
