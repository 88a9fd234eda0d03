"""Errors as RFC 9457 problem details."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from agelens.api.logs import LOG_FIELDS
from agelens.errors import AgelensError, NotAnImageError, OptionError, TooLargeError, UnreadableImageError

MEDIA_TYPE = "application/problem+json"


class BadRequestError(AgelensError):
    code = "bad_request"


class UnauthorizedError(AgelensError):
    code = "unauthorized"
    status = 401


class UploadTimeoutError(AgelensError):
    code = "upload_timeout"
    status = 408


class MissingFileError(AgelensError):
    code = "missing_file"
    status = 422


class BusyError(AgelensError):
    code = "busy"
    status = 503


class Problem(BaseModel):
    type: str = "about:blank"
    title: str = Field(examples=["Unsupported Media Type"])
    status: int = Field(examples=[415])
    code: str = Field(description="Stable; branch on this.", examples=["not_an_image"])
    detail: str = Field(description="The cause, for people.", examples=["The file is not an image."])

    @classmethod
    def of(cls, error: AgelensError) -> Problem:
        return cls(title=HTTPStatus(error.status).phrase, status=error.status, code=error.code, detail=str(error))

    def response(self, headers: Any = None) -> Response:
        headers = headers or _HEADERS.get(self.status)
        return Response(self.model_dump_json(), self.status, headers, MEDIA_TYPE)


_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}
_MEANINGS = {
    400: "The image is empty, truncated or damaged, or the body is malformed.",
    401: "The service has API keys, and none of them was sent.",
    408: "The upload was too slow.",
    413: "Past a limit; `GET /v1/model` lists them.",
    415: "Not an image in a supported format.",
    422: "A bad option, a missing file, or a photo that the route cannot work with.",
    503: "The service is full. Try again after `Retry-After` seconds.",
}
_EXAMPLES = [
    UnreadableImageError("The image is truncated or damaged and cannot be decoded."),
    UnauthorizedError("Send a valid API key, as X-API-Key or as a bearer token."),
    UploadTimeoutError("The upload stalled or took too long."),
    TooLargeError("The image has 20000 x 10000 pixels; the limit is 128 megapixels."),
    NotAnImageError("The file is not a JPEG, PNG, WebP, HEIC, AVIF, TIFF, BMP or GIF image."),
    OptionError("max_age: Extra inputs are not permitted."),
    BusyError("The service is full. Try again shortly."),
]


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    schema = {"$ref": "#/components/schemas/Problem"}
    return {
        error.status: {
            "description": _MEANINGS[error.status],
            "content": {MEDIA_TYPE: {"schema": schema, "example": Problem.of(error).model_dump()}},
        }
        for error in _EXAMPLES
        if error.status in (statuses or _MEANINGS)
    }


def answer_errors_as_problems(app: FastAPI) -> None:
    @app.exception_handler(AgelensError)
    async def ours(request: Request, error: AgelensError) -> Response:
        request.scope[LOG_FIELDS]["code"] = error.code
        # The frames hold the upload and its pixels in a cycle, which would wait for the garbage collector.
        error.__traceback__ = error.__cause__ = error.__context__ = None
        return Problem.of(error).response()

    @app.exception_handler(ClientDisconnect)
    async def left(request: Request, error: ClientDisconnect) -> Response:
        """Only the log and the metrics see this status, which is nginx's for the same event."""
        request.scope[LOG_FIELDS]["code"] = "client_left"
        return Response(status_code=499)

    @app.exception_handler(HTTPException)
    async def routing(request: Request, error: HTTPException) -> Response:
        status = HTTPStatus(error.status_code)
        problem = Problem(title=status.phrase, status=status, code=status.name.lower(), detail=status.description)
        return problem.response(error.headers)
