"""The application, and serving it."""

import mimetypes
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from actstore.errors import ActstoreError
from actstore.lab import Lab
from actstore.service import api, explorer
from actstore.service.access import AccessCheck, check_address, refusal
from actstore.service.backend import Backend
from actstore.service.connections import ConnectionLimits, listen
from actstore.service.errors import STATUS, kind_of
from actstore.service.limits import CONNECTIONS, REQUEST_BYTES, Limits
from actstore.service.slices import reuse_memory

STATIC = Path(__file__).with_name("static")
STATIC_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


async def _mistake(_: Request, error: ActstoreError) -> Response:
    return refusal(STATUS[kind_of(error)], str(error))


async def _bad_parameters(_: Request, error: RequestValidationError) -> Response:
    faults = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors()[:5])
    return refusal(400, f"{faults}. /docs/ lists the parameters.")


async def _bad_request(_: Request, error: HTTPException) -> Response:
    return refusal(error.status_code, error.detail, error.headers)


async def _client_gone(_: Request, __: ClientDisconnect) -> Response:
    return Response(status_code=400)


def create_app(lab: Lab, limits: Limits, token: str | None) -> ASGIApp:
    backend = Backend(lab, limits)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await backend.close()

    app = FastAPI(
        title="actstore",
        version=version("actstore"),
        description="Read-only. A refusal is a JSON object whose `error` names the cause and the fix.",
        lifespan=lifespan,
        # FastAPI's own pages load scripts from other hosts.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={
            ActstoreError: _mistake,
            RequestValidationError: _bad_parameters,
            HTTPException: _bad_request,
            ClientDisconnect: _client_gone,
        },
    )
    app.state.backend = backend
    app.include_router(api.router)
    app.include_router(explorer.router)
    # Python takes these from Windows' registry, where scripts may be listed as text, which a browser will not run.
    for suffix, media_type in STATIC_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/", StaticFiles(directory=STATIC, html=True))
    return AccessCheck(ConnectionLimits(app), token)


def serve(lab: Lab, host: str, port: int, token: str | None, limits: Limits, announce: Callable[[str], None]) -> None:
    """Answer requests until interrupted. `announce` is given the address once it can be reached."""
    check_address(host, token)
    lab.store.require()
    app, listener = create_app(lab, limits, token), listen(host, port)
    config = uvicorn.Config(
        listener.watching(app),
        http="h11",  # httptools would read headers of any length
        h11_max_incomplete_event_size=REQUEST_BYTES,
        loop="asyncio",  # unlike uvloop, it lets the readers work while it sends
        ws="none",
        limit_concurrency=CONNECTIONS,
        timeout_graceful_shutdown=2,
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_level="warning",
    )
    with listener:
        reuse_memory()
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])
