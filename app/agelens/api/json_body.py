"""A photo and its options as JSON."""

import binascii

from pydantic import BaseModel, ConfigDict, ValidationError

from agelens.api.options import Fields
from agelens.api.problems import BadRequestError

PARSING_BYTES_A_BYTE = 6  # a string can take four bytes a character, beside its copies
_MOST_VALUES = 1000  # parsed, a list of numbers takes twenty times its bytes
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_SHAPE = 'A JSON body must be {"image": "<base64 or data URI>"}, with any options beside the image.'


class _Body(BaseModel):
    model_config = ConfigDict(extra="allow")

    image: bytes


def image_and_fields(body: bytes) -> tuple[bytes, Fields]:
    """A null stands for an option that was left out."""
    if body.count(b",") > _MOST_VALUES:
        raise BadRequestError(_SHAPE)
    try:
        parsed = _Body.model_validate_json(body)
    except ValidationError:
        raise BadRequestError(_SHAPE) from None
    encoded = parsed.image.partition(b",")[2] if parsed.image.startswith(b"data:") else parsed.image
    bare = encoded.translate(_URL_SAFE, b" \t\r\n")
    try:
        image = binascii.a2b_base64(bare + b"=" * (-len(bare) % 4), strict_mode=True)
    except binascii.Error:
        raise BadRequestError("'image' is not base64. The service never fetches a URL or reads a path.") from None
    return image, [(name, value) for name, value in (parsed.model_extra or {}).items() if value is not None]
