"""Age progression of an ordinary photo: detect, fit, shift, render."""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

from agelens.aging.model import AgingModel, Relative
from agelens.aging.render import Change, rendered
from agelens.aging.strip import MOST_AGES, strip
from agelens.aging.subject import Subject
from agelens.aging.trial import lead
from agelens.arrays import Pixels
from agelens.errors import AgelensError, FaceTooSmallError, NoAgingModelError, NoFaceError, OptionError, ProfileError
from agelens.files.photos import photos_under
from agelens.pipeline import Estimator
from agelens.results import Options, ProgressOptions
from agelens.vision.decode import Admit, ImageSource
from agelens.vision.geometry import fitted_frame
from agelens.vision.photo import Photo

Family = Iterable[ImageSource] | str | os.PathLike[str]
SMALLEST_FACE = 64  # pixels
_AGE_IN_NAME = re.compile(r"(?<![a-z])age[ _=-]?(\d{1,3})(?!\d)", re.IGNORECASE)


class Progressor:
    def __init__(self, estimator: Estimator | None = None) -> None:
        self.estimator = estimator or Estimator()
        if self.estimator.bundle.aging is None:
            raise NoAgingModelError("This bundle has no aging model. `agelens-train appearance` adds one.")
        self.model: AgingModel = self.estimator.bundle.aging

    def progress(
        self,
        image: ImageSource,
        target_age: float,
        face: int = 0,
        family: Family = (),
        from_age: float | None = None,
        strength: float = 1.0,
    ) -> Image.Image:
        """`family` is photos of relatives, or a folder of them; a file named like gran_age72.jpg gives its age."""
        asked = {"target_age": target_age, "face": face, "from_age": from_age, "strength": strength}
        options, relatives = ProgressOptions.checked(asked), self._relatives(family)
        return self.run(self.estimator.open(image), options, relatives)

    def strip(
        self,
        image: ImageSource,
        target_ages: Sequence[float],
        face: int = 0,
        family: Family = (),
        from_age: float | None = None,
        strength: float = 1.0,
    ) -> Image.Image:
        """Captioned portraits in a row: the face as it is, then at each age."""
        if not 1 <= len(target_ages) <= MOST_AGES:
            raise OptionError(f"A strip takes 1 to {MOST_AGES} ages, not {len(target_ages)}.")
        asked = {"face": face, "from_age": from_age, "strength": strength}
        steps = [ProgressOptions.checked(asked | {"target_age": age}) for age in target_ages]
        relatives, photo = self._relatives(family), self.estimator.open(image)
        subject = self.read(photo, steps[0].face)
        aged = ((f"Age {step.target_age:g}", self._aged(photo, subject, step, relatives)) for step in steps)
        frame = fitted_frame(self.model.sheet.mean_shape, subject.points)
        return _with_profile(strip(chain([("Original", photo.pixels())], aged), frame), photo)

    def run(self, photo: Photo, options: ProgressOptions, family: Sequence[Relative]) -> Image.Image:
        # The search decodes as predict's does, so the face's estimated age is the one that predict gives.
        subject = self.read(photo, options.face)
        return _with_profile(Image.fromarray(self._aged(photo, subject, options, family)), photo)

    def _aged(self, photo: Photo, subject: Subject, options: ProgressOptions, family: Sequence[Relative]) -> Pixels:
        years = subject.years if options.from_age is None else options.from_age
        change = self.change(subject, years, options.target_age, family, options.strength)
        return rendered(photo, subject.points, self.model.sheet, change, subject.parts)

    def change(
        self, subject: Subject, years: float, target: float, family: Sequence[Relative] = (), strength: float = 1.0
    ) -> Change:
        ahead = lead(self.estimator, self.model, subject, target - years)
        return self.model.change(years, target, subject.male, family, strength, ahead)

    def _relatives(self, family: Family) -> list[Relative]:
        if isinstance(family, str | os.PathLike):
            folder, family = family, list(photos_under([Path(family)]))
            if not family:
                raise OptionError(f"{folder} holds no photos.")
        relatives = []
        for number, each in enumerate(family, 1):
            name = Path(each).name if isinstance(each, str | os.PathLike) else ""
            labelled = _AGE_IN_NAME.search(name)
            relatives.append(self.relative(each, name or number, float(labelled[1]) if labelled else None))
        return relatives

    def relative(
        self, image: ImageSource, name: object, years: float | None = None, admit: Admit | None = None
    ) -> Relative:
        try:
            subject = self.read(self.estimator.open(image, admit), 0)
        except AgelensError as error:
            raise type(error)(f"Family photo {name}: {error}") from None
        parameters = self.model.appearance.fit(subject.photo, subject.points)
        return Relative(parameters, subject.years if years is None else years, subject.male)

    def read(self, photo: Photo, index: int) -> Subject:
        found = self.estimator.bundle.detector.detect(photo)
        photo, detections = found.photo, found.faces
        if not detections:
            raise NoFaceError("No face was found.")
        if index >= len(detections):
            raise OptionError(f"face must be under {len(detections)}, the number of faces found.")
        detection = detections[index]
        if (size := int(np.max(detection.box[2:]))) < SMALLEST_FACE:
            raise FaceTooSmallError(f"The face is too small: {size} pixels, and aging needs {SMALLEST_FACE}.")
        (face,) = self.estimator.estimate(photo, [detection], Options())
        if "profile" in face.flags:
            raise ProfileError("The face is in profile; aging needs one that looks toward the camera.")
        male = face.gender.confidence if face.gender.label == "male" else 1 - face.gender.confidence
        aligned = self.model.finder.view.cut(photo, detection.landmarks)
        neighbours = [each.landmarks for each in detections if each is not detection]
        head, finder = self.model.head, self.model.finder
        points = finder.checked(aligned, detection.landmarks) if head else finder.find([aligned])[0]
        parts = head.segmenter.parts(aligned.photo, detection.landmarks, neighbours) if head else None
        return Subject(aligned.photo, detection.landmarks, points, face.age.years, male, parts)


def _with_profile(picture: Image.Image, photo: Photo) -> Image.Image:
    if photo.profile:
        picture.info["icc_profile"] = photo.profile
    return picture
