"""Where results go. A file is written beside a journal, from which an interrupted run resumes."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from agelens.bulk.formats import Format, footer, header, separator
from agelens.bulk.job import Done
from agelens.errors import OptionError
from agelens.files.overwriting import Written
from agelens.results import Options

STDOUT = 1  # by number, since `sys.stdout` is silenced while Ray runs


def _key(file: str) -> bytes:
    return hashlib.blake2b(os.fsencode(file), digest_size=8).hexdigest().encode()


@dataclass
class Output:
    stream: BinaryIO
    format: Format
    journal: BinaryIO | None = None
    finished: set[bytes] = field(default_factory=set)  # before this run
    counts: Counter[str] = field(default_factory=Counter)  # from the start, across interruptions

    def has(self, file: str) -> bool:
        return bool(self.finished) and _key(file) in self.finished

    def write(self, batch: Sequence[Done], text: str = "") -> None:
        for done in batch:
            text += (separator(self.format) if self.counts else "") + done.text
            self.counts.update(done.counts)
        self.stream.write(text.encode(errors="surrogateescape"))
        self.stream.flush()
        if self.journal:  # after the rows: a line here vouches for all bytes up to its offset
            keys = b" ".join(_key(done.file) for done in batch)
            counts = json.dumps(self.counts, separators=(",", ":")).encode()
            self.journal.write(b"%d %s %s\n" % (self.stream.tell(), counts, keys))
            self.journal.flush()


def _beside(out: Path, ending: str) -> Path:
    return out.with_name(out.name + ending)


def files_written(out: Path) -> list[tuple[Path, Written]]:
    return [(out, Written.rows), (_beside(out, ".resume"), Written.journal), (_beside(out, ".lock"), Written.lock)]


@contextmanager
def opened(out: Path | None, format: Format, options: Options, command: str) -> Iterator[Output]:
    """`command` says what the rows depend on; only the same command may go on with them."""
    if out is None or (out.exists() and not out.is_file()):  # a pipe or a device cannot be resumed
        with open(out or STDOUT, "wb", closefd=out is not None) as stream:
            output = Output(stream, format)
            output.write([], header(format, options))
            yield output
            stream.write(footer(format).encode())
        return

    journal_path = _beside(out, ".resume")
    stamp = _key(command) + b"\n"
    with _alone(out):
        entries = journal_path.read_bytes().splitlines(keepends=True) if journal_path.exists() and out.exists() else []
        if entries and entries[0] != stamp:
            raise OptionError(
                f"{out} is from an unfinished run with other paths, options or model. "
                f"Repeat that command to finish it, or delete {journal_path} to start again."
            )
        size = out.stat().st_size if entries else 0
        sound = [entry for entry in entries[1:] if entry.endswith(b"\n") and int(entry.split()[0]) <= size]
        offset, counts = map(json.loads, sound[-1].split()[:2]) if sound else (0, {})
        with out.open("ab") as stream, journal_path.open("ab") as journal:
            stream.truncate(offset)
            stream.seek(offset)
            journal.truncate(len(stamp) + sum(map(len, sound)) if sound else 0)
            output = Output(
                stream, format, journal, {key for entry in sound for key in entry.split()[2:]}, Counter(counts)
            )
            if not sound:
                journal.write(stamp)
                output.write([], header(format, options))
            yield output
            stream.write(footer(format).encode())
        journal_path.unlink()


@contextmanager
def _alone(out: Path) -> Iterator[None]:
    path = _beside(out, ".lock")
    try:
        lock = FileLock(path, blocking=False).acquire()
    except Timeout:
        raise OptionError(f"Another run is writing {out}.") from None
    try:
        with lock:
            yield
    finally:
        path.unlink(missing_ok=True)
