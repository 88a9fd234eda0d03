"""Draws the tracks onto a copy of the video. It is a second pass, since a track's answer is known only at its end."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps

from agelens.arrays import Floats
from agelens.bulk.annotate import caption, draw_face
from agelens.errors import FileError, OptionError, UnreadableVideoError
from agelens.files.overwriting import ANNOTATED_MARK, whole_file
from agelens.results import Box
from agelens.video.reading import Video
from agelens.video.tracking import Routes

_H264 = ("libx264", {"preset": "veryfast", "crf": "21"})
_VP9 = ("libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "30", "b": "0"})
_IN_FRAGMENTS = {"movflags": "frag_keyframe+empty_moov+delay_moov"}  # the mark comes first, and no index piles up
_BY_ENDING = {
    ".mp4": ("mp4", _IN_FRAGMENTS, _H264),
    ".mov": ("mov", _IN_FRAGMENTS, _H264),
    ".mkv": ("matroska", {}, _H264),
    ".webm": ("webm", {}, _VP9),
}
_TICK = Fraction(1, 90_000)  # seconds
_BT601 = 6  # the colours that PyAV converts to; untagged, a player would guess others for HD
_LINGER = 0.2  # seconds for which a box stays after its last sighting, at most


def check_ending(path: Path) -> None:
    if path.suffix.lower() not in _BY_ENDING:
        raise OptionError(f"--annotate takes a file that ends in one of {', '.join(_BY_ENDING)}.")


def save_annotated(video: Video, routes: Routes, fps: float, path: Path, reached: Callable[[float], None]) -> None:
    format, format_options, (codec, codec_options) = _BY_ENDING[path.suffix.lower()]
    with whole_file(path) as file:
        try:
            with av.open(file, "w", format, container_options=format_options) as container:
                container.metadata["title"] = ANNOTATED_MARK
                stream = container.add_stream(codec, Fraction(video.rate).limit_denominator(1001), codec_options)
                assert isinstance(stream, av.VideoStream)
                encoder, tick = stream.cctx, -1
                for time, picture in _drawn(video, routes, fps):
                    if tick < 0:
                        encoder.width, encoder.height = (side + side % 2 for side in picture.size)
                        encoder.pix_fmt, encoder.time_base, encoder.colorspace = "yuv420p", _TICK, _BT601
                    frame = av.VideoFrame.from_image(ImageOps.pad(picture, (encoder.width, encoder.height)))
                    tick = max(tick + 1, round(time / _TICK))
                    frame.pts, frame.time_base = tick, _TICK
                    container.mux(stream.encode(frame))
                    reached(time)
                if tick < 0:
                    raise FileError("The annotated copy was not written: the video has no frame to show.")
                container.mux(stream.encode())
        except av.FFmpegError as error:
            raise FileError(f"The annotated copy was not written: {error.strerror}.") from error


def _drawn(video: Video, routes: Routes, fps: float) -> Iterator[tuple[float, Image.Image]]:
    waiting = sorted(routes, key=lambda pair: -pair[0].start)
    showing: Routes = []
    with suppress(UnreadableVideoError):  # the first pass reports it
        for frame in video.frames():
            while waiting and waiting[-1][1][0, 0] <= frame.time:
                showing.append(waiting.pop())
            showing = [(track, route) for track, route in showing if frame.time < track.end + min(1 / fps, _LINGER)]
            picture = Image.fromarray(frame.pixels())
            for track, route in showing:
                draw_face(picture, _box_at(frame.time, route), f"#{track.track}: {caption(track.age, track.gender)}")
            yield frame.time, picture


def _box_at(time: float, route: Floats) -> Box:
    after = int(np.searchsorted(route[:, 0], time))
    times, *sides = route[max(0, after - 1) : after + 1].T
    x, y, width, height = (round(np.interp(time, times, side)) for side in sides)
    return Box(x=x, y=y, width=width, height=height)
