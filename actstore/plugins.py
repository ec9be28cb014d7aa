"""Telling one definition of a user's function from another, so that their results are never mixed."""

from __future__ import annotations

import hashlib
import pickle
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from uuid import uuid4

from actstore.identity import file_digest, fingerprint


def definition_digest(function: Callable[..., Any]) -> str:
    """Of a function's code, and of the values, functions and modules that it names. Files that it opens are unseen."""
    return fingerprint(_described(function, set()))


def plugin_file(function: Callable[..., Any]) -> Path | None:
    """The file given to --plugin that defined it. A script or a notebook changes too often to be watched."""
    from_file = isinstance(function, FunctionType) and function.__module__ == "<run_path>"
    return Path(function.__code__.co_filename).absolute() if from_file else None


def _described(value: Any, seen: set[int]) -> Any:
    if value is None or isinstance(value, str | int | float | bytes):
        return repr(value)
    if isinstance(value, list | tuple | set | frozenset | dict | FunctionType):
        if id(value) in seen:
            return "itself"
        seen = seen | {id(value)}
    if isinstance(value, list | tuple | dict):
        return [_described(it, seen) for it in (value.items() if isinstance(value, dict) else value)]
    if isinstance(value, set | frozenset):
        return sorted(fingerprint(_described(it, seen)) for it in value)
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, _described(value.co_consts, seen)]
    if isinstance(value, ModuleType):
        file = getattr(value, "__file__", None)
        return [value.__name__, file_digest(Path(file)) if file and _is_own(file) and Path(file).is_file() else ""]
    if isinstance(value, FunctionType):
        if not _is_own(value.__code__.co_filename):
            return [value.__module__, value.__qualname__, _described(_cells(value), seen)]
        named = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
        return _described([value.__code__, value.__defaults__, value.__kwdefaults__, _cells(value), named], seen)
    import cloudpickle

    with suppress(Exception):  # an object may refuse in any way
        return hashlib.sha256(cloudpickle.dumps(value, pickle.DEFAULT_PROTOCOL)).hexdigest()
    return uuid4().hex  # what cannot be compared counts as changed


def _cells(function: FunctionType) -> list[Any]:
    cells = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            cells.append(cell.cell_contents)
    return cells


def _names(code: CodeType) -> list[str]:
    return [*code.co_names, *(name for it in code.co_consts if isinstance(it, CodeType) for name in _names(it))]


def _is_own(file: str) -> bool:
    """Whether it is the user's, and not Python's, ours or an installed library's."""
    libraries: list[Path | str] = [Path(__file__).parent, *map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))]
    return not any(Path(file).is_relative_to(folder) for folder in libraries)
