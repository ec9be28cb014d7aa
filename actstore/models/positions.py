"""Finding which of a layer's axes are positions, by following the pixels' coordinates through the network.

Beside each tensor goes an array of codes of the same shape, which say where in the image each value comes from.
An operation that only moves values moves their codes alike, and the functions here stand in for the others. An axis
is a position if the codes vary along it. Sizes are never compared, so a layer of 96 x 96 x 96 is no puzzle.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Shape = Sequence[int]

# A pixel's code is 1 + y * SIDE + x, which float32 holds exactly.
SIDE = 2048
# Padding, and what is pooled over the whole image.
NOWHERE = 0
# Tokens that the network adds, by what their weights are called.
CLASS_TOKEN, REGISTER, UNNAMED_TOKEN = -1, -2, -3
TOKEN_NAMES = {CLASS_TOKEN: r"(cls|class)_?(token|emb)", REGISTER: r"(reg|dist|storage|detection)[a-z]*_tokens?$"}
# A value that belongs to two positions, as an attention weight does.
PAIR = -4


class Axes(NamedTuple):
    """A layer's axes by name. Along `token`, `extra_tokens` are not patches, and one may be the `class_token`."""

    axes: tuple[str, ...]
    extra_tokens: tuple[int, ...] = ()
    class_token: int | None = None


def grid(height: int, width: int) -> np.ndarray:
    return (1 + SIDE * np.arange(height)[:, None] + np.arange(width)).astype(np.float32)


def token_code(weights: str) -> int | None:
    return next((code for code, pattern in TOKEN_NAMES.items() if re.search(pattern, weights)), None)


def compact(codes: np.ndarray) -> np.ndarray:
    """The codes with length 1 on each axis along which they do not vary. Padding is no variation."""
    for axis in range(codes.ndim):
        if codes.shape[axis] > 1 and codes.strides[axis]:
            highest, lowest = codes.max(axis, keepdims=True), codes.min(axis, keepdims=True)
            common = np.where(highest > 0, highest, lowest)
            if (highest == lowest).all() or ((codes == common) | (codes == NOWHERE)).all():
                codes = common
        else:
            codes = codes[(slice(None),) * axis + (slice(1),)]
    return codes


def _most_detailed(candidates: Sequence[np.ndarray]) -> np.ndarray:
    return max(map(compact, candidates), key=lambda codes: len(np.unique(codes)))


def passed_on(operands: Sequence[np.ndarray], shape: Shape) -> np.ndarray | None:
    """For arithmetic, norms, pooling, resizing and any operation without a rule of its own."""
    fitting = [codes for codes in operands if codes.ndim <= len(shape) and _broadcasts(codes.shape, shape)]
    if fitting:
        return _most_detailed(fitting)
    return _resampled(compact(operands[0]), shape) if operands[0].ndim == len(shape) else None


def _broadcasts(own: Shape, shape: Shape) -> bool:
    return all(length in (1, target) for length, target in zip(own[::-1], shape[::-1], strict=False))


def _resampled(codes: np.ndarray, shape: Shape) -> np.ndarray:
    for axis, length in enumerate(shape):
        if codes.shape[axis] not in (1, length):
            unpadded = np.flatnonzero(np.moveaxis(codes, axis, 0).reshape(codes.shape[axis], -1).any(axis=1))
            codes = codes.take(unpadded[(2 * np.arange(length) + 1) * len(unpadded) // (2 * length)], axis)
    return codes


def convolved(codes: np.ndarray, shape: Shape) -> np.ndarray:
    """A convolution mixes its channels. It also gives positions to a map that had none, as in a decoder."""
    mixed = _resampled(compact(compact(codes)[:, :1]), shape)
    return grid(*shape[2:]) if mixed.size == 1 and len(shape) == 4 and min(shape[2:]) > 1 else mixed


def normalised(codes: np.ndarray) -> np.ndarray:
    """A layer norm makes channels of its axis, even where that holds the pixels of a patch."""
    short = compact(codes)
    return short[..., :1] if short.shape == codes.shape and compact(short[..., :1]).size > 1 else short


def multiplied(left: np.ndarray | None, right: np.ndarray | None) -> np.ndarray | None:
    """A matrix product keeps the positions of the left's rows or of the right's columns."""
    rows = None if left is None else compact(left)[..., :1]
    columns = None if right is None else compact(right)[..., :1, :]
    if rows is None or columns is None or columns.shape[-1] == 1:
        return columns if rows is None else rows
    if rows.shape[-2] == 1:
        return columns
    # The first column keeps the queries' codes, for the product with the values that follows.
    return np.where(np.arange(columns.shape[-1]) == 0, rows, np.float32(PAIR))


def reduced(codes: np.ndarray, axes: Sequence[int], shape: Shape) -> np.ndarray | None:
    before = compact(codes)
    axes = [axis % codes.ndim for axis in axes]
    left = before[tuple(slice(-1, None) if axis in axes else slice(None) for axis in range(codes.ndim))]
    if left.size == 1 < before.size:
        return None
    return left if len(shape) == codes.ndim else left.squeeze(tuple(axes))


def concatenated(parts: Sequence[np.ndarray | None], shapes: Sequence[Shape], axis: int) -> np.ndarray:
    """Branches that are stacked as channels share their positions. Weights that join a sequence are tokens."""
    known = [(compact(codes), codes.shape[axis]) for codes in parts if codes is not None]
    if all(codes.shape[axis] == 1 for codes, _ in known) and any(codes.size > 1 < n for codes, n in known):
        return _most_detailed([codes for codes, _ in known])
    filler = np.float32(UNNAMED_TOKEN if len(shapes[0]) == 3 else NOWHERE)
    whole = [np.broadcast_to(filler if it is None else it, shape) for it, shape in zip(parts, shapes, strict=True)]
    return np.concatenate(whole, axis)


def name_axes(codes: np.ndarray | None, shape: Shape) -> Axes:
    """From the codes of one image's activations. Axes that cannot be told apart are `axis_0`, `axis_1` and so on."""
    short = compact(np.zeros([1] * len(shape)) if codes is None else codes)
    positions = [axis for axis, length in enumerate(short.shape) if length > 1]
    channels = [axis for axis, length in enumerate(shape) if length > 1 and axis not in positions]
    if len(shape) == 1:
        return Axes(("unit",))
    if not channels and len(positions) == 1 and len(np.unique(short)) < short.size:  # a flattened map
        positions, channels = [], positions
    unclear = Axes(tuple(f"axis_{axis}" for axis in range(len(shape))))
    if len(channels) > 1 or len(positions) == len(shape) or (short == PAIR).any():
        return unclear

    directions = {axis: _direction(short, axis) for axis in positions}
    if len(shape) > 2 and sorted(directions.values()) in ([], ["x"], ["y"], ["x", "y"]):
        return Axes(_filled(directions | dict.fromkeys(channels, "channel"), shape, ["channel", "y", "x"]))
    if len(positions) > 2 or (len(positions) == 2 and (short <= NOWHERE).any()):
        return unclear
    found = dict(zip(positions[::-1], ["token", "window"], strict=False)) | dict.fromkeys(channels, "feature")
    names, tokens = _filled(found, shape, ["token", "feature"]), short.ravel()
    if not positions:
        return Axes(names)
    named = np.flatnonzero(tokens == CLASS_TOKEN).tolist()
    class_token = named[0] if named else 0 if tokens[0] == UNNAMED_TOKEN else None
    return Axes(names, tuple(np.flatnonzero(tokens <= NOWHERE).tolist()), class_token)


def _direction(codes: np.ndarray, axis: int) -> str:
    """`y` or `x` if only that coordinate changes along the axis, and otherwise `token`."""
    rows, columns = np.divmod(codes - 1, SIDE)
    for name, other in (("y", columns), ("x", rows)):
        if (codes >= 0).all() and compact(np.where(codes > 0, other + 1, NOWHERE)).shape[axis] == 1:
            return name
    return "token"


def _filled(found: dict[int, str], shape: Shape, usual: Sequence[str]) -> tuple[str, ...]:
    """Axes of length 1 take the usual names that are left."""
    spare = (name for name in usual if name not in found.values())
    return tuple(found.get(axis) or next(spare, f"axis_{axis}") for axis in range(len(shape)))


def batch_axis(two: Shape, three: Shape) -> tuple[int, tuple[int, ...]] | None:
    """From a tensor's shapes for two images and for three: the axis that grows, and the shape for one image.

    Attention windows may be folded into that axis, and then stay as the first axis of each image's values.
    """
    grown = [axis for axis, lengths in enumerate(zip(two, three, strict=False)) if len(set(lengths)) > 1]
    if len(two) != len(three) or len(grown) != 1 or 3 * math.prod(two) != 2 * math.prod(three):
        return None
    axis = grown[0]
    folded = (two[axis] // 2,) if two[axis] > 2 else ()
    return axis, (*folded, *two[:axis], *two[axis + 1 :]) or (1,)


def without_batch(one: Shape) -> tuple[int, ...]:
    """The shape for one image, in a network that takes no more than one."""
    lengths = list(one)
    if 1 in lengths:
        lengths.remove(1)
    return tuple(lengths) or (1,)
