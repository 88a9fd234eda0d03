"""A local video file's frames, upright and with their true times."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from agelens.arrays import Pixels
from agelens.errors import NotAVideoError, OptionError, TooLargeError, UnreadableVideoError

try:
    import av
    from av.video.reformatter import VideoReformatter
except ImportError:
    raise OptionError("Video needs agelens installed with its `video` extra, which adds PyAV.") from None

# FFmpeg goes by a file's contents, and a playlist would have it open other files and addresses. So it is handed an
# open file, allowed no protocol to open another with, and kept to containers that hold their own pictures.
_CONFINED = {"format_whitelist": "mov,matroska,mpeg,mpegts,avi", "protocol_whitelist": "none"}
_NOT_A_VIDEO = "The file is not an MP4, MOV, MKV, WebM, MPEG or AVI video. Playlists are not opened."
_VIDEO_START = re.compile(rb"....ftyp|\x1aE\xdf\xa3", re.DOTALL)
_PHOTO_BRANDS = ("heic", "heix", "mif1", "avif")
_PREVIEW_SIDE = 640
_SHORT_BY = 0.5  # seconds; a sound file's stated length is no further off than this
_PADDING = 1024  # bytes between two packets; a sound file has more only where time does not leap


@dataclass(frozen=True)
class _Display:
    """How stored pictures are to be shown."""

    transposed: bool
    steps: tuple[int, int]  # down and across, after transposing; -1 flips
    pixel_aspect: float

    @classmethod
    def of(cls, frame: av.VideoFrame, pixel_aspect: float) -> _Display:
        matrix = frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        transposed = abs(b) > abs(a)
        down, across = (b, c) if transposed else (d, a)
        return cls(transposed, (-1 if down < 0 else 1, -1 if across < 0 else 1), pixel_aspect)

    def upright(self, pixels: Pixels) -> Pixels:
        turned = pixels.swapaxes(0, 1) if self.transposed else pixels
        return np.ascontiguousarray(turned[:: self.steps[0], :: self.steps[1]])


class Frame:
    """Converting a picture costs about as much as decoding it, so that waits until it is asked for."""

    def __init__(self, time: float, stored: av.VideoFrame, display: _Display, scalers: list[VideoReformatter]) -> None:
        self.time = time  # seconds from the video's start
        self._stored, self._display, self._scalers = stored, display, scalers
        self._size = (max(1, round(stored.width * display.pixel_aspect)), stored.height)
        self.preview_scale = min(1, _PREVIEW_SIDE / max(self._size))

    def pixels(self) -> Pixels:
        return self._converted(self._scalers[0], 1, "rgb24", "BILINEAR")

    def preview(self) -> Pixels:
        """Grey, and at `preview_scale`."""
        return self._converted(self._scalers[1], self.preview_scale, "gray", "FAST_BILINEAR")

    def _converted(self, scaler: VideoReformatter, scale: float, format: str, interpolation: str) -> Pixels:
        width, height = (max(1, round(side * scale)) for side in self._size)
        try:
            converted = scaler.reformat(self._stored, width, height, format, interpolation=interpolation, threads=1)
        except av.FFmpegError as error:
            raise UnreadableVideoError("The video's pictures are in a form that cannot be converted.") from error
        return self._display.upright(converted.to_ndarray())


class Video:
    def __init__(self, container: av.container.InputContainer, max_pixels: int) -> None:
        streams = [
            each for each in container.streams.video if av.stream.Disposition.attached_pic not in each.disposition
        ]
        if not streams or container.metadata.get("major_brand") in _PHOTO_BRANDS:
            raise NotAVideoError("The file holds no moving pictures. For a photo, use `agelens predict`.")
        self._container, self._stream = container, streams[0]
        if (decoder := self._stream.cctx) is None:
            raise UnreadableVideoError("The video's codec is not one that FFmpeg can decode.")
        self._pixel_aspect = float(self._stream.sample_aspect_ratio or 1)
        if decoder.width * decoder.height * max(1, self._pixel_aspect) > max_pixels:
            raise TooLargeError(f"The video's frames have more than the limit of {max_pixels / 1e6:g} megapixels.")
        decoder.options = {"max_pixels": str(max_pixels)}  # for a size that changes on the way
        decoder.thread_count = 1
        self.rate = float(self._stream.guessed_rate or 25)  # frames a second
        self.duration = container.duration / av.time_base if container.duration else None  # seconds, if stated

    def frames(self) -> Iterator[Frame]:
        """Up to the end, or to the first damage, where it raises `UnreadableVideoError`."""
        scalers, display = [VideoReformatter(), VideoReformatter()], None
        origin, time = (self._container.start_time or 0) / av.time_base, -1 / self.rate
        try:
            for stored in self._decoded():
                display = display or _Display.of(stored, self._pixel_aspect)
                if stored.time is not None and stored.time - origin < time:  # recordings that were joined end to end
                    origin = stored.time - time - 1 / self.rate
                time = max(0, time + 1 / self.rate if stored.time is None else stored.time - origin)
                yield Frame(time, stored, display, scalers)
        except (av.FFmpegError, EOFError) as error:
            raise UnreadableVideoError(f"The video is damaged or cut short after {max(0, time):.1f} s.") from error
        if display is None:
            raise UnreadableVideoError("The video has no frame that can be decoded.")

    def _decoded(self) -> Iterator[av.VideoFrame]:
        started = False  # a recording that begins between key frames cannot show its first few
        for packet in self._packets():
            if packet.is_corrupt:
                raise EOFError
            try:
                frames = self._stream.decode(packet)
            except av.InvalidDataError:
                if started or packet.is_keyframe:
                    raise
            else:
                started = started or bool(frames)
                yield from frames

    def _packets(self) -> Iterator[av.Packet[Any]]:
        """The video stream's. FFmpeg passes over a missing end, and over Matroska's broken stretches, in silence."""
        matroska, mp4 = (name in self._container.format.name for name in ("matroska", "mp4"))
        reached, position = 0.0, None  # seconds and bytes
        for packet in self._container.demux():
            ours = packet.stream is self._stream
            if packet.pts is not None and (ours or matroska):
                start = float(packet.pts * packet.time_base)
                if matroska and packet.pos:
                    if position and packet.pos - position > _PADDING and start - reached > 5 / self.rate:
                        raise EOFError
                    position = packet.pos + packet.size
                reached = max(reached, start + float((packet.duration or 0) * packet.time_base))
            if ours:
                yield packet
        # Matroska states only the length of its longest stream; MPEG and AVI state none that can be trusted.
        own = float((self._stream.duration or 0) * self._stream.time_base)
        if reached + _SHORT_BY < ((self.duration or 0) if matroska else own if mp4 else 0):
            raise EOFError


@contextmanager
def opened(path: str | os.PathLike[str], max_pixels: int) -> Iterator[Video]:
    if not isinstance(path, str | os.PathLike):
        raise NotAVideoError(f"A video is the path of a file, not {type(path).__name__}.")
    path = Path(path)
    if not path.is_file() and (path.exists() or re.match(r"\w+:/", str(path))):
        raise NotAVideoError("A video must be a local file: not a URL, a folder, a pipe or a device.")
    # Opened by its descriptor, the file has no name for FFmpeg to guess a format from.
    with os.fdopen(os.open(path, os.O_RDONLY), "rb") as file, _container(file) as container:
        yield Video(container, max_pixels)


def _container(file: BinaryIO) -> av.container.InputContainer:
    if not (start := file.read(8)):
        raise UnreadableVideoError("The file is empty.")
    file.seek(0)
    try:
        return av.open(file, "r", container_options=_CONFINED)
    except (av.FFmpegError, OSError) as error:
        if _VIDEO_START.match(start):
            raise UnreadableVideoError("The video is damaged or cut short, and cannot be opened.") from error
        raise NotAVideoError(_NOT_A_VIDEO) from error
