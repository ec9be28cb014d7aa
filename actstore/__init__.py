"""Extract a network's activations once, compute any distance or index later, and ask in SQL."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from actstore.errors import ActstoreError, DamagedDataError

if TYPE_CHECKING:
    from actstore.analysis.registry import effect
    from actstore.lab import Lab, open
    from actstore.query.metrics import metric

__all__ = ["ActstoreError", "DamagedDataError", "Lab", "effect", "metric", "open"]

_HOMES = {"Lab": "lab", "open": "lab", "effect": "analysis.registry", "metric": "query.metrics"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'actstore' has no attribute {name!r}")
    return getattr(import_module(f"actstore.{_HOMES[name]}"), name)
