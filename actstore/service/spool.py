"""An answer on its way from a worker to a client.

It is made whole before it is sent. So a failure is always an error and never a short answer, and a slow client holds
no worker. All but a small one waits in a temporary file.
"""

from __future__ import annotations

from collections.abc import AsyncIterator
from tempfile import SpooledTemporaryFile

from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from actstore.console import size
from actstore.service.errors import BusyError, OverLimitError
from actstore.service.messages import PIECE_BYTES

# All the waiting answers together may take as much disk as this many of the largest.
MOST_WAITING = 4


class SpooledAnswer(Response):
    """Write to it, then return it as the response or close it. `waiting` holds all those not yet closed."""

    def __init__(self, media_type: str, most: int, waiting: set[SpooledAnswer]) -> None:
        super().__init__(media_type=media_type)
        self._file = SpooledTemporaryFile(PIECE_BYTES)  # noqa: SIM115 - it outlives the request's handler
        self._most, self._waiting, self.length = most, waiting, 0
        waiting.add(self)

    def write(self, content: bytes) -> None:
        self.length += len(content)
        if self.length > self._most:
            raise OverLimitError.of("bytes", f"The answer is larger than {size(self._most)}", "Ask for it in parts")
        if self.length > PIECE_BYTES and sum(spool.length for spool in self._waiting) > MOST_WAITING * self._most:
            raise BusyError("Too many large answers are waiting for their clients. Try again in a moment.")
        self._file.write(content)

    def close(self) -> None:
        self._waiting.discard(self)
        self._file.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._file.seek(0)
            small = self.length <= PIECE_BYTES
            response = Response(self._file.read()) if small else StreamingResponse(self._pieces())
            self.headers["content-length"] = str(self.length)
            response.raw_headers = self.raw_headers
            await response(scope, receive, send)
        finally:
            self.close()

    async def _pieces(self) -> AsyncIterator[bytes]:
        while piece := self._file.read(PIECE_BYTES):
            yield piece
