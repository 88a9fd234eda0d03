"""From a video to one answer for each appearance of a face."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import numpy as np

from agelens.arrays import Floats
from agelens.errors import UnreadableVideoError
from agelens.people.combining import Estimate, combined, weakness
from agelens.people.likeness import thumbnail
from agelens.results import Track, TrackOptions
from agelens.video.following import Follower, Sighting, Trail
from agelens.video.motion import is_cut
from agelens.video.reading import Frame, Video, opened
from agelens.vision.geometry import boxes_around, centres, intersections
from agelens.vision.normalize import normalize
from agelens.vision.photo import Photo

if TYPE_CHECKING:
    from agelens.pipeline import Estimator

_HEAD = 1.3  # its size over its face's
Routes = list[tuple[Track, Floats]]  # each track with the time and box of its sightings


def track_file(estimator: Estimator, path: str | os.PathLike[str], options: TrackOptions) -> Iterator[Track]:
    """Wrong options, and a file that is no video, are refused now; the rest happens as the tracks are asked for."""
    estimator.check(options)
    stack = ExitStack()
    video = stack.enter_context(opened(path, estimator.limits.max_pixels))

    def then_close() -> Iterator[Track]:
        with stack:
            yield from tracks(estimator, video, options)

    return then_close()


def tracks(
    estimator: Estimator,
    video: Video,
    options: TrackOptions,
    reached: Callable[[float], None] = lambda _: None,
    routes: Routes | None = None,
) -> Iterator[Track]:
    """Each track as it ends. `reached` is told the time of each searched frame, and `routes` is filled if given."""
    trails = _trails(estimator, video, options, reached, Follower(keep_routes=routes is not None))
    for number, trail in enumerate(trail for trail in trails if trail.convincing):
        stills = [still for _, still in sorted(trail.stills.best.items())]
        estimates = [Estimate.of(estimator.assess(still.photo, [still.face])) for still in stills]
        # The frames of one appearance are near-repeats. Their mean is steadier than one of them, but no surer.
        answer = combined(estimates, estimator.bundle.calibration, 1.0, options)
        track = Track(track=number, start=round(trail.start, 3), end=round(trail.end, 3), frames=trail.frames, **answer)
        if routes is not None:
            routes.append((track, np.array(trail.route)))
        yield track


def _trails(
    estimator: Estimator, video: Video, options: TrackOptions, reached: Callable[[float], None], follower: Follower
) -> Iterator[Trail]:
    """Every frame is looked at for motion and cuts, and `fps` of them a second are searched for faces."""
    before, searched = None, -1
    try:
        for frame in video.frames():
            preview = frame.preview() if follower.trails else None
            if before is not None and preview is not None:
                if is_cut(before, preview):
                    yield from follower.end(follower.trails)
                for trail in follower.trails:
                    trail.move(before, preview, frame.preview_scale)
            if (turn := math.floor((frame.time + 0.001) * options.fps)) > searched:  # times may be whole milliseconds
                searched = turn
                yield from follower.link(frame.time, _sightings(estimator, frame, options))
                reached(frame.time)
            before = frame.preview() if preview is None and follower.trails else preview
    except UnreadableVideoError:
        yield from follower.end(follower.trails)
        raise
    yield from follower.end(follower.trails)


def _sightings(estimator: Estimator, frame: Frame, options: TrackOptions) -> list[Sighting]:
    quality = estimator.bundle.quality
    found = estimator.detect(Photo.of(frame.pixels()), options)
    faces = found.faces[: estimator.limits.most_faces(options.max_faces)]
    (aligned,) = normalize(found.photo, faces, [quality.view])
    measures = quality.measure(aligned)
    flags = quality.flags(faces, aligned, measures)
    boxes = np.array([face.box for face in faces]).reshape(-1, 4)
    heads = boxes_around(centres(boxes), _HEAD * boxes[:, 2:])
    crowded = np.count_nonzero(intersections(heads, heads), axis=1) > 1
    return [
        Sighting(frame.time, found.photo, face, weakness(raised, measured), thumbnail(view.crop), bool(close))
        for face, view, measured, raised, close in zip(faces, aligned, measures, flags, crowded, strict=True)
    ]
