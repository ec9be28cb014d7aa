"""The steps by which a layer follows, bit for bit, from a stored one. Each works within a channel."""

from collections.abc import Callable, Iterable

import numpy as np

from actstore.store.records import Step

RELU = Step("relu")


def relu(values: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    # Against a row or a channel of zeros NumPy takes its vector loop, which it does not against a scalar.
    return np.maximum(values, np.zeros(values.shape[1:][-2:], values.dtype), out=out)


def max_pool(values: np.ndarray, step: Step) -> np.ndarray:
    """(images, channels, y, x) to (images, channels, size, size). Windows may overhang the edge."""
    reach = (step.size - 1) * step.stride + step.kernel
    margins = [(step.padding, max(0, reach - step.padding - length)) for length in values.shape[2:]]
    if np.any(margins):
        values = np.pad(values, [(0, 0), (0, 0), *margins], constant_values=-np.inf)
    offsets = [slice(at, at + reach - step.kernel + 1, step.stride) for at in range(step.kernel)]
    rows = _largest(values[:, :, offset] for offset in offsets)
    return _largest(rows[..., offset] for offset in offsets)


def _largest(arrays: Iterable[np.ndarray]) -> np.ndarray:
    result, *others = arrays
    for other in others:
        result = np.maximum(result, other)
    return result


STEPS: dict[str, Callable[[np.ndarray, Step], np.ndarray]] = {
    "relu": lambda values, _: relu(values, out=values),
    "max_pool": max_pool,
}


def derive(values: np.ndarray, steps: Iterable[Step]) -> np.ndarray:
    """May overwrite `values`. A ReLU commutes with max-pooling, so it goes last, when there are fewest values."""
    for step in sorted(steps, key=lambda step: step == RELU):
        values = STEPS[step.op](values, step)
    return values
