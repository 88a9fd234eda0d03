"""`agelens track` on one core: its speed on 720p with two faces, and its memory over a long video."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import typer

from agelens.arrays import Pixels
from bench.common import CORES, on_cores, resident_mb, show
from bench.filming import film, frames_of, looped

_RATE, _SHOT = 30, 75  # frames a second, and in each of the corpus's clips


def _two_at_a_time(clips: list[Path]) -> Iterator[Pixels]:
    for left, right in zip(clips[::2], clips[1::2], strict=True):
        for pair in zip(frames_of(left), frames_of(right), strict=True):
            yield np.hstack([cv2.resize(frame[:, 40:296], (640, 720)) for frame in pair])


def _tracked(video: Path, seconds: float, appearances: int, model: str) -> dict[str, object]:
    out, sizes = video.with_suffix(".jsonl"), []
    with on_cores(CORES[:1]):
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "agelens", "track", video, "--out", out, "--model", model])
    while process.poll() is None:
        sizes.append(sum(resident_mb(process.pid)))
        time.sleep(0.1)
    return {
        "times real time, with start-up": seconds / (time.perf_counter() - start),
        "appearances": appearances,
        "tracks": len(out.read_text().splitlines()),
        "MB in each quarter": " ".join(f"{np.median(part):.0f}" for part in np.array_split(sizes, 4)),
    }


def main(clips: Path, minutes: float = 5, model: str = "default") -> None:
    """CLIPS is a folder with an even number of the GRID corpus's .mpg clips, each of another speaker."""
    speakers = sorted(clips.glob("*.mpg"))
    once = len(speakers) / 2 * _SHOT / _RATE
    loops = max(1, round(60 * minutes / once))
    with tempfile.TemporaryDirectory() as scratch:
        short = film(Path(scratch, "short.mp4"), _two_at_a_time(speakers), _RATE, preset="medium")
        long = looped(short, loops, Path(scratch, "long.mp4"))
        title = f"{loops * once / 60:.1f} minutes of 720p H.264 at {8e-6 * short.stat().st_size / once:.1f} Mbit/s"
        show(title, {model: _tracked(long, loops * once, loops * len(speakers), model)})


if __name__ == "__main__":
    typer.run(main)
