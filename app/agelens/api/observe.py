"""Gives each request an id, a log line and its metrics, and turns a crash into a plain 500."""

import logging
import os
import re
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agelens.api.logs import LOG_FIELDS
from agelens.api.metrics import Metrics
from agelens.api.problems import Problem

_log = logging.getLogger("agelens")
_USABLE_ID = re.compile(rb"[\w.:-]{1,128}")
_POLLED = ("/healthz", "/readyz", "/metrics")
_CRASH = Problem(
    title="Internal Server Error", status=500, code="internal", detail="The log has the cause, under X-Request-ID."
)


class Observe:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start = time.perf_counter()
        given = next((value for name, value in scope["headers"] if name == b"x-request-id"), b"")
        request_id = given.decode() if _USABLE_ID.fullmatch(given) else os.urandom(8).hex()
        fields = scope[LOG_FIELDS] = {"request_id": request_id, "method": scope["method"]}

        async def stamped(message: Message) -> None:
            if message["type"] == "http.response.start":
                fields["status"] = message["status"]
                stamps = (b"x-request-id", request_id.encode()), (b"x-content-type-options", b"nosniff")
                message["headers"] = [*message["headers"], *stamps]
            await send(message)

        try:
            await self.app(scope, receive, stamped)
        except Exception:
            _log.exception("crash", extra={"fields": fields})
            if "status" not in fields:
                await _CRASH.response()(scope, receive, stamped)
        seconds = time.perf_counter() - start
        route = getattr(scope.get("route"), "path", "other")
        self.metrics.answered(route, fields.get("status", 0), seconds)
        level = logging.DEBUG if route in _POLLED else logging.INFO
        _log.log(level, "request", extra={"fields": fields | {"route": route, "ms": round(seconds * 1000, 1)}})
