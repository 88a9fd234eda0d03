"""Answers that can be large, which count toward a worker's memory until the client has taken them."""

import asyncio
from contextlib import suppress
from typing import Any

from fastapi import Response
from starlette.types import Receive, Scope, Send

from agelens.api.service import Service

_PIECE = 2**20


class HeldResponse(Response):
    def __init__(self, service: Service, content: bytes, **options: Any) -> None:
        super().__init__(content, **options)
        self._bodies, self._patience = service.bodies, service.settings.upload_timeout

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = len(self.body)
        if size <= _PIECE:
            return await super().__call__(scope, receive, send)
        with self._bodies.held() as claim, suppress(TimeoutError):
            claim(min(size, self._bodies.max_bytes))
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            for start in range(0, size, _PIECE):  # the server takes a piece only once the last one has drained
                piece, more = self.body[start : start + _PIECE], start + _PIECE < size
                async with asyncio.timeout(self._patience):
                    await send({"type": "http.response.body", "body": piece, "more_body": more})
