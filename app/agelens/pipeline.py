"""The way of a photo: decode, detect, normalize, describe, OLPP, gender, LARR, calibrate."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from agelens.answer import Assessment, answered_faces
from agelens.bundle.folder import Bundle
from agelens.limits import Limits
from agelens.people.photos import predict_person
from agelens.predictors.cues import Evidence
from agelens.results import Face, ImageSize, Omitted, Options, PersonPrediction, Prediction, Track, TrackOptions
from agelens.vision.decode import Admit, ImageSource, decode
from agelens.vision.detect import Detection, Detections
from agelens.vision.normalize import normalize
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
        """`image` is a path, bytes, a binary file, a PIL image or an RGB array; `options` are `Options`' fields."""
        return self.run(self.open(image), Options.checked(options))

    def predict_person(self, images: Iterable[ImageSource], **options: Any) -> PersonPrediction:
        """One answer from several photos of one person."""
        return predict_person(self, images, Options.checked(options))

    def track(self, video: str | os.PathLike[str], **options: Any) -> Iterator[Track]:
        """One answer for each appearance of a face in a video file, as it ends. It also takes `fps`."""
        from agelens.video.tracking import track_file  # it needs the `video` extra

        return track_file(self, video, TrackOptions.checked(options))

    def open(self, image: ImageSource, admit: Admit | None = None) -> Photo:
        return decode(image, self.limits.max_image_bytes, self.limits.max_pixels, admit)

    def check(self, options: Options) -> None:
        """Refuse what this bundle cannot answer, whatever the photo."""
        if options.false_pass:
            self.bundle.calibration.pass_marks(options.at_least, options.false_pass)

    def run(self, photo: Photo, options: Options, lap: Lap = _no_lap) -> Prediction:
        self.check(options)
        found = self.detect(photo, options, lap)
        most = self.limits.most_faces(options.max_faces)
        faces = self.estimate(found.photo, found.faces[:most], options, lap) if found.faces else []
        over_limit = max(0, len(found.faces) - most)
        omitted = Omitted(over_limit=over_limit, too_small=found.too_small) if over_limit or found.too_small else None
        size = ImageSize(width=photo.width, height=photo.height)
        return Prediction(model=self.bundle.id, image=size, faces=faces, omitted=omitted)

    def detect(self, photo: Photo, options: Options, lap: Lap = _no_lap) -> Detections:
        photo = self.bundle.detector.load(photo, options.min_face)
        lap("decode")
        found = self.bundle.detector.detect(photo, options.min_face)
        lap("detect")
        return found

    def assess(self, photo: Photo, detections: list[Detection], lap: Lap = _no_lap) -> Assessment:
        bundle = self.bundle
        for_quality, for_age, for_gender = normalize(photo, detections, bundle.views)
        lap("normalize")
        described = bundle.descriptor.describe(for_age)
        gender_described = bundle.gender_descriptor.describe(for_gender) if bundle.gender_descriptor else described
        lap("describe")
        manifold = bundle.heads.manifold.predict(described.features)  # OLPP
        male = bundle.heads.male_chance(gender_described.features)  # the joint model
        years = bundle.heads.years(manifold, male)  # LARR of that gender
        lap("estimate")
        quality = bundle.quality.measure(for_quality)
        ages, male = bundle.calibration.calibrated(
            Evidence(years, male, gender_described.features, described.chances, quality)
        )
        return Assessment(ages, male, bundle.quality.flags(detections, for_quality, quality), quality, for_quality)

    def estimate(self, photo: Photo, detections: list[Detection], options: Options, lap: Lap = _no_lap) -> list[Face]:
        answers = answered_faces(photo, detections, self.assess(photo, detections, lap), options)
        lap("calibrate")
        return answers

    def warm_up(self) -> None:
        """Run every stage once, so that the first photo is as quick as the rest."""
        photo, landmarks = Photo.of(np.zeros((128, 128, 3), np.uint8)), self.bundle.quality.view.template * 128
        self.bundle.detector.warm_up()
        self.estimate(photo, [Detection(np.array([0, 0, 128, 128]), 1.0, landmarks)], Options())
        if self.bundle.aging:
            self.bundle.aging.finder.points(photo, landmarks)
            if self.bundle.aging.head:
                self.bundle.aging.head.segmenter.parts(photo, landmarks)
