"""Choosing the units of a block that respond. Blocks are (images, units)."""

from collections.abc import Iterator, Sequence

import numpy as np

SLAB_VALUES = 2**17


def responsive(block: np.ndarray, floor: float, groups: Sequence[slice]) -> Iterator[np.ndarray]:
    """In float64 and a slab at a time, the units whose range exceeds `floor` within each group of rows."""
    kept = np.ones(block.shape[1], bool)
    for rows in groups:
        kept &= np.ptp(block[rows], axis=0) > floor
    units, width = np.flatnonzero(kept), max(256, SLAB_VALUES // len(block))
    for start in range(0, len(units), width):
        yield block.take(units[start : start + width], axis=1).astype(np.float64)


def normalise(responses: np.ndarray) -> np.ndarray:
    """Scale each unit to run from 0 to 1, in place."""
    responses -= responses.min(axis=0)
    responses *= 1 / responses.max(axis=0)
    return responses


def consecutive(groups: Sequence[Sequence[str]]) -> tuple[list[str], list[slice]]:
    """The files of all the groups, one group after another, and the rows that each then takes."""
    ends = np.cumsum([len(group) for group in groups]).tolist()
    slices = [slice(end - len(group), end) for group, end in zip(groups, ends, strict=True)]
    return [file for group in groups for file in group], slices
