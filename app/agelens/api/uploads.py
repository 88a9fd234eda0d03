"""Reads request bodies into memory, never onto the disk, and stops at a limit as the bytes arrive."""

import asyncio
import binascii
import io
from collections.abc import Callable
from dataclasses import dataclass, field

from fastapi import Request
from pydantic import BaseModel, ValidationError
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from agelens.api.problems import BadRequestError, MissingFileError, UploadTimeoutError
from agelens.api.settings import Settings
from agelens.errors import TooLargeError
from agelens.vision.decode import check_size

ENVELOPE = 64 * 1024  # allowed beside the files, for boundaries, part headers and small fields
_SPARE_PARTS = 16
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


class Base64Image(BaseModel):
    image: str


@dataclass
class Part:
    name: str = ""
    filename: str | None = None
    size: int = 0
    # One growing buffer goes back to the system when freed; a list of small pieces would stay in the heap.
    buffer: io.BytesIO = field(default_factory=io.BytesIO)

    def take(self, max_bytes: int) -> bytes:
        """The contents, once, and without a copy."""
        check_size(self.size, max_bytes)
        with self.buffer:
            return self.buffer.getvalue()


class Upload:
    def __init__(self, request: Request, settings: Settings, claim: Callable[[int], None]) -> None:
        self._request, self._settings, self._claim = request, settings, claim
        media_type, self._parameters = parse_options_header(request.headers.get("content-type"))
        self.media_type = media_type.decode("latin-1").lower()

    async def image(self) -> Callable[[], bytes]:
        """One image, in any of the three forms. The function unpacks it, which is for a worker thread."""
        most = self._settings.max_image_bytes
        if self.media_type == "multipart/form-data":
            file = only(await self.parts(most + ENVELOPE, 1), "file")
            return lambda: file.take(most)
        body = Part()
        if self.media_type == "application/json":
            limit = most * 7 // 5 + ENVELOPE  # base64, with line breaks
            await self._read(limit, body.buffer.write)
            return lambda: _from_json(body.take(limit))
        await self._read(most, body.buffer.write)
        return lambda: body.take(most)

    async def parts(self, max_bytes: int, max_files: int) -> list[Part]:
        if self.media_type != "multipart/form-data":
            raise MissingFileError("Send the files as multipart/form-data.")
        if not (boundary := self._parameters.get(b"boundary")):
            raise BadRequestError("The Content-Type has no boundary. Let the HTTP client set that header itself.")
        form = _Form(self._settings.max_image_bytes, max_files)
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
                        raise BadRequestError("The client left before the upload ended.")
                    received += len(message["body"])
                    if received > max_bytes:
                        raise TooLargeError(too_large)
                    self._claim(len(message["body"]))
                    consume(message["body"])
                    if not message["more_body"]:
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
            raise too_many_files(self._max_files)
        self.parts.append(Part())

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
        part = self.parts[-1]
        part.size += end - start
        if part.size <= self._max_file_bytes:
            part.buffer.write(memoryview(data)[start:end])


def too_many_files(most: int) -> TooLargeError:
    return TooLargeError(f"The request has more files than the limit of {most}.")


def named(parts: list[Part], name: str) -> list[Part]:
    return [part for part in parts if part.name == name]


def only(parts: list[Part], name: str) -> Part:
    if len(found := named(parts, name)) != 1:
        raise MissingFileError(f"Send exactly one form field named '{name}'; the request has {len(found)}.")
    return found[0]


def _from_json(body: bytes) -> bytes:
    try:
        text = Base64Image.model_validate_json(body).image
    except ValidationError:
        raise BadRequestError('A JSON body must be {"image": "<base64 or data URI>"}.') from None
    encoded = text.partition(",")[2] if text.startswith("data:") else text
    bare = encoded.encode().translate(_URL_SAFE, b" \t\r\n")
    try:
        return binascii.a2b_base64(bare + b"=" * (-len(bare) % 4), strict_mode=True)
    except binascii.Error:
        raise BadRequestError("'image' is not base64. The service never fetches a URL or reads a path.") from None
