"""The command that starts the query service."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from actstore.cli import options
from actstore.console import say
from actstore.service.limits import Limits

if TYPE_CHECKING:
    from actstore.lab import Lab


def byte_count(text: str) -> int:
    from dask.utils import parse_bytes

    if (count := parse_bytes(text)) <= 0:
        raise ValueError("write it like 2GB or 500MB")
    return count


def _limit(name: str, kind: Any, about: str) -> Any:
    default = getattr(Limits, name)
    shown = {"default": f"{default / 1e9:g}GB", "metavar": "SIZE"} if kind is byte_count else {"default": default}
    return click.option(f"--max-{name}", f"max_{name}", type=kind, help=about, show_default=True, **shown)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs $ACTSTORE_TOKEN.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one.")
@_limit("seconds", click.FloatRange(0, min_open=True), "The time for one query, matrix or figure.")
@_limit("memory", byte_count, "The memory for one of them.")
@_limit("rows", click.IntRange(1), "The rows of one answer.")
@_limit("bytes", byte_count, "One answer or slice, and the activations read for one matrix.")
@_limit("images", click.IntRange(1), "The side of one matrix.")
@options.plugins
@options.with_lab
def serve(lab: Lab, host: str, port: int, **most: Any) -> None:
    """Serve the store, read-only: an explorer page and an HTTP API. Jobs may go on writing to it.

    \b
      actstore serve --store lab.actstore
      curl localhost:8000/api/sql?format=csv --data "from verdicts"
    """
    from actstore.service import app
    from actstore.service.access import TOKEN

    def announce(address: str) -> None:
        say(f"Serving {lab.store.path} until Ctrl-C. The API is described under /docs/.")
        click.echo(address)

    limits = Limits(**{name.removeprefix("max_"): value for name, value in most.items()})
    with suppress(KeyboardInterrupt):
        app.serve(lab, host, port, os.environ.get(TOKEN) or None, limits, announce)


COMMANDS = [serve]
