"""Errors as RFC 9457 problem details."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from agelens.errors import AgelensError, OptionError, invalid_options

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
    def of(cls, error: AgelensError) -> "Problem":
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


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": _MEANINGS[status], "content": content} for status in statuses or _MEANINGS}


def answer_errors_as_problems(app: FastAPI) -> None:
    @app.exception_handler(AgelensError)
    async def ours(request: Request, error: AgelensError) -> Response:
        request.state.log["code"] = error.code
        # The frames hold the upload and its pixels in a cycle, which would wait for the garbage collector.
        error.__traceback__ = error.__cause__ = error.__context__ = None
        return Problem.of(error).response()

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        return await ours(request, OptionError(invalid_options(error.errors())))

    @app.exception_handler(HTTPException)
    async def routing(request: Request, error: HTTPException) -> Response:
        status = HTTPStatus(error.status_code)
        problem = Problem(title=status.phrase, status=status, code=status.name.lower(), detail=status.description)
        return problem.response(error.headers)
