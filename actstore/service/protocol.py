"""Bounds on a connection. httptools, unlike h11, sends a slice without copying it, but it has none of its own."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from actstore.service.limits import REQUEST_BYTES, STALLED_SECONDS


class BoundedProtocol(HttpToolsProtocol):
    _head_bytes = 0
    _awaiting_request = True
    # Whole requests received, and times that the client has caught up with an answer.
    _steps = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._drop_if_stalled(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def _drop_if_stalled(self, before: tuple[int, int] | None) -> None:
        unsent = self.transport.get_write_buffer_size()
        now = (self._steps, unsent) if self._awaiting_request or unsent else None
        if now and now == before:
            self.transport.abort()  # closing would wait for the client to read the rest
        else:
            self._watch = self.loop.call_later(STALLED_SECONDS, self._drop_if_stalled, now)

    def data_received(self, data: bytes | memoryview) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > REQUEST_BYTES and not self.transport.is_closing():
            self.send_400_response(f"A request's address and headers may have {REQUEST_BYTES:,} bytes at most.")

    def on_message_begin(self) -> None:
        self._awaiting_request = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._awaiting_request = False
        self._steps += 1
        super().on_message_complete()

    def resume_writing(self) -> None:
        self._steps += 1
        super().resume_writing()
