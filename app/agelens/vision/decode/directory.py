"""TIFF's directories of tags, which are EXIF's too. Pillow's reader of them warns, or fails, over any broken tag."""

import struct
from typing import NamedTuple

_INTEGERS = {1: "B", 3: "H", 4: "I", 7: "B", 13: "I", 16: "Q", 18: "Q"}  # by TIFF's type


class Entry(NamedTuple):
    tag: int
    type: int
    length: int
    value: bytes  # or its offset, if it does not fit here


class Directory(NamedTuple):
    entries: dict[int, Entry]
    next: int


class Tiff:
    """Raises `struct.error` for what lies outside the data."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._order = "<" if data.startswith(b"II") else ">"
        big = b"+" in data[2:4]
        self._offset = struct.Struct(self._order + ("Q" if big else "I"))
        self._count = struct.Struct(self._order + ("Q" if big else "H"))
        self._entry = struct.Struct(self._order + ("HHQ8s" if big else "HHI4s"))
        self.first: int = self._offset.unpack_from(data, self._offset.size)[0]

    def directory(self, offset: int) -> Directory:
        """As many of its entries as the data holds."""
        start, step = offset + self._count.size, self._entry.size
        count = min(self._count.unpack_from(self.data, offset)[0], (len(self.data) - start) // step, 2**12)
        end = start + count * step
        entries = {each[0]: Entry(*each) for each in self._entry.iter_unpack(self.data[start:end])}
        whole = end + self._offset.size <= len(self.data)
        return Directory(entries, self._offset.unpack_from(self.data, end)[0] if whole else 0)

    def raw(self, directory: Directory, tag: int) -> bytes:
        """Empty if the tag is absent or broken."""
        entry = directory.entries.get(tag)
        if not entry:
            return b""
        size = entry.length * struct.calcsize(_INTEGERS.get(entry.type, "B"))
        if size <= len(entry.value):
            return entry.value[:size]
        (start,) = self._offset.unpack(entry.value)
        return self.data[start : start + size] if start + size <= len(self.data) else b""

    def numbers(self, directory: Directory, tag: int, most: int = 1) -> tuple[int, ...]:
        entry = directory.entries.get(tag)
        if not entry or entry.type not in _INTEGERS or not (raw := self.raw(directory, tag)):
            return ()
        return struct.unpack_from(f"{self._order}{min(entry.length, most)}{_INTEGERS[entry.type]}", raw)

    def number(self, directory: Directory, tag: int) -> int:
        return next(iter(self.numbers(directory, tag)), 0)

    def with_only(self, entries: list[Entry]) -> bytes:
        """The same file with a new, single directory at its end."""
        size, padding = self._offset.size, bytes(len(self.data) % 2)
        start = self._offset.pack(len(self.data) + len(padding))
        listed = b"".join(self._entry.pack(*entry) for entry in sorted(entries))
        rest = memoryview(self.data)[2 * size :]
        return b"".join((self.data[:size], start, rest, padding, self._count.pack(len(entries)), listed, bytes(size)))
