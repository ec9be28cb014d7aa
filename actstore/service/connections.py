"""The listening socket, and the bounds on what a client may hold."""

import asyncio
import socket
import sys
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from actstore.errors import ActstoreError
from actstore.service.access import refusal
from actstore.service.limits import REQUEST_BYTES, STALLED_SECONDS

# An answer goes out in pieces of this size, so that a slow client can be told from one that has stopped.
SEND_BYTES = 1 << 18


class Listener(socket.socket):
    """A listening socket that ends a connection on which no request comes, for which uvicorn would wait for ever.

    Windows' event loop accepts connections without calling `accept`, so there it ends none.
    """

    def __init__(self, bound: socket.socket) -> None:
        super().__init__(fileno=bound.detach())
        self._connections: WeakValueDictionary[object, socket.socket] = WeakValueDictionary()
        self._deadlines: dict[object, asyncio.TimerHandle] = {}

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        self._connections[address[:2]] = connection
        self._await_request(address[:2])
        return connection, address

    def watching(self, app: ASGIApp) -> ASGIApp:
        """The app, which now tells this socket when a request has come and when it has been answered."""

        async def watched(scope: Scope, receive: Receive, send: Send) -> None:
            client = tuple(scope.get("client") or ())
            self._cancel_deadline(client)
            try:
                await app(scope, receive, send)
            finally:
                self._await_request(client)

        return watched

    def _await_request(self, client: object) -> None:
        self._cancel_deadline(client)
        self._deadlines[client] = asyncio.get_running_loop().call_later(STALLED_SECONDS, self._end, client)

    def _cancel_deadline(self, client: object) -> None:
        if deadline := self._deadlines.pop(client, None):
            deadline.cancel()

    def _end(self, client: object) -> None:
        del self._deadlines[client]
        with suppress(KeyError, OSError):  # it has closed already
            self._connections[client].shutdown(socket.SHUT_RD)  # uvicorn takes this for the client's goodbye


def listen(host: str, port: int) -> Listener:
    """Connections inherit the options that are set here."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ActstoreError(f"Cannot listen: {error.strerror}. Choose another --port or --host.") from None
    # Without this, each small answer waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # The system then closes the connection of a machine that has left the network.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if sys.platform == "linux":  # and that of a client that takes no more bytes, for which uvicorn would wait
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALLED_SECONDS * 1000)
    return Listener(listener)


class _StalledError(Exception):
    """The client has stopped reading its answer."""


class ConnectionLimits:
    """Middleware that refuses oversized headers, and gives up an answer that its client has stopped reading."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            for piece in _pieces(message):
                try:
                    async with asyncio.timeout(STALLED_SECONDS):
                        await send(piece)
                except TimeoutError:
                    raise _StalledError from None

        app = self.app
        # uvicorn bounds only headers that are still arriving.
        if scope["type"] == "http" and _head_bytes(scope) > REQUEST_BYTES:
            app = refusal(400, f"A request's address and headers may have {REQUEST_BYTES:,} bytes at most.")
        with suppress(_StalledError):
            await app(scope, receive, send_in_time)


def _head_bytes(scope: Scope) -> int:
    headers = sum(len(name) + len(value) for name, value in scope["headers"])
    return len(scope["raw_path"]) + len(scope["query_string"]) + headers


def _pieces(message: Message) -> list[Message]:
    body = memoryview(message.get("body", b""))
    if len(body) <= SEND_BYTES:
        return [message]
    *first, last = (body[start : start + SEND_BYTES] for start in range(0, len(body), SEND_BYTES))
    return [*({**message, "body": piece, "more_body": True} for piece in first), {**message, "body": last}]
