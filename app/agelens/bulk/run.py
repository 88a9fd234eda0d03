"""`agelens predict`: from paths to rows."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from agelens import __version__
from agelens.bulk.formats import Format
from agelens.bulk.job import Job, absolute, estimator_for
from agelens.bulk.output import STDOUT, files_written, opened
from agelens.bulk.runners import runner
from agelens.bulk.summary import summary
from agelens.bulk.terminal import messages, progress_bars
from agelens.bundle.names import located
from agelens.errors import FileError, OptionError
from agelens.files.names import printable
from agelens.files.overwriting import Written, check_outputs
from agelens.files.photos import PHOTO_SUFFIXES, photos_under
from agelens.results import Options


def predict_files(
    paths: Sequence[Path],
    model: Path | None,
    options: Options,
    format: Format,
    out: Path | None,
    annotate: Path | None,
    ray: str | None,
) -> int:
    """Returns how many files could not be read."""
    if out and out.name.lower().endswith(PHOTO_SUFFIXES):
        raise OptionError(f"--out takes the file for the rows, and {out} is named like a photo. See --annotate.")
    folders = {absolute(path) if path.is_dir() else absolute(path).parent for path in paths}
    annotate = annotate and annotate.resolve()
    if annotate and any(folder.is_relative_to(annotate) for folder in folders):
        raise OptionError("--annotate needs a folder of its own: copies there could overwrite the photos.")
    model = located(model).resolve()
    job = Job(model, options, format, Path.cwd(), annotate, Path(os.path.commonpath(folders)))
    estimator_for(model).check(options)
    _protect_files(job, paths, out)
    videos: set[Path] = set()
    command = repr((__version__, estimator_for(model).bundle.id, options, format, annotate, list(map(str, paths))))

    # The runner first: a cluster that cannot be reached must not cost the earlier rows.
    with runner(ray) as run, opened(out, format, options, command) as output:

        def files() -> Iterator[str]:
            return (file for file in map(str, _photos(paths, annotate, videos)) if not output.has(file))

        count = sum(1 for _ in files())
        console = messages()
        if output.finished:
            console.print(f"Resuming: {len(output.finished):,} files are done, {count:,} to go.")
        elif not count:
            console.print("No photos were found.")
        # Rows that stream to the terminal show progress by themselves, and would tear the bar.
        with progress_bars(console, out is None and os.isatty(STDOUT), auto_refresh=False) as progress:
            bar = progress.add_task("Photos", total=count)
            for batch in run(job, files(), count):
                output.write(batch)
                for done in batch:
                    if done.problem:
                        console.print(printable(f"{done.file}: {done.problem}"))
                progress.update(bar, advance=len(batch), refresh=True)
    if output.counts["files"] > 1:
        console.print(summary(output.counts))
    if videos:
        skipped = "1 video was" if len(videos) == 1 else f"{len(videos):,} videos were"
        console.print(f"{skipped} skipped. `agelens track` reads videos.")
    if missing := output.counts["not_annotated"]:
        raise FileError(f"The rows are complete, but {missing:,} of the annotated copies could not be written.")
    return output.counts["unreadable"]


def _photos(paths: Sequence[Path], annotate: Path | None, videos: set[Path] | None = None) -> Iterator[Path]:
    """Annotated copies that lie in a walked folder are not read again; other photos beside them are."""
    for path in paths:
        nested = annotate if annotate and annotate.is_relative_to(path.resolve()) else None
        for photo in photos_under([path], videos):
            if not (nested and absolute(photo).is_relative_to(nested) and Written.annotated.marks(photo)):
                yield photo


def _protect_files(job: Job, paths: Sequence[Path], out: Path | None) -> None:
    def outputs() -> Iterator[tuple[Path, Written]]:
        yield from files_written(out) if out else ()
        sources: dict[str, str] = {}
        for photo in _photos(paths, job.annotate) if job.annotate else ():
            copy, source = job.copy_of(str(photo)), str(absolute(photo))
            if (other := sources.setdefault(str(copy), source)) != source:
                raise OptionError(f"{other} and {source} would share the annotated copy {copy}. Rename one.")
            yield copy, Written.annotated

    check_outputs(outputs(), _photos(paths, job.annotate))
    if out and out.is_file() and out.stat().st_size:  # a mistyped path must not cost the earlier rows
        if missing := [path for path in paths if not path.exists()]:
            raise OptionError(f"{missing[0]} does not exist, so {out} is left as it is.")
        if not any(_photos(paths, job.annotate)):
            raise OptionError(f"No photos were found, so {out} is left as it is.")
