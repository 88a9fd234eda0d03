"""What can go wrong for a user, each with the stable code and HTTP status that the service reports."""

from collections.abc import Iterable, Mapping
from typing import Any


class AgelensError(Exception):
    code = "error"
    status = 400


class EmptyImageError(AgelensError):
    code = "empty_image"


class UnreadableImageError(AgelensError):
    code = "unreadable_image"


class FileError(AgelensError):
    code = "file_error"


class NotAnImageError(AgelensError):
    code = "not_an_image"
    status = 415


class NotAVideoError(AgelensError):
    code = "not_a_video"
    status = 415


class UnreadableVideoError(AgelensError):
    code = "unreadable_video"


class TooLargeError(AgelensError):
    code = "too_large"
    status = 413


class OptionError(AgelensError, ValueError):
    code = "bad_option"
    status = 422


class NoFaceError(AgelensError):
    code = "no_face"
    status = 422


class SeveralFacesError(AgelensError):
    code = "several_faces"
    status = 422


class ProfileError(AgelensError):
    code = "profile"
    status = 422


class FaceTooSmallError(AgelensError):
    code = "face_too_small"
    status = 422


class NoAgingModelError(AgelensError):
    code = "no_aging_model"
    status = 422


class BundleError(AgelensError):
    code = "bad_bundle"
    status = 500


def invalid_options(errors: Iterable[Mapping[str, Any]]) -> str:
    """pydantic's findings as one sentence, without the values that were sent."""
    names = ((next((at for at in reversed(error["loc"]) if isinstance(at, str)), ""), error["msg"]) for error in errors)
    return "; ".join(list(dict.fromkeys(f"{name[:40]}: {message}" for name, message in names))[:5]) + "."
