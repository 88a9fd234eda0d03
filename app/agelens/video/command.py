"""`agelens track`: from a video file to rows, and an annotated copy."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from rich.console import Console

from agelens.bulk.formats import Format, footer, separator, track_header, track_line
from agelens.bulk.terminal import messages, progress_bars
from agelens.errors import OptionError, UnreadableVideoError
from agelens.files.names import printable
from agelens.files.overwriting import Written, check_outputs, whole_file
from agelens.files.photos import PHOTO_SUFFIXES, VIDEO_SUFFIXES
from agelens.pipeline import Estimator
from agelens.results import TrackOptions
from agelens.video.reading import opened
from agelens.video.tracking import Routes, tracks


def track_video(
    estimator: Estimator, path: Path, options: TrackOptions, format: Format, out: Path | None, annotate: Path | None
) -> bool:
    """Returns whether the video was read to its end."""
    from agelens.video.annotate import check_ending, save_annotated  # after `reading` has explained a missing PyAV

    if out and out.name.lower().endswith(VIDEO_SUFFIXES + PHOTO_SUFFIXES):
        raise OptionError(f"--out takes the file for the rows, and {out} is named like a picture. See --annotate.")
    if annotate:
        check_ending(annotate)
        if not annotate.parent.is_dir():
            raise OptionError(f"The folder {annotate.parent} does not exist.")
    outputs = ((out, Written.tracks), (annotate, Written.annotated))
    check_outputs([(output, kind) for output, kind in outputs if output], [path])
    estimator.check(options)

    console, limit = messages(), estimator.limits.max_pixels
    routes: Routes | None = [] if annotate else None
    count, damage = 0, None
    with progress_bars(console, hidden_by_rows=False) as progress:
        with ExitStack() as stack:
            video = stack.enter_context(opened(path, limit))
            write = _writer(stack, out, console)
            bar = progress.add_task("Seconds", total=video.duration)
            write(track_header(format, options))
            try:
                for track in tracks(estimator, video, options, lambda at: progress.update(bar, completed=at), routes):
                    write((separator(format) if count else "") + track_line(format, options, track))
                    count += 1
                progress.update(bar, completed=video.duration)
            except UnreadableVideoError as error:
                damage = error
            write(footer(format))
        if damage:
            console.print(printable(f"{path}: {damage} The tracks up to there are kept."))
        elif not count:
            console.print("No faces were found.")
        if annotate and routes is not None:
            with opened(path, limit) as video:
                bar = progress.add_task("Annotating", total=video.duration)
                save_annotated(video, routes, options.fps, annotate, lambda at: progress.update(bar, completed=at))
    return damage is None


def _writer(stack: ExitStack, out: Path | None, console: Console) -> Callable[[str], object]:
    if out:
        file = stack.enter_context(whole_file(out))
        return lambda text: file.write(text.encode())
    if console.is_terminal and sys.stdout.isatty():  # through the console, rows appear above the bar and keep it whole
        return lambda text: console.print(text.strip("\r\n")) if text else None
    return lambda text: print(text, end="", flush=True)
