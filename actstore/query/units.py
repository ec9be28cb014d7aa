"""Statistics over the single units of many layers, gathered a block of units at a time."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, TypeVar

from actstore.engine import Engine, task
from actstore.query.scan import Block, Family, Steps, families
from actstore.store.activations import Activations

Total = TypeVar("Total")

# An exact test for a range above zero would admit rounding noise.
RESPONSIVE_SHARE = 1e-4
# A layer's peak can be found a few images at a time, so no chunk need be read twice for it.
PEAK_IMAGES = 96


@dataclass
class Units:
    activations: Activations
    layers: Sequence[str]
    engine: Engine

    @cached_property
    def floors(self) -> dict[str, float]:
        """For each layer, the range that a unit must exceed to count as responsive."""
        files, layers = self.activations.files, dict.fromkeys(self.layers)
        groups = (files[start : start + PEAK_IMAGES] for start in range(0, len(files), PEAK_IMAGES))
        peaks = _combine(max, *(self.total(_peak, group, layers, max) for group in groups))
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
            pieces = math.ceil(len(rows) * family.chunk_bytes / self.engine.task_bytes)
            read = family.blocks if pieces == 1 else partial(family.slices, pieces=pieces)
            # Layers with the same values are summarised once, under the first one's name.
            own = {names[0]: settings[names[0]] for names in family.members.values()}
            spans = family.parts(len(rows))
            parts = [task(_summarise, family, partial(read, rows, span), summarise, own, combine) for span in spans]
            tasks.append(task(_combine, combine, after=parts))
        totals: dict[str, Total] = {}
        for family, found in zip(groups, self.engine.compute(tasks), strict=True):
            totals |= {layer: found[names[0]] for names in family.members.values() for layer in names}
        return totals


def _peak(block: Block, _: None) -> float:
    return float(max(max(part.max(initial=0), -part.min(initial=0)) for part in block))


def _summarise(
    family: Family,
    read: Callable[[], Iterator[tuple[Steps, Block]]],
    summarise: Callable[[Block, Any], Total],
    settings: Mapping[str, Any],
    combine: Callable[[Total, Total], Total],
) -> dict[str, Total]:
    totals: dict[str, Total] = {}
    for steps, block in read():
        layer = family.members[steps][0]
        more = summarise(block, settings[layer])
        totals[layer] = combine(totals[layer], more) if layer in totals else more
    return totals


def _combine(combine: Callable[[Total, Total], Total], *parts: dict[str, Total]) -> dict[str, Total]:
    return {layer: reduce(combine, [part[layer] for part in parts]) for layer in parts[0]}
