"""What uvicorn's connections lack: limits on a request's headers, and ignoring an offer to upgrade."""

import asyncio
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MAX_HEAD_BYTES = 64 * 1024


class GuardedConnection(HttpToolsProtocol):
    """A connection may rest for the keep-alive time, but a request's headers must arrive within `idle_timeout`."""

    _timer: asyncio.TimerHandle | None = None
    _head_bytes = 0
    _in_head = True
    _in_request = False

    def __init__(self, *arguments: Any, idle_timeout: float, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._idle_timeout = idle_timeout

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._close_after(self._idle_timeout)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._unset_keepalive_if_required()
        self._head_bytes += len(data) * self._in_head
        while data:
            try:
                self.parser.feed_data(data)
                break
            except HttpParserUpgrade as upgrade:
                if self.scope["method"] == "CONNECT":
                    return self.send_400_response("This is not a proxy.")
                data = self._without_upgrade() + data[upgrade.args[0] :]
            except HttpParserError:
                return self.send_400_response("Invalid HTTP request received.")
        if self._head_bytes > _MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's headers are too large.")

    def _should_upgrade(self) -> bool:
        """Makes uvicorn leave such a request alone, until it is parsed again."""
        return True

    def _without_upgrade(self) -> bytes:
        """The request's head, for a new parser: this one skips the body of a request that offers HTTP/2."""
        lines = [b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())]
        lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's own
        return b"\r\n".join([*lines, b"", b""])

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._in_request = True
        self._restart_timer()

    def on_headers_complete(self) -> None:
        self._stop_timer()
        self._in_head, self._head_bytes = False, 0
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._in_head, self._in_request = True, False
        super().on_message_complete()
        self._restart_timer()

    def on_response_complete(self) -> None:
        self._restart_timer()
        super().on_response_complete()  # type: ignore[no-untyped-call, unused-ignore]

    def _restart_timer(self) -> None:
        """Only while no route has the connection; a route limits its own reading."""
        if self.cycle is None or self.cycle.response_complete:
            self._close_after(self._idle_timeout if self._in_request else self.timeout_keep_alive)

    def _close_after(self, seconds: float) -> None:
        self._stop_timer()
        self._timer = self.loop.call_later(seconds, self._expire)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _expire(self) -> None:
        # `close` lets an answer that is still on its way drain, for a while.
        self.transport.close()
        self._timer = self.loop.call_later(10 * self._idle_timeout, self.transport.abort)
