"""Proportions and a viewpoint under which a frame is uncluttered and has a crossing worth swapping."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from actstore.studies.heinke2021.frames import PLANES, Frame
from actstore.studies.heinke2021.ink import RADIUS, distance_to_segment
from actstore.studies.heinke2021.solid import Solid, picture_axes

NARROWEST, WIDEST = 17, 26  # a beam's width in the picture, in pixels
CLEARANCE = 2.0  # beam widths from a joint to any beam that does not pass through it
SHORTEST_LINK = 3.0  # beam widths, which keeps open the triangle that one link and a crossing enclose
OVERHANG = 0.75  # beam widths from the centre of a joint to its furthest corner, at most
TRIALS, ROUNDS = 48, 6
GAPS = 1.0, 6.0  # between neighbouring planes, before scaling
LEANS = 0.6, 1.0  # the viewing direction's components, before normalising


@dataclass(frozen=True)
class Trials:
    """Several layouts of one frame, centred in the picture, with the furthest joint at distance 1."""

    view: np.ndarray  # (trials, 3)
    ends: np.ndarray  # (trials, beams, 2, 3)
    room: np.ndarray  # (trials, candidates): the widest beam that suits each candidate crossing, or 0


def lay_out(rng: np.random.Generator, frame: Frame) -> tuple[Solid, tuple[int, int]] | None:
    """A solid and the two beams to swap, from a short random search. None if the frame is too crowded."""
    pairs, links = _linked_pairs(frame)
    if not len(pairs):
        return None
    low, high = np.array([GAPS] * PLANES + [LEANS]).T[..., None]
    settings = rng.uniform(low, high, (TRIALS, PLANES + 1, 3))
    # Each round varies the best layout so far, and must come nearer the goal for the search to go on.
    for promising in np.linspace(0.62 * NARROWEST, NARROWEST, ROUNDS):
        trials = _try_out(frame, settings[:, :-1], settings[:, -1], pairs, links)
        best, pair = np.unravel_index(trials.room.argmax(), trials.room.shape)
        room = trials.room[best, pair]
        width = min(RADIUS * room / (1 + OVERHANG * room), WIDEST)
        if width >= NARROWEST:
            ends = trials.ends[best] * (RADIUS - OVERHANG * width)
            return Solid.around(ends, trials.view[best], width), tuple(pairs[pair])
        if width < promising:
            break
        settings = (settings[best] + rng.normal(0, (high - low) / 10, settings.shape)).clip(low, high)
    return None


def _linked_pairs(frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """Skew beams that one or two others link: (candidates, 2), and those links as a (candidates, beams) mask.

    A short link tells the eye at once which of the two is nearer.
    """
    on_beam, axes = frame.on_beam, frame.axes
    joined = on_beam.T @ on_beam
    apart = np.triu(~joined & (axes[:, None] != axes))
    a, first, second, b = np.nonzero(joined[:, :, None, None] & joined[:, :, None] & joined & apart[:, None, None])
    between = (first != a) & (second != b)
    beams = np.eye(len(axes), dtype=bool)
    return np.c_[a, b][between], (beams[first] | beams[second])[between]


def _try_out(frame: Frame, gaps: np.ndarray, lean: np.ndarray, pairs: np.ndarray, links: np.ndarray) -> Trials:
    """Lay the frame out with each trial's gaps, (trials, PLANES, 3), and viewing direction, (trials, 3)."""
    view = lean / np.linalg.norm(lean, axis=1, keepdims=True)
    planes, axes = gaps.cumsum(axis=1), picture_axes(view)
    joints, ends = planes[:, frame.joints, range(3)], planes[:, frame.ends, range(3)]
    points = np.einsum("tja,ta->tj", joints, axes)
    lines = np.einsum("tbea,ta->tbe", ends, axes)

    centre = _centre(points)
    reach = abs(points - centre[:, None]).max(axis=1)
    ends = (ends - (centre[:, None] * axes.conj()).real[:, None, None]) / reach[:, None, None, None]

    joint, beam = np.nonzero(~frame.on_beam)
    clearance = distance_to_segment(points[:, joint], lines[:, beam, 0], lines[:, beam, 1]).min(axis=1)
    crosses = _crossings(lines) & ~(frame.on_beam.T @ frame.on_beam)
    crossed = crosses.sum(axis=2)
    # No beam is crossed twice, and no crossing interrupts the way from one swapped beam to the other.
    usable = crosses[:, *pairs.T] & (crossed @ links.T == 0) & (crossed.max(axis=1, keepdims=True) == 1)
    # The joints at which the links leave the two beams.
    on_a, on_b = (frame.on_beam[:, pairs[:, k]] & (frame.on_beam @ links.T) for k in range(2))
    link = abs(points[:, on_a.argmax(axis=0)] - points[:, on_b.argmax(axis=0)])
    room = np.minimum(clearance[:, None] / CLEARANCE, link / SHORTEST_LINK)
    return Trials(view, ends, usable * room / reach[:, None])


def _centre(points: np.ndarray) -> np.ndarray:
    """Roughly the centre of the smallest circle around each row: ever shorter steps to the furthest point."""
    centre = points.mean(axis=1)
    for step in range(6, 18):
        furthest = points[np.arange(len(points)), abs(points - centre[:, None]).argmax(axis=1)]
        centre += (furthest - centre) / step
    return centre


def _crossings(lines: np.ndarray) -> np.ndarray:
    """Whether each of two lines has the other's ends on opposite sides: (trials, beams, beams)."""
    start, span = lines[..., 0, None, None], np.diff(lines)[..., None]
    side = ((lines[:, None] - start) * span.conj()).imag
    straddles = side[..., 0] * side[..., 1] < -1e-9
    return straddles & straddles.swapaxes(1, 2)
