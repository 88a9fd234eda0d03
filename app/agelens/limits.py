"""How much one photo may ask for."""

from pydantic import BaseModel, Field

MAX_BYTES = 64 * 2**20
MAX_PIXELS = 128_000_000
SMALLEST_MIN_FACE = 12


class Limits(BaseModel):
    max_image_bytes: int = Field(default=MAX_BYTES, ge=1)
    max_pixels: int = Field(default=MAX_PIXELS, ge=1)
    max_faces: int = Field(default=200, ge=1)

    def most_faces(self, asked: int | None) -> int:
        """A `max_faces` that was set caps what a call asks for. Left unset, it is only the default."""
        if asked and "max_faces" not in self.model_fields_set:
            return asked
        return min(asked or self.max_faces, self.max_faces)
