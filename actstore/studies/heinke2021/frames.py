"""Frames of beams on a lattice: what is joined to what, before anything has a length."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

import numpy as np

PLANES = 5  # of the lattice, along each axis
MOST_BEAMS = 9  # more do not fit the picture
VARIANTS = 4  # tried of each loop
ARMS = 0.3  # the share of additions that are arms rather than braces

Node = tuple[int, ...]
Step = tuple[Node, int]  # the unit step that leaves a node in the positive direction of an axis


@dataclass(frozen=True)
class Frame:
    """Straight beams and their joints. A coordinate is the rank of a plane among those in use."""

    ends: np.ndarray  # (beams, 2, 3), the lower end first
    joints: np.ndarray  # (joints, 3), free ends included

    @property
    def axes(self) -> np.ndarray:
        return (self.ends[:, 1] - self.ends[:, 0]).argmax(axis=1)

    @property
    def on_beam(self) -> np.ndarray:
        """Whether a joint lies on a beam: (joints, beams)."""
        joints = self.joints[:, None]
        return np.logical_and.reduce((self.ends[:, 0] <= joints) & (joints <= self.ends[:, 1]), axis=2)

    def signature(self) -> bytes:
        """Equal for frames that differ only by an exchange of axes, which turns or mirrors the picture."""
        return min(
            b"".join(sorted(beam.tobytes() for beam in self.ends[..., order])) for order in permutations(range(3))
        )


def random_frames(rng: np.random.Generator) -> Iterator[Frame]:
    """Without end: a loop through three random nodes, with up to two braces or projecting arms."""
    while True:
        a, b, c = map(tuple, rng.integers(PLANES, size=(3, 3)).tolist())
        loop = _path(rng, a, b) ^ _path(rng, b, c) ^ _path(rng, c, a)
        if len({axis for _, axis in loop}) < 3 or not _assemble(loop):
            continue
        nodes = sorted({node for node, _ in loop})
        for _ in range(VARIANTS):
            steps = set(loop)
            for first, second in rng.integers(len(nodes), size=(rng.integers(1, 3), 2)):
                start, axis = nodes[first], int(rng.integers(3))
                tip = _moved(start, axis, int(rng.integers(PLANES)) - start[axis])
                steps |= _path(rng, start, tip if rng.random() < ARMS else nodes[second])
            if frame := _assemble(steps):
                yield frame


def _moved(node: Node, axis: int, by: int) -> Node:
    return (*node[:axis], node[axis] + by, *node[axis + 1 :])


def _path(rng: np.random.Generator, start: Node, end: Node) -> set[Step]:
    """The steps from `start` to `end`, one axis at a time in a random order."""
    steps = set()
    for axis in rng.permutation(3).tolist():
        distance = end[axis] - start[axis]
        steps |= {(_moved(start, axis, by), axis) for by in range(min(distance, 0), max(distance, 0))}
        start = _moved(start, axis, distance)
    return steps


def _assemble(steps: set[Step]) -> Frame | None:
    """Merge steps into beams. None if there are too many, or if three axes meet at one joint.

    Six edges leave the inner corner of such a joint, which no L, fork, arrow or T can show.
    """
    beams: list[tuple[Node, Node]] = []
    meeting: dict[Node, int] = {}
    for start, axis in sorted(steps):
        if (_moved(start, axis, -1), axis) in steps:
            continue
        run = [start]
        while (run[-1], axis) in steps:
            run.append(_moved(run[-1], axis, 1))
        beams.append((start, run[-1]))
        for node in run:
            meeting[node] = meeting.get(node, 0) + 1
    if len(beams) > MOST_BEAMS or max(meeting.values()) > 2:
        return None
    shared = {node for node, count in meeting.items() if count == 2}
    ends, joints = np.array(beams), np.array(sorted(shared.union(*beams)))
    for axis in range(3):
        planes = np.unique(joints[:, axis])
        ends[..., axis] = planes.searchsorted(ends[..., axis])
        joints[:, axis] = planes.searchsorted(joints[:, axis])
    return Frame(ends, joints)
