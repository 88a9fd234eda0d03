"""How much one photo may ask for."""

from pydantic import BaseModel, Field

MAX_BYTES = 64 * 2**20
MAX_PIXELS = 128_000_000
SMALLEST_MIN_FACE = 12


class Limits(BaseModel):
    max_image_bytes: int = Field(default=MAX_BYTES, ge=1)
    max_pixels: int = Field(default=MAX_PIXELS, ge=1)
    max_faces: int = Field(default=200, ge=1)
