"""Reads request bodies into memory, never onto the disk, and stops at a limit as the bytes arrive."""

import asyncio
import io
from collections.abc import Callable
from dataclasses import dataclass, field

from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import ClientDisconnect

from agelens.api.memory import Claim
from agelens.api.options import Fields
from agelens.api.problems import BadRequestError, MissingFileError, UploadTimeoutError
from agelens.api.settings import Settings
from agelens.errors import OptionError, TooLargeError
from agelens.vision.decode import check_size

ENVELOPE = 64 * 1024  # allowed beside the files, for boundaries, part headers and small fields
_SPARE_PARTS = 64  # for options, of which one may be repeated 32 times
_MAX_OPTION_BYTES = 1024


@dataclass
class Part:
    max_bytes: int
    name: str = ""
    filename: str | None = None
    size: int = 0
    # One growing buffer goes back to the system when freed; a list of small pieces would stay in the heap.
    _buffer: io.BytesIO = field(default_factory=io.BytesIO)

    def write(self, data: bytes | memoryview) -> None:
        self.size += len(data)
        if self.size <= self.max_bytes:
            self._buffer.write(data)

    def contents(self) -> bytes:
        """Makes no copy."""
        check_size(self.size, self.max_bytes)
        return self._buffer.getvalue()

    def replace(self, data: bytes) -> None:
        self.size, self._buffer = len(data), io.BytesIO(data)


class Upload:
    def __init__(self, request: Request, settings: Settings, claim: Claim) -> None:
        self._request, self._settings, self._claim = request, settings, claim
        media_type, self._parameters = parse_options_header(request.headers.get("content-type"))
        self.media_type = media_type.decode("latin-1").lower()
        self._parts: list[Part] = []

    async def body(self) -> Part:
        most = self._settings.max_image_bytes
        if self.media_type == "application/json":
            most = most * 7 // 5 + ENVELOPE  # base64, with line breaks
        self._parts = [body := Part(most)]
        await self._read(most, body.write)
        return body

    async def form_of_one(self) -> list[Part]:
        return await self._form(self._settings.max_image_bytes + ENVELOPE, 1)

    async def form_of_many(self, name: str) -> list[Part]:
        most = self._settings.max_batch_files
        parts = await self._form(self._settings.max_batch_bytes + ENVELOPE, most)
        if len(named(parts, name)) > most:
            raise _too_many_files(most)
        return parts

    def discard(self) -> None:
        """Frees the bytes now, though an error's traceback or a cancelled job may still refer to their parts."""
        for part in self._parts:
            part.replace(b"")

    async def _form(self, max_bytes: int, max_files: int) -> list[Part]:
        if self.media_type != "multipart/form-data":
            raise MissingFileError("Send the files as multipart/form-data.")
        if not (boundary := self._parameters.get(b"boundary")):
            raise BadRequestError("The Content-Type has no boundary. Let the HTTP client set that header itself.")
        form = _Form(self._settings.max_image_bytes, max_files)
        self._parts = form.parts
        try:
            await self._read(max_bytes, form.parser(boundary).write)
        except FormParserError:
            raise BadRequestError("The multipart body is malformed.") from None
        if not form.complete:
            raise BadRequestError("The multipart body ends before its closing boundary.")
        return form.parts

    async def _read(self, max_bytes: int, consume: Callable[[bytes], object]) -> None:
        too_large = f"The request is larger than the limit of {max_bytes:,} bytes."
        if int(self._request.headers.get("content-length", 0)) > max_bytes:
            raise TooLargeError(too_large)
        clock, received = asyncio.get_running_loop().time, 0
        deadline = clock() + self._settings.upload_timeout
        try:
            async with asyncio.timeout(self._settings.idle_timeout) as timer:
                while True:
                    message = await self._request.receive()
                    if message["type"] == "http.disconnect":
                        raise ClientDisconnect
                    piece = message.get("body", b"")
                    received += len(piece)
                    if received > max_bytes:
                        raise TooLargeError(too_large)
                    self._claim(len(piece))
                    consume(piece)
                    if not message.get("more_body"):
                        return
                    timer.reschedule(min(deadline, clock() + self._settings.idle_timeout))
        except TimeoutError:
            raise UploadTimeoutError("The upload stalled or took too long.") from None


class _Form:
    """Collects the parts that the streaming parser reports."""

    def __init__(self, max_file_bytes: int, max_files: int) -> None:
        self.parts: list[Part] = []
        self.complete = False
        self._max_file_bytes, self._max_files = max_file_bytes, max_files
        self._header_name = self._header_value = b""

    def parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_part_begin": self._begin,
                "on_header_field": self._name,
                "on_header_value": self._value,
                "on_header_end": self._header,
                "on_part_data": self._data,
                "on_end": lambda: setattr(self, "complete", True),
            },
        )

    def _begin(self) -> None:
        if len(self.parts) == self._max_files + _SPARE_PARTS:
            raise _too_many_files(self._max_files)
        self.parts.append(Part(self._max_file_bytes))

    def _name(self, data: bytes, start: int, end: int) -> None:
        self._header_name += data[start:end]

    def _value(self, data: bytes, start: int, end: int) -> None:
        self._header_value += data[start:end]

    def _header(self) -> None:
        if self._header_name.lower() == b"content-disposition":
            part, options = self.parts[-1], parse_options_header(self._header_value)[1]
            part.name = options.get(b"name", b"").decode(errors="replace")
            if b"filename" in options:
                part.filename = options[b"filename"].decode(errors="replace")
        self._header_name = self._header_value = b""

    def _data(self, data: bytes, start: int, end: int) -> None:
        self.parts[-1].write(memoryview(data)[start:end])


def _too_many_files(most: int) -> TooLargeError:
    return TooLargeError(f"The request has more files than the limit of {most}.")


def named(parts: list[Part], name: str) -> list[Part]:
    return [part for part in parts if part.name == name]


def only(parts: list[Part], name: str) -> Part:
    if len(found := named(parts, name)) != 1:
        raise MissingFileError(f"Send exactly one form field named '{name}'; the request has {len(found)}.")
    return found[0]


def fields(parts: list[Part], *files: str) -> Fields:
    """Every part but the files, as text. A form's field that was left blank is an option left out."""
    for part in parts:
        if part.size and part.name not in files:
            if part.size > _MAX_OPTION_BYTES:
                raise OptionError(f"{part.name[:40]}: This is no option, and files belong in {' or '.join(files)}.")
            yield part.name, part.contents().decode(errors="replace")
