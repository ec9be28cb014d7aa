"""The API's routes. Names go in the query string, since they may hold slashes."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.types import Send

from actstore.console import say
from actstore.errors import DamagedDataError
from actstore.query.metrics import METRICS
from actstore.service import views
from actstore.service.backend import MEDIA_TYPES, backend_of, computed
from actstore.service.distances import MatrixRequest, matrix
from actstore.service.limits import REQUEST_BYTES, STALLED_SECONDS
from actstore.service.parameters import Format, Matrix, Measured, OfModel, OfSet, Picture, Slice, Sql
from actstore.service.slices import LayerSlice, chosen_files
from actstore.service.sql import sql_answer

router = APIRouter(prefix="/api", tags=["API"])
SQL_BODY = {"requestBody": {"required": True, "content": {"text/plain": {"schema": {"type": "string"}}}}}


@router.get("/sql")
async def sql(request: Request, given: Annotated[Sql, Query()]) -> Response:
    """Query the results as they are now. JSON is a list with an object for each row; Arrow is an IPC stream."""
    backend = backend_of(request)
    return await backend.answer(request, backend.sql_workers, given.format, sql_answer, given.q, given.format)


@router.post("/sql", openapi_extra=SQL_BODY)
async def posted_sql(request: Request, given: Annotated[Format, Query()]) -> Response:
    """The same, with the statement as the request's body, in UTF-8."""
    try:
        async with asyncio.timeout(STALLED_SECONDS):
            statement = (await _body(request)).decode()
    except TimeoutError:
        message = f"The statement did not arrive within {STALLED_SECONDS} s. Send it again."
        raise HTTPException(408, message, {"Connection": "close"}) from None
    except UnicodeDecodeError:
        raise HTTPException(400, "Send the statement in UTF-8.") from None
    return await sql(request, Sql(q=statement, format=given.format))


async def _body(request: Request) -> bytes:
    body = b""
    async for piece in request.stream():
        body += piece
        if len(body) > REQUEST_BYTES:
            raise HTTPException(413, f"A statement may have {REQUEST_BYTES:,} bytes at most.")
    return body


@router.get("/catalogue")
def catalogue(request: Request) -> dict[str, Any]:
    """The store's models, sets and extractions, the metrics, and this service's limits."""
    backend = backend_of(request)
    store = backend.lab.store
    return {
        "store": store.path.name,
        "models": store.model_names(),
        "sets": store.set_names(),
        "extractions": [holding._asdict() for holding in backend.lab.info()],
        "metrics": list(METRICS),
        "limits": asdict(backend.limits),
    }


@router.get("/layers")
def layers(request: Request, given: Annotated[OfModel, Query()]) -> list[dict[str, Any]]:
    """A model's layers from first to last, each with the sets for which it has been extracted."""
    store = backend_of(request).lab.store
    model = store.model(given.model)
    extracted = {name: store.extraction(model.name, name).layers for name in store.set_names()}
    return [
        {
            "layer": layer.name,
            "label": layer.label or None,
            "depth": layer.depth,
            "kind": layer.kind,
            "shape": layer.shape,
            "sets": [name for name, names in extracted.items() if layer.name in names],
        }
        for layer in model.layers
    ]


@router.get("/stimuli")
def stimuli(request: Request, given: Annotated[OfSet, Query()]) -> dict[str, Any]:
    """A set's distinct `files`, in the order of the rows of its slices and matrices, and its `table` of factors."""
    found = backend_of(request).lab.store.set(given.stimuli)
    return {"files": list(found.images), "table": found.rows}


@router.get("/picture")
async def picture(request: Request, given: Annotated[Picture, Query()]) -> Response:
    """One image as the model saw it, as PNG."""
    return await computed(request, "png", views.picture, given.model, given.stimuli, given.file)


class SliceResponse(StreamingResponse):
    async def stream_response(self, send: Send) -> None:
        try:
            await super().stream_response(send)
        except DamagedDataError as error:  # too late for a status: the connection breaks, short of the stated length
            say(str(error))


@router.get("/activations")
async def activations(request: Request, given: Annotated[Slice, Query()]) -> Response:
    """Part or all of a layer as a .npy file, with one row an image."""
    backend = backend_of(request)

    def begin() -> tuple[LayerSlice, memoryview]:
        found = backend.extraction(given.model, given.stimuli)
        files = chosen_files(found, given.rows, given.file)
        part = LayerSlice(found, given.layer, files, given.channels, backend.limits)
        return part, part.read(*part.pieces[0])

    # The first piece is read before the status is sent, so that a fault in it gets its message.
    part, first = await backend.read(begin)

    async def content(values: memoryview) -> AsyncIterator[bytes | memoryview]:
        yield part.header
        yield values
        for piece in part.pieces[1:]:
            values = await backend.read(part.read, *piece)
            yield values

    return SliceResponse(content(first), headers={"content-length": str(part.length)}, media_type=MEDIA_TYPES["npy"])


@router.get("/distances")
async def distances(request: Request, given: Annotated[Matrix, Query()]) -> Response:
    """A layer's dissimilarity matrix: the stored one, or else computed now. JSON has `files` and `distances`."""
    return await computed(request, given.format, matrix, await checked_matrix(request, given), given.format)


async def checked_matrix(request: Request, given: Measured) -> MatrixRequest:
    """The matrix that was asked for, or a refusal if it passes a limit."""
    backend = backend_of(request)

    def check() -> MatrixRequest:
        found = backend.extraction(given.model, given.stimuli)
        return MatrixRequest.within(
            backend.limits, found, given.layer, chosen_files(found, given.rows, given.file), given.metric
        )

    return await to_thread.run_sync(check)
