"""Smaller stores on request: one vector a layer, or half precision."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from actstore.errors import ActstoreError
from actstore.store.records import Layer


@dataclass(frozen=True)
class Reduction:
    """`pool` is None, `mean` (over positions or patch tokens) or `cls` (the class token)."""

    pool: str | None
    dtype: str
    # Class and register tokens before the patches, if the model says how many.
    prefix_tokens: int | None

    def apply(self, layer: str, values: np.ndarray) -> np.ndarray:
        """What is stored of one image's activations."""
        pooled = self._pooled(layer, values)
        assert pooled is not None
        with np.errstate(over="ignore"):
            stored = pooled.astype(self.dtype, copy=False)
        if stored.dtype == np.float16 and np.isinf(stored).any():
            raise ActstoreError(
                f"Layer {layer} reaches {np.abs(pooled).max():.3g}, and float16 ends at 65504. "
                "Extract it without --dtype float16."
            )
        return stored

    def layers(self, layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
        """The layers as they are stored, less those that cannot be pooled in this way."""
        if self.pool is None:
            return layers
        shapes = {layer.name: layer.shape for layer in layers}
        kept = []
        for layer in layers:
            pooled = self._pooled(layer.name, np.zeros(layer.shape, np.float32))
            # Pooling does not commute with a ReLU, so only copies of a layer are still derived.
            follows = shapes.get(layer.parent or "") == layer.shape and (len(layer.shape) == 1 or not layer.steps)
            if pooled is not None:
                link = layer if follows and layer.parent != "input" else replace(layer, parent=None, steps=())
                kept.append(replace(link, shape=pooled.shape, default=layer.default and layer.name != "input"))
        if self.pool == "cls" and not any(len(shapes[layer.name]) == 2 for layer in kept):
            raise ActstoreError("This model has no class token. Use --pool mean.")
        return tuple(kept)

    def _pooled(self, layer: str, values: np.ndarray) -> np.ndarray | None:
        if self.pool is None or layer == "input" or values.ndim == 1:
            return values
        if values.ndim == 2:
            prefix = self._prefix(len(values))
            if self.pool == "cls":
                return values[0] if prefix else None
            return values[prefix:].mean(axis=0, dtype=np.float64)
        if self.pool == "mean" and values.ndim == 3:
            first, second, third = values.shape
            if second == third:
                return values.reshape(first, -1).mean(axis=1)
            if first == second:
                return values.mean(axis=(0, 1), dtype=np.float64)
        return None

    def _prefix(self, tokens: int) -> int:
        """Patches come in a square grid; a layer before the class token is added has nothing else."""
        if self.prefix_tokens is None:
            return tokens - math.isqrt(tokens) ** 2
        patches = max(0, tokens - self.prefix_tokens)
        return self.prefix_tokens if math.isqrt(patches) ** 2 == patches else 0
