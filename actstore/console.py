"""Notices and progress bars, on standard error. Setting ACTSTORE_QUIET silences both."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def _quiet() -> bool:
    return bool(os.environ.get("ACTSTORE_QUIET"))


def say(message: str) -> None:
    if not _quiet():
        print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Show a bar, and give the function that advances it."""
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        refresh_per_second=2,
        redirect_stdout=False,
        disable=_quiet(),
    ) as display:
        bar = display.add_task(description, total=total)
        yield lambda steps: display.advance(bar, steps)


def size(count: float) -> str:
    """Bytes for people: '1.2 GB'."""
    from rich.filesize import decimal

    return decimal(round(count))


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"
