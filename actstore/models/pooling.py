"""What is stored of a layer: all of it or one vector, in single or half precision, and never a value that is lost."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from actstore.errors import ActstoreError
from actstore.store.derived import RELU
from actstore.store.records import Layer

POSITIONS = ("y", "x", "token", "window")
HALF = np.finfo(np.float16)


@dataclass(frozen=True)
class Reduction:
    """`pool` is None, `mean` (over positions or patch tokens) or `cls` (the class token)."""

    pool: str | None
    dtype: str

    def apply(self, layer: Layer, values: np.ndarray, image: str) -> np.ndarray:
        """What is stored of one image's activations. `layer` is as the network gives it, before pooling."""
        if not np.isfinite(values).all():
            raise ActstoreError(
                f"Layer {layer.name} has values that are NaN or infinite for {image}. "
                "Check the weights, and that --mean and --std are what the model expects."
            )
        pooled = self._pooled(layer, values)
        if self.dtype == "float16" and (peak := np.abs(pooled).max()) and not HALF.tiny <= peak <= HALF.max:
            limit = "ends at 65504" if peak > 1 else "loses its precision below 0.00006"
            raise ActstoreError(
                f"Layer {layer.name} peaks at {peak:.3g} for {image}, and float16 {limit}. "
                "Extract it without --dtype float16."
            )
        return pooled.astype(self.dtype, copy=False)

    def layers(self, layers: Sequence[Layer]) -> tuple[tuple[Layer, ...], dict[str, str]]:
        """The layers as they are stored, and why each of the others cannot be pooled in this way."""
        if self.pool is None:
            return tuple(layers), {}
        if self.pool == "cls" and all(layer.class_token is None for layer in layers):
            raise ActstoreError("This model has no class token. Use --pool mean.")
        refused = {layer.name: why for layer in layers[1:] if (why := self._obstacle(layer))}
        by_name = {layer.name: layer for layer in layers[1:] if layer.name not in refused}
        pooled = [replace(layers[0], default=False)]
        for layer in by_name.values():
            parent = by_name.get(layer.parent or "")
            units = layer.units // math.prod(layer.shape[axis] for axis in _positions(layer))
            linked = layer if parent and _still_follows(layer, parent) else replace(layer, parent=None, steps=())
            pooled.append(replace(linked, shape=(units,), axes=("unit",), extra_tokens=(), class_token=None))
        return tuple(pooled), refused

    def _obstacle(self, layer: Layer) -> str:
        shape = " x ".join(map(str, layer.shape))
        if _is_vector(layer):
            return ""
        if self.pool == "cls":
            return "it has no class token for --pool cls to take" if layer.class_token is None else ""
        if not _positions(layer):
            return f"--pool mean needs channels at positions in the image, and its axes of {shape} are not that"
        if len(layer.extra_tokens) == math.prod(layer.shape[axis] for axis in _positions(layer)):
            return "it has no patch tokens for --pool mean to average"
        return ""

    def _pooled(self, layer: Layer, values: np.ndarray) -> np.ndarray:
        if self.pool is None or layer.name == "input":
            return values
        if _is_vector(layer):
            return values.ravel()
        axes = _positions(layer)
        if self.pool == "cls":
            return values.take(layer.class_token or 0, layer.axes.index("token")).ravel()
        if layer.extra_tokens:
            values = np.delete(values, layer.extra_tokens, layer.axes.index("token"))
        # Along the last axes NumPy sums pairwise, which is accurate enough in float32.
        return values.mean(axes, dtype=None if values.ndim - 1 in axes else np.float64).ravel()


def _positions(layer: Layer) -> tuple[int, ...]:
    return tuple(axis for axis, name in enumerate(layer.axes) if name in POSITIONS)


def _is_vector(layer: Layer) -> bool:
    return max(layer.shape) == layer.units and all(layer.shape[axis] == 1 for axis in _positions(layer))


def _still_follows(layer: Layer, parent: Layer) -> bool:
    """Pooling does not commute with a ReLU, so only copies, and steps between vectors, are still derived."""
    if _is_vector(layer) and _is_vector(parent):
        return all(step == RELU for step in layer.steps)
    return not layer.steps and (layer.shape, layer.axes) == (parent.shape, parent.axes)
