"""Who may ask: anyone on this machine, or else whoever has the token."""

import hmac
import ipaddress
import re
import sys
from collections.abc import Mapping

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from actstore.errors import ActstoreError

TOKEN = "ACTSTORE_TOKEN"
SHORTEST_TOKEN = 16
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' blob: data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
HEADERS = [
    (b"content-security-policy", POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


def is_loopback(host: str) -> bool:
    """No name is looked up: whoever owns a name can point it at this machine."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_address(host: str, token: str | None) -> None:
    random = 'python -c "import secrets; print(secrets.token_urlsafe())"'
    make_one = f"$env:{TOKEN} = {random}  # in PowerShell" if sys.platform == "win32" else f"export {TOKEN}=$({random})"
    if token is None and not is_loopback(host):
        raise ActstoreError(f"Other machines can reach {host!r}, so it needs a token. Make one with:\n{make_one}")
    if token is not None and not re.fullmatch(rf"[\w.~+/=-]{{{SHORTEST_TOKEN},}}", token, re.A):
        raise ActstoreError(f"{TOKEN} must be {SHORTEST_TOKEN} or more letters and digits. Make one with:\n{make_one}")


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return JSONResponse({"error": message}, status, headers)


class AccessCheck:
    """Middleware that checks who is asking. Only /api/ gives data: the rest is the pages' own files."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *HEADERS]
            await send(message)

        headers, for_data = Headers(scope=scope), scope["path"].startswith("/api/")
        refused = _unless_token(headers, for_data, self.token) if self.token else _unless_local(headers, for_data)
        await (refused or self.app)(scope, receive, send_with_policy)


def _unless_token(headers: Headers, for_data: bool, token: str) -> Response | None:
    """No other site can make a browser send this header, and there is no cookie to ride on."""
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if not for_data or (scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), token.encode())):
        return None
    message = "This service needs its token. Send the header `Authorization: Bearer TOKEN`."
    return refusal(401, message, {"WWW-Authenticate": "Bearer"})


def _unless_local(headers: Headers, for_data: bool) -> Response | None:
    """A page on another site can reach loopback through its visitor's browser, directly or by rebinding its name."""
    host = headers.get("host", "")
    if not is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
        return refusal(403, f"Ask for this service as localhost. To serve it under another name, set {TOKEN}.")
    own = f"http://{host}"
    foreign = headers.get("origin", own) != own or headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    return refusal(403, "Pages on other sites may not use this service.") if for_data and foreign else None
