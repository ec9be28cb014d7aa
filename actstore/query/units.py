"""Statistics over the single units of many layers, gathered a block of units at a time."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, TypeVar

from actstore.console import size
from actstore.engine import Engine, task
from actstore.errors import ActstoreError
from actstore.query.scan import Block, Family, families
from actstore.store.activations import Activations
from actstore.store.arrays import Row

Total = TypeVar("Total")

# An exact test for a range above zero would admit rounding noise.
RESPONSIVE_SHARE = 1e-4


@dataclass
class Units:
    activations: Activations
    layers: Sequence[str]
    engine: Engine

    @cached_property
    def floors(self) -> dict[str, float]:
        """For each layer, the range that a unit must exceed to count as responsive."""
        peaks = self.total(_peak, self.activations.files, dict.fromkeys(self.layers), max)
        return {layer: RESPONSIVE_SHARE * peak for layer, peak in peaks.items()}

    def total(
        self,
        summarise: Callable[[Block, Any], Total],
        files: Sequence[str],
        settings: Mapping[str, Any],
        combine: Callable[[Total, Total], Total] = operator.add,
    ) -> dict[str, Total]:
        """For each layer in `settings`, `summarise(block, its setting)` combined over the blocks of `files`."""
        rows = self.activations.rows(files)
        groups = families(self.activations, list(settings))
        tasks = []
        for family in groups:
            if (needed := 2 * len(rows) * family.chunk_bytes) > self.engine.task_bytes:
                raise ActstoreError(
                    f"{len(rows):,} images at {family.array.name} need {size(needed)} a core. Raise --memory."
                )
            # Layers with the same values are summarised once, under the first one's name.
            own = {names[0]: settings[names[0]] for names in family.members.values()}
            parts = [task(_summarise, family, rows, span, summarise, own, combine) for span in family.parts(len(rows))]
            tasks.append(task(_combine, combine, after=parts))
        totals: dict[str, Total] = {}
        for family, found in zip(groups, self.engine.compute(tasks), strict=True):
            totals |= {layer: found[names[0]] for names in family.members.values() for layer in names}
        return totals


def _peak(block: Block, _: None) -> float:
    return float(max(max(part.max(initial=0), -part.min(initial=0)) for part in block))


def _summarise(
    family: Family,
    rows: Sequence[Row],
    span: range,
    summarise: Callable[[Block, Any], Total],
    settings: Mapping[str, Any],
    combine: Callable[[Total, Total], Total],
) -> dict[str, Total]:
    totals: dict[str, Total] = {}
    for steps, block in family.blocks(rows, span):
        layer = family.members[steps][0]
        more = summarise(block, settings[layer])
        totals[layer] = combine(totals[layer], more) if layer in totals else more
    return totals


def _combine(combine: Callable[[Total, Total], Total], *parts: dict[str, Total]) -> dict[str, Total]:
    return {layer: reduce(combine, [part[layer] for part in parts]) for layer in parts[0]}
