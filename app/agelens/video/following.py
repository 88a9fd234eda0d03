"""Links the faces of successive frames by their position."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from agelens.arrays import Floats, Pixels
from agelens.people.likeness import NEARLY_THE_SAME, likeness
from agelens.people.photos import SURELY_A_FACE
from agelens.video.motion import shift
from agelens.video.stills import Stills
from agelens.vision.detect import Detection
from agelens.vision.geometry import centres
from agelens.vision.photo import Photo

LONGEST_GAP = 1.5  # seconds
_NEAR, _WITHIN_REACH = 0.6, 2.5  # face sizes from where a face is expected
_MOST_GROWTH = 1.7
_REMEMBERED = 4  # sightings; in the last before a face is hidden, it is often half hidden
_GLIMPSE_COST = 0.5


@dataclass(frozen=True)
class Sighting:
    """A face in a frame that was searched."""

    time: float
    frame: Photo
    face: Detection
    weakness: tuple[float, ...]
    thumbnail: Floats
    crowded: bool  # another face is so close that it may hide part of this one


@dataclass(eq=False)
class Trail:
    """A track while it lasts."""

    start: float
    route: list[tuple[float, ...]] | None  # the time and box of each sighting, if they are to be drawn
    stills: Stills = field(default_factory=Stills)
    frames: int = 0
    convincing: bool = False  # whether it deserves a row
    _surely_a_face: bool = False
    end: float = field(init=False)
    box: Floats = field(init=False)  # where the face should be now
    thumbnails: deque[Floats] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    lost: bool = False  # since it was last seen, what was in the box has vanished from one frame to the next,
    missed: bool = False  # or a search has not found it

    def extend(self, seen: Sighting) -> None:
        self.end, self.box = seen.time, seen.face.box
        self.thumbnails.append(seen.thumbnail)
        self.frames += 1
        self._surely_a_face |= seen.face.confidence >= SURELY_A_FACE
        # One glimpse beside another face is most often of someone who has a track, passing behind it.
        self.convincing = self._surely_a_face and (self.frames > 1 or not seen.crowded)
        self.lost = self.missed = False
        self.stills.offer(seen.time - self.start, seen.weakness, seen.frame, seen.face)
        if self.route is not None:
            self.route.append((seen.time, *self.box.tolist()))

    def move(self, before: Pixels, after: Pixels, scale: float) -> None:
        """`before` and `after` are successive frames at `scale`."""
        if self.lost or (moved := shift(before, after, self.box * scale)) is None:
            self.lost = True
        else:
            self.box = self.box + np.append(moved / scale, (0, 0))

    def near(self, places: Floats, reach: float) -> dict[int, float]:
        """The distance, in face sizes, of each place that is within `reach`."""
        distances = np.linalg.norm(places - centres(self.box), axis=1) / self.box[2:].max()
        return {index: distances[index] for index in np.flatnonzero(distances <= reach).tolist()}

    def cost(self, seen: Sighting, distance: float) -> float | None:
        """None if this cannot be the trail's face. One that was not followed there must look as it lately did."""
        growth = seen.face.box[2:].max() / self.box[2:].max()
        if not 1 / _MOST_GROWTH < growth < _MOST_GROWTH:
            return None
        alike = float(likeness(seen.thumbnail, self.thumbnails).max())
        followed = distance <= _NEAR and not self.lost
        if not followed and alike < NEARLY_THE_SAME:
            return None
        return distance / _WITHIN_REACH - alike + _GLIMPSE_COST * (self.frames == 1)


class Follower:
    def __init__(self, keep_routes: bool) -> None:
        self.trails: list[Trail] = []
        self._keep_routes = keep_routes

    def link(self, time: float, sightings: Sequence[Sighting]) -> list[Trail]:
        """Take in a searched frame's faces, and return the trails that have ended."""
        ended = self.end([trail for trail in self.trails if trail.missed and time - trail.end > LONGEST_GAP])
        ended += self.end(self._displaced(sightings))
        strangers, unseen = self._match(sightings)
        for trail in unseen:
            trail.missed = True
        for seen in strangers:
            self.trails.append(Trail(time, [] if self._keep_routes else None))
            self.trails[-1].extend(seen)
        return ended

    def _displaced(self, sightings: Sequence[Sighting]) -> list[Trail]:
        """Another face in the very place of one that has just vanished is a cut, unless it was followed there."""
        clear = [seen for seen in sightings if seen.face.confidence >= SURELY_A_FACE and not seen.crowded]
        places = _places(clear)
        followed = {index for trail in self.trails if not trail.lost for index in trail.near(places, _NEAR)}
        return [
            trail
            for trail in self.trails
            if trail.lost and not trail.missed
            if any(
                index not in followed and trail.cost(clear[index], distance) is None
                for index, distance in trail.near(places, _NEAR).items()
            )
        ]

    def _match(self, sightings: Sequence[Sighting]) -> tuple[list[Sighting], list[Trail]]:
        """Extend trails, the surest pair first, and return the sightings and the trails that are left."""
        places = _places(sightings)
        pairs = [
            (cost, index, trail)
            for trail in self.trails
            for index, distance in trail.near(places, _WITHIN_REACH).items()
            if (cost := trail.cost(sightings[index], distance)) is not None
        ]
        strangers, unseen = dict(enumerate(sightings)), list(self.trails)
        for _, index, trail in sorted(pairs, key=lambda pair: pair[0]):
            if index in strangers and trail in unseen:
                trail.extend(strangers.pop(index))
                unseen.remove(trail)
        return list(strangers.values()), unseen

    def end(self, trails: Sequence[Trail]) -> list[Trail]:
        self.trails = [trail for trail in self.trails if trail not in trails]
        return list(trails)


def _places(sightings: Sequence[Sighting]) -> Floats:
    return centres(np.array([seen.face.box for seen in sightings]).reshape(-1, 4))
