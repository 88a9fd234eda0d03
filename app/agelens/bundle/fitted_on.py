"""A one-way record of the photos that a bundle was fitted on. Only training reads it."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_BYTES = 5  # beside 35,000 recorded photos, one other in 30 million matches by chance


def _digest(photo: Path) -> bytes | None:
    try:
        with photo.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()[:_BYTES]
    except OSError:  # whatever goes on to decode it reports that
        return None


@dataclass(frozen=True)
class PhotoDigests:
    digests: NDArray[np.bytes_]  # the start of each file's SHA-256; sorted, so that the order tells nothing

    @classmethod
    def of(cls, photos: Iterable[Path], earlier: PhotoDigests | None = None) -> PhotoDigests:
        digests = np.array([digest for digest in map(_digest, photos) if digest], f"S{_BYTES}")
        return cls(np.union1d(digests, earlier.digests if earlier else digests))

    def holds(self, photos: Iterable[Path]) -> NDArray[np.bool_]:
        return np.isin(np.array([_digest(photo) or b"" for photo in photos], f"S{_BYTES}"), self.digests)
