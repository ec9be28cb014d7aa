"""A union of axis-aligned beams in parallel projection, and its lines with the hidden ones removed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

TOUCHING = 1e-6  # pixels: anything shorter is rounding error


def picture_axes(view: np.ndarray) -> np.ndarray:
    """Where a unit step along each axis goes in the picture, as x + iy, with the third axis upright.

    `view`, (..., 3), is the unit vector towards the viewer.
    """
    right = np.cross([0, 0, 1], view)
    right /= np.linalg.norm(right, axis=-1, keepdims=True)
    return right + 1j * np.cross(right, view)


@dataclass(frozen=True)
class Solid:
    boxes: np.ndarray  # (beams, 2, 3): lowest and highest corners, in pixels
    view: np.ndarray  # (3,): the unit vector towards the viewer, positive on every axis

    @classmethod
    def around(cls, ends: np.ndarray, view: np.ndarray, width: float) -> Solid:
        """Beams around the centre lines `ends`, (beams, 2, 3), all exactly `width` wide in the picture.

        With thicknesses t, a beam along x is (t_y v_z + t_z v_y) / sqrt(1 - v_x^2) wide. Solving for equal
        widths leaves the beams nearly square and makes every crossing a rhombus, so that a swap hides
        exactly as much line as it reveals.
        """
        x, y, z = view
        thickness = np.linalg.solve([[0, z, y], [z, 0, x], [y, x, 0]], width * np.sqrt(1 - view**2))
        return cls(ends + np.outer([-0.5, 0.5], thickness), view)

    def lines(self, swapped: tuple[int, int] | None = None) -> np.ndarray:
        """The visible lines, (lines, 2) ends. Of two `swapped` beams, the further hides the nearer."""
        lines = []
        for axis, start, stop in self._edges():
            across = np.arange(3) != axis
            # The ray from the edge towards the viewer is level with a box between these two distances.
            reach = (self.boxes - start)[..., across] / self.view[across]
            enter, leave = reach[:, 0].max(axis=1), reach[:, 1].min(axis=1)
            hides = leave > np.maximum(enter, 0) + TOUCHING
            for own, other in (swapped, swapped[::-1]) if swapped else ():
                if self._runs_along(own, axis, start, stop):
                    hides[other] = enter[other] < leave[other] < 0
            shadows = self.boxes[..., axis] - np.c_[leave, enter] * self.view[axis]
            for part in _uncovered(start[axis], stop, shadows[hides]):
                lines.append(np.where(across, start, np.array(part)[:, None]))
        return np.array(lines) @ picture_axes(self.view)

    def covers(self, beam: int, points: np.ndarray, margin: float) -> np.ndarray:
        """Whether picture points lie within `margin` of the endless strip along a beam."""
        axes, (low, high) = picture_axes(self.view), self.boxes[beam]
        along = axes[(high - low).argmax()]
        turn = abs(along) / along
        half_width = abs((axes * turn).imag) @ (high - low) / 2
        return abs(((points - (low + high) / 2 @ axes) * turn).imag) <= half_width + margin

    def _runs_along(self, beam: int, axis: int, start: np.ndarray, stop: float) -> bool:
        low, high = self.boxes[beam]
        on_box = ((low <= start) & (start <= high)).all() and stop <= high[axis]
        return on_box and (high - low).argmax() == axis

    def _edges(self) -> Iterator[tuple[int, np.ndarray, float]]:
        """Each edge's axis, lower end, and upper coordinate on that axis.

        The boxes' faces cut space into cells. One or three solid cells surround an edge.
        """
        cuts = [np.unique(self.boxes[..., axis]) for axis in range(3)]
        solid = np.zeros([len(planes) + 1 for planes in cuts], bool)
        for box in self.boxes:
            solid[*(slice(*cuts[axis].searchsorted(box[:, axis]) + 1) for axis in range(3))] = True
        # Three exclusive-ors give the parity of the eight cells at a point, which is odd where edges end.
        corners = np.argwhere(np.diff(np.diff(np.diff(solid, axis=0), axis=1), axis=2))
        points = np.stack([cuts[axis][corners[:, axis]] for axis in range(3)], axis=1)
        for axis in range(3):
            in_line = points[np.lexsort(np.roll(corners, -axis, axis=1).T)]
            for start, end in in_line.reshape(-1, 2, 3):
                yield axis, start, end[axis]


def _uncovered(start: float, stop: float, covers: np.ndarray) -> Iterator[tuple[float, float]]:
    """What is left of an interval once the (n, 2) intervals `covers` are taken out."""
    for low, high in [*sorted(covers.tolist()), (stop, stop)]:
        if min(low, stop) > start + TOUCHING:
            yield start, min(low, stop)
        start = max(start, high)
