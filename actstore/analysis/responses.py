"""Choosing the units of a block that respond."""

from collections.abc import Iterator, Sequence

import numpy as np

from actstore.query.scan import Block, slabs


def responsive(block: Block, floor: float, groups: Sequence[slice]) -> Iterator[np.ndarray]:
    """In float64 and a slab at a time, the units whose range exceeds `floor` within each group of rows."""
    values = block.values
    units = np.flatnonzero(np.all([np.ptp(values[rows], axis=0) > floor for rows in groups], axis=0))
    for slab in slabs(values if len(units) == values.shape[1] else values.take(units, axis=1), narrowest=256):
        yield slab.astype(np.float64)


def consecutive(groups: Sequence[Sequence[str]]) -> tuple[list[str], list[slice]]:
    """The files of all the groups, one group after another, and the rows that each then takes."""
    ends = np.cumsum([len(group) for group in groups]).tolist()
    slices = [slice(end - len(group), end) for group, end in zip(groups, ends, strict=True)]
    return [file for group in groups for file in group], slices
