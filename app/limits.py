"""How much one photo may ask for."""

from pydantic import BaseModel, Field

from app.results import MAX_FACES
from app.vision.decode import MAX_BYTES, MAX_PIXELS


class Limits(BaseModel):
    max_image_bytes: int = Field(default=MAX_BYTES, ge=1)
    max_pixels: int = Field(default=MAX_PIXELS, ge=1)
    max_faces: int = Field(default=MAX_FACES, ge=1)
