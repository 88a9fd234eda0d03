"""Writes videos as cameras and editors do, for the benchmark and the tests."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, count
from pathlib import Path

import av
import numpy as np

from agelens.arrays import Pixels

_MILLISECOND = Fraction(1, 1000)
_SAMPLES = 48_000


def frames_of(path: Path) -> Iterator[Pixels]:
    with av.open(path) as container:
        yield from (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))


def film(
    path: Path,
    frames: Iterable[Pixels],
    rate: int = 10,
    times: Iterable[float] | None = None,
    rotation: int = 0,  # anticlockwise degrees by which a player turns the frames,
    mirrored: bool = False,  # before it mirrors them
    pixel_aspect: int = 1,
    sound: int = 0,  # seconds
    preset: str = "ultrafast",
    **container_options: str,
) -> Path:
    webm, remaining = path.suffix == ".webm", iter(frames)
    first = next(remaining)
    with av.open(path, "w", container_options=container_options) as container:
        options = {"deadline": "realtime", "cpu-used": "8", "b": "1M"} if webm else {"preset": preset}
        stream = container.add_stream("libvpx" if webm else "libx264", rate, options | {"g": str(rate)})
        assert isinstance(stream, av.VideoStream)
        encoder = stream.cctx
        encoder.height, encoder.width = first.shape[:2]
        encoder.time_base, encoder.sample_aspect_ratio = _MILLISECOND, Fraction(pixel_aspect)
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        voice = container.add_stream("libopus", _SAMPLES) if sound else None
        for pixels, time in zip(chain([first], remaining), times or (n / rate for n in count()), strict=False):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = round(1000 * time), _MILLISECOND
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if isinstance(voice, av.AudioStream):
            silence = av.AudioFrame.from_ndarray(np.zeros((1, _SAMPLES * sound), np.float32), "flt", "mono")
            silence.sample_rate, silence.pts = _SAMPLES, 0
            container.mux(voice.encode(silence) + voice.encode())
    return path


def looped(source: Path, times: int, path: Path) -> Path:
    """The video many times over, without encoding it again."""
    with av.open(path, "w") as container:
        with av.open(source) as clip:
            stream = container.add_stream_from_template(clip.streams.video[0])
        for turn in range(times):
            with av.open(source) as clip:
                for packet in clip.demux(video=0):
                    if packet.pts is not None and packet.dts is not None:
                        later = turn * (clip.streams.video[0].duration or 0)
                        packet.pts, packet.dts, packet.stream = packet.pts + later, packet.dts + later, stream
                        container.mux(packet)
    return path
