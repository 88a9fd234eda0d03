"""What a prediction takes and gives, the same in Python, on the command line and over HTTP."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agelens.errors import OptionError, invalid_options
from agelens.limits import SMALLEST_MIN_FACE

Flag = Literal["small", "blurry", "profile", "cut_off"]


def _is_none(value: object) -> bool:
    return value is None


class _Choices(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise OptionError(invalid_options(error.errors())) from None


class Options(_Choices):
    max_faces: int | None = Field(default=None, ge=1, description="Report only this many faces, the largest.")
    min_face: int | None = Field(
        default=None,
        ge=SMALLEST_MIN_FACE,
        le=1_000_000,
        description="The smallest face to report, in pixels. By default, faces are sought as finely as the photo "
        "needs, and reported from 22.",
    )
    coverage: float = Field(default=0.9, gt=0, le=0.999, description="How often the age interval holds the true age.")
    at_least: list[Annotated[int, Field(ge=0, le=120)]] = Field(
        default=[18], max_length=32, description="Ages for which to give the probability of being at least that old."
    )
    false_pass: float | None = Field(
        default=None,
        gt=0,
        le=0.5,
        description="Adds `passed` to each `at_least`. Of people up to five years under it, at most this share pass.",
    )


class TrackOptions(Options):
    fps: float = Field(default=5, gt=0, le=1000, description="How many frames a second are searched for faces.")


class ProgressOptions(_Choices):
    target_age: float = Field(ge=2, le=80, description="The age to show the face at.", examples=[65])
    face: int = Field(default=0, ge=0, description="Which face, counted from 0 in the order that predict gives.")
    format: Literal["png", "jpeg"] = Field(default="png", description="Only PNG keeps the other pixels exactly.")
    from_age: float | None = Field(
        default=None, ge=0, le=120, description="The face's real age, if you know it. By default it is estimated."
    )
    strength: float = Field(
        default=1, ge=0, le=2, description="Scales the change: 0 is none, and 2 is twice the usual."
    )


class PreviewOptions(_Choices):
    long_side: int = Field(default=1600, ge=16, le=4096, description="The most pixels that the longer side may have.")


class Point(BaseModel):
    x: float
    y: float


class Box(BaseModel):
    """Pixels of the photo as a viewer shows it. Always inside the photo."""

    x: int
    y: int
    width: int
    height: int


class Landmarks(BaseModel):
    """Right and left are the person's own. A face cut by the edge may have points beyond it."""

    right_eye: Point
    left_eye: Point
    nose: Point
    right_mouth: Point
    left_mouth: Point


class AtLeast(BaseModel):
    age: int
    probability: float
    passed: bool | None = Field(default=None, exclude_if=_is_none, description="Only when `false_pass` is given.")


class Age(BaseModel):
    years: float = Field(examples=[31.4])
    low: float = Field(examples=[24.5])
    high: float = Field(examples=[39.0])
    coverage: float = Field(description="The probability that `low` to `high` holds the true age.", examples=[0.9])
    confidence: float = Field(description="The probability that `years` is within 5 of it.", examples=[0.71])
    at_least: list[AtLeast] = Field(examples=[[{"age": 18, "probability": 0.998}]])


class Gender(BaseModel):
    """Apparent gender."""

    label: Literal["female", "male"]
    confidence: float = Field(examples=[0.98])


class Face(BaseModel):
    box: Box = Field(examples=[{"x": 910, "y": 1204, "width": 1130, "height": 1480}])
    detection_confidence: float = Field(examples=[0.99])
    landmarks: Landmarks
    age: Age
    gender: Gender
    flags: list[Flag] = Field(description="What makes this estimate weak.")


class ImageSize(BaseModel):
    width: int = Field(examples=[3024])
    height: int = Field(examples=[4032])


class Omitted(BaseModel):
    """Faces that were seen but are not reported."""

    over_limit: int = Field(default=0, description="Past `max_faces`.")
    too_small: int = Field(default=0, description="Too small for an age to mean anything, or under `min_face`.")


class Prediction(BaseModel):
    model: str = Field(description="The bundle's name and a digest of its contents.", examples=["default@3fa1c09e"])
    image: ImageSize
    faces: list[Face] = Field(description="Largest first; empty if the photo has none.")
    omitted: Omitted | None = Field(
        default=None, exclude_if=_is_none, description="Absent when every face is reported."
    )


class PhotoUse(BaseModel):
    """Whether a photo went into a person's answer, or else why not."""

    filename: str | None = Field(default=None, exclude_if=_is_none, examples=["photo.jpg"])
    used: bool
    reason: str | None = Field(
        default=None,
        exclude_if=_is_none,
        description="`no_face`, `several_faces`, `repeat`, or the code of the error that the file gave.",
    )
    detail: str | None = Field(default=None, exclude_if=_is_none, description="The reason, as a sentence.")


class PersonPrediction(BaseModel):
    model: str = Field(description="The bundle's name and a digest of its contents.", examples=["default@3fa1c09e"])
    age: Age
    gender: Gender
    photos: list[PhotoUse] = Field(description="In the order of the files.")


class Track(BaseModel):
    """One appearance of a face in a video."""

    track: int = Field(description="Counted from 0, in the order in which tracks end.")
    start: float = Field(description="When the face was first found, in seconds from the video's start.")
    end: float = Field(description="When it was last found.")
    frames: int = Field(description="In how many of the searched frames it was found.")
    age: Age
    gender: Gender
