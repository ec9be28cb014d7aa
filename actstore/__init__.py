"""Extract a network's activations once, compute any distance or index later, and ask in SQL."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from actstore.errors import ActstoreError, DamagedDataError

if TYPE_CHECKING:
    from actstore.analysis.effect import OnDistances, OnUnits, Published
    from actstore.analysis.estimates import Estimate, mean_over_items
    from actstore.analysis.properties import Criterion, Property
    from actstore.analysis.registry import effect
    from actstore.analysis.statistics import Contrast, from_distances
    from actstore.analysis.study import Experiment, PublishedTable, PublishedTraining, Study
    from actstore.analysis.table import Table
    from actstore.lab import Lab, open
    from actstore.query.metrics import metric
    from actstore.stimuli.builtin import BuiltinSet
    from actstore.stimuli.design import Design

__all__ = [
    "ActstoreError",
    "BuiltinSet",
    "Contrast",
    "Criterion",
    "DamagedDataError",
    "Design",
    "Estimate",
    "Experiment",
    "Lab",
    "OnDistances",
    "OnUnits",
    "Property",
    "Published",
    "PublishedTable",
    "PublishedTraining",
    "Study",
    "Table",
    "effect",
    "from_distances",
    "mean_over_items",
    "metric",
    "open",
]

# Each name is imported from its module on first use, so that quick commands start quickly.
_MODULES = {
    "analysis.effect": ["OnDistances", "OnUnits", "Published"],
    "analysis.estimates": ["Estimate", "mean_over_items"],
    "analysis.properties": ["Criterion", "Property"],
    "analysis.registry": ["effect"],
    "analysis.statistics": ["Contrast", "from_distances"],
    "analysis.study": ["Experiment", "PublishedTable", "PublishedTraining", "Study"],
    "analysis.table": ["Table"],
    "lab": ["Lab", "open"],
    "query.metrics": ["metric"],
    "stimuli.builtin": ["BuiltinSet"],
    "stimuli.design": ["Design"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"actstore.{module}"), name)
    raise AttributeError(f"module 'actstore' has no attribute {name!r}")
