"""Pixels that are decoded only as far as someone looks."""

from collections.abc import Callable
from dataclasses import dataclass

from agelens.arrays import Pixels


@dataclass(frozen=True)
class Unread:
    """Sliced like the array that it stands for. `read` gets rows and columns that lie inside it."""

    shape: tuple[int, int]
    read: Callable[[slice, slice], Pixels]

    def __getitem__(self, region: tuple[slice, slice]) -> Pixels:
        rows, columns = (slice(*each.indices(size)[:2]) for each, size in zip(region, self.shape, strict=True))
        return self.read(rows, columns)


def whole(pixels: Pixels | Unread) -> Pixels:
    return pixels[:, :] if isinstance(pixels, Unread) else pixels
