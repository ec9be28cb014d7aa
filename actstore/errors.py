"""Errors whose message is meant for the user: it names the cause and, where there is one, the fix."""

from collections.abc import Iterable


class ActstoreError(Exception):
    """Something that the user can put right. The command line prints it without a traceback."""


class DamagedDataError(ActstoreError):
    """Stored data is missing or is not what was written."""


class UnknownNameError(ActstoreError):
    """A model, set, layer, column, effect or metric that does not exist."""


def unknown(kind: str, name: str, known: Iterable[str], hint: str = "") -> UnknownNameError:
    """The error for a name that is not among `known`, with the choices or the nearest of them."""
    import difflib

    choices = list(known)
    if len(choices) <= 8:
        advice = f"Choose from: {', '.join(choices)}." if choices else ""
    else:
        nearest = difflib.get_close_matches(name, choices, n=3, cutoff=0.5)
        advice = f"Did you mean {' or '.join(nearest)}?" if nearest else f"There are {listing(choices)}."
    return UnknownNameError(" ".join(filter(None, [f"No {kind} named {name!r}.", advice, hint])))


def listing(names: Iterable[object], most: int = 5) -> str:
    """A few names for a message: 'a, b, c and 7 more'."""
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest
