"""The way of a photo: decode, detect, normalize, describe, OLPP, gender, LARR, calibrate."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from agelens.answer import answered_faces
from agelens.bundle.folder import Bundle
from agelens.limits import Limits
from agelens.predictors.calibration import doubt_cues
from agelens.results import Face, ImageSize, Omitted, Options, Prediction
from agelens.vision.decode import Admit, ImageSource, decode
from agelens.vision.detect import Detection
from agelens.vision.geometry import square_frame
from agelens.vision.normalize import TEMPLATE, normalize, quality_cues
from agelens.vision.photo import Photo

Lap = Callable[[str], None]  # told each stage's name as it ends


def _no_lap(stage: str) -> None:
    """Nobody is timing the stages."""


class Estimator:
    """Age and gender of every face in a photo. One instance can serve many threads."""

    def __init__(self, model: str | os.PathLike[str] | Bundle | None = None, limits: Limits | None = None) -> None:
        self.bundle = model if isinstance(model, Bundle) else Bundle.load(model)
        self.limits = limits or Limits()

    def predict(self, image: ImageSource, **options: Any) -> Prediction:
        """`image` is a path, a file's bytes, a PIL image or an RGB array; `options` are `Options`' fields."""
        return self.run(self.open(image), Options.checked(options))

    def open(self, image: ImageSource, admit: Admit | None = None) -> Photo:
        return decode(image, self.limits.max_image_bytes, self.limits.max_pixels, admit)

    def run(self, photo: Photo, options: Options, lap: Lap = _no_lap) -> Prediction:
        detector = self.bundle.detector
        detector.load(photo, options.min_face)
        lap("decode")
        most = min(options.max_faces or self.limits.max_faces, self.limits.max_faces)
        detections = detector.detect(photo, options.min_face)
        lap("detect")
        faces = self.estimate(photo, detections[:most], options, lap) if detections else []
        omitted = Omitted(over_limit=len(detections) - most) if len(detections) > most else None
        size = ImageSize(width=photo.width, height=photo.height)
        return Prediction(model=self.bundle.id, image=size, faces=faces, omitted=omitted)

    def estimate(self, photo: Photo, detections: list[Detection], options: Options, lap: Lap = _no_lap) -> list[Face]:
        bundle = self.bundle
        faces = [normalize(photo, detection.landmarks) for detection in detections]
        lap("normalize")
        features = bundle.descriptor.describe(faces)
        gender_features = bundle.gender_descriptor.describe(faces) if bundle.gender_descriptor else features
        lap("describe")
        manifold = bundle.heads.manifold.predict(features)
        male = bundle.heads.male_chance(gender_features)
        years = bundle.heads.years(manifold, male)
        lap("estimate")
        cues = doubt_cues(bundle.descriptor, features, quality_cues(faces), years)
        answers = answered_faces(detections, faces, bundle.calibration.distribution(years, cues), male, options)
        lap("calibrate")
        return answers

    def warm_up(self) -> None:
        """Run every stage once, so that the first photo is as quick as the rest."""
        photo = Photo.of(np.zeros((128, 128, 3), np.uint8))
        self.run(photo, Options())
        self.bundle.detector.check(photo, square_frame((64, 64), 128)[None])
        self.estimate(photo, [Detection(np.array([0, 0, 128, 128]), 1.0, TEMPLATE * 128)], Options())
        if self.bundle.aging:
            self.bundle.aging.finder.find([normalize(photo, TEMPLATE * 128)])
