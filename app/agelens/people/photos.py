"""One answer from photos of one person: which face of each photo counts, and which photos do."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agelens.arrays import Floats
from agelens.errors import AgelensError, NoFaceError, OptionError, SeveralFacesError
from agelens.people.combining import Estimate, combined, weakness
from agelens.people.likeness import NEARLY_THE_SAME, likeness, thumbnail
from agelens.results import Options, PersonPrediction, PhotoUse
from agelens.vision.decode import ImageSource
from agelens.vision.detect import Detection
from agelens.vision.photo import Photo

if TYPE_CHECKING:
    from agelens.pipeline import Estimator, Lap

SURELY_A_FACE = 0.95  # a skull on a shirt, or the back of a head, stays under this confidence
_LIKE_SIZE = 0.6  # of the largest face's long side
_MOST_NAMED = 5  # photos in an error's message


@dataclass(frozen=True)
class Portrait:
    """All that is kept of a usable photo."""

    filename: str | None
    estimate: Estimate
    weakness: tuple[float, ...]
    thumbnail: Floats


def predict_person(estimator: Estimator, images: Iterable[ImageSource], options: Options) -> PersonPrediction:
    if isinstance(images, str | bytes | os.PathLike) or hasattr(images, "read") or not isinstance(images, Iterable):
        raise OptionError("predict_person takes a list of photos.")
    estimator.check(options)
    photos: list[Portrait | PhotoUse] = []
    for image in images:
        filename = os.fspath(image) if isinstance(image, str | os.PathLike) else None
        try:
            photos.append(portrait(estimator, filename, estimator.open(image), options))
        except AgelensError as error:
            photos.append(left_out(filename, error))
    return person(estimator, photos, options)


def portrait(
    estimator: Estimator, filename: str | None, photo: Photo, options: Options, lap: Lap = lambda _: None
) -> Portrait:
    found = estimator.detect(photo, options, lap)
    face = estimator.assess(found.photo, [_subject(found.faces)], lap)
    return Portrait(filename, Estimate.of(face), weakness(face.flags[0], face.quality), thumbnail(face.aligned[0].crop))


def _subject(faces: Sequence[Detection]) -> Detection:
    if not faces:
        raise NoFaceError("No face was found.")
    largest, *others = faces
    if any(other.box[2:].max() >= _LIKE_SIZE * largest.box[2:].max() for other in others):
        raise SeveralFacesError("Two faces are of like size, so it is not clear whose photo this is.")
    if any(other.confidence >= SURELY_A_FACE > largest.confidence for other in others):
        raise SeveralFacesError("The largest face is doubtful and a smaller one is not, so either may be the person.")
    return largest


def left_out(filename: str | None, error: AgelensError) -> PhotoUse:
    return PhotoUse(filename=filename, used=False, reason=error.code, detail=str(error))


def person(estimator: Estimator, photos: Sequence[Portrait | PhotoUse], options: Options) -> PersonPrediction:
    uses = {index: each for index, each in enumerate(photos) if isinstance(each, PhotoUse)}
    portraits = [(index, each) for index, each in enumerate(photos) if isinstance(each, Portrait)]
    if not portraits:
        raise NoFaceError(_none_usable(list(uses.values())))
    used: list[Portrait] = []
    portraits.sort(key=lambda pair: pair[1].weakness)
    for place, (index, each) in enumerate(portraits):
        if _repeats(each, [better for _, better in portraits[:place]]):  # a copy of a copy is one too
            detail = "It is nearly the same picture as one that was used."
            uses[index] = PhotoUse(filename=each.filename, used=False, reason="repeat", detail=detail)
        else:
            uses[index] = PhotoUse(filename=each.filename, used=True)
            used.append(each)
    calibration = estimator.bundle.calibration
    answer = combined([each.estimate for each in used], calibration, calibration.correlation, options)
    return PersonPrediction(model=estimator.bundle.id, photos=[uses[index] for index in sorted(uses)], **answer)


def _repeats(candidate: Portrait, others: Sequence[Portrait]) -> bool:
    earlier = [each.thumbnail for each in others]
    both_ways = (candidate.thumbnail, candidate.thumbnail[:, ::-1])  # phones save selfies mirrored
    return bool(others) and any(likeness(way, earlier).max() >= NEARLY_THE_SAME for way in both_ways)


def _none_usable(uses: Sequence[PhotoUse]) -> str:
    if not uses:
        return "No photos were given."
    named = [f"{use.filename or f'Photo {index}'}: {use.detail}" for index, use in enumerate(uses[:_MOST_NAMED])]
    more = [f"Nor can {len(uses) - _MOST_NAMED:,} more."] if len(uses) > _MOST_NAMED else []
    return " ".join(["No photo can be used.", *named, *more])
