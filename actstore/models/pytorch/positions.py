"""Following the pixels' positions through a forward pass, by the rules in `models/positions.py`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn

from actstore.models import positions
from actstore.models.pytorch.tracing import Watcher, named_weights, tensors_in

# These copy the values of their first argument to other places.
MOVING = {
    *("roll", "flip", "repeat", "index", "_unsafe_index", "index_select", "gather", "im2col"),
    *("pixel_shuffle", "pixel_unshuffle", "channel_shuffle"),
}
# The places of the two matrices among the arguments.
PRODUCTS = {"mm": 0, "bmm": 0, "addmm": 1, "baddbmm": 1}

Codes = np.ndarray | None


def _reduced_axes(before: Sequence[int], dim: Any, after: Sequence[int]) -> list[int]:
    """The axes that an operation's `dim` names, if the result is what is left without them."""
    axes = [axis % len(before) for axis in ([dim] if isinstance(dim, int) else dim or [])] if before else []
    kept = [1 if axis in axes else length for axis, length in enumerate(before)]
    dropped = [length for axis, length in enumerate(before) if axis not in axes]
    return axes if list(after) in (kept, dropped) and tuple(after) != tuple(before) else []


class Positions(Watcher):
    """Codes are kept by storage and laid out like the values, so that a view's codes need no rule."""

    def __init__(self, module: nn.Module, image: torch.Tensor) -> None:
        super().__init__()
        self._codes: WeakKeyDictionary[torch.UntypedStorage, np.ndarray] = WeakKeyDictionary()
        self._set(image, positions.grid(*image.shape[2:]))
        for name, weights in named_weights(module).items():
            if (token := positions.token_code(name)) is not None:
                self._set(weights, np.array(token))

    def of(self, tensor: Any) -> Codes:
        if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided or not tensor.numel():
            return None
        flat = self._codes.get(storage := tensor.untyped_storage())
        if flat is None or len(flat) != storage.nbytes() // tensor.element_size():  # seen as another type
            return None
        strides = [flat.itemsize * stride for stride in tensor.stride()]
        return np.lib.stride_tricks.as_strided(flat[int(tensor.storage_offset()) :], tensor.shape, strides)

    def _set(self, tensor: torch.Tensor, codes: np.ndarray) -> None:
        if self.of(tensor) is None:
            storage = tensor.untyped_storage()
            self._codes[storage] = np.zeros(storage.nbytes() // tensor.element_size(), np.float32)
        if (place := self.of(tensor)) is not None:
            place[...] = codes

    def see(self, op: Any, args: tuple, kwargs: dict, result: Any) -> None:
        name = op.overloadpacket.__name__
        operands = [codes for codes in map(self.of, tensors_in([args, kwargs])) if codes is not None]
        output = next(tensors_in(result), None)
        if not operands or output is None or output.layout != torch.strided or not output.numel():
            return
        is_view = op.is_view or torch.Tag.inplace_view in op.tags or name == "_unsafe_view"
        if not is_view and not name.startswith("new_"):
            codes = self._rule(op, args, kwargs, operands, tuple(output.shape))
            if codes is not None:
                self._set(output, codes)

    def _rule(self, op: Any, args: tuple, kwargs: dict, operands: list[np.ndarray], shape: Sequence[int]) -> Codes:
        name, first = op.overloadpacket.__name__, self.of(args[0])
        settings = dict(zip((argument.name for argument in op._schema.arguments), args, strict=False)) | kwargs
        if name in ("cat", "stack"):
            return self._joined([part for part in args[0] if part.numel()], settings.get("dim", 0), shape)
        if name in PRODUCTS:
            return positions.multiplied(*map(self.of, args[PRODUCTS[name] :][:2]))
        if name == "copy_":
            return self.of(args[1])
        if first is None:
            return positions.passed_on(operands, shape)
        if name in MOVING:
            return op(torch.from_numpy(first.copy()), *args[1:], **kwargs).numpy()
        if name == "constant_pad_nd":
            return op(torch.from_numpy(first.copy()), args[1], positions.NOWHERE).numpy()
        if name.endswith("convolution"):
            return positions.convolved(first, shape)
        if name == "native_layer_norm":
            return positions.normalised(first)
        if axes := _reduced_axes(first.shape, settings.get("dim"), shape):
            return positions.reduced(first, axes, shape)
        return positions.passed_on(operands, shape)

    def _joined(self, parts: Sequence[torch.Tensor], axis: int, shape: Sequence[int]) -> Codes:
        """Stacking is concatenating along a new axis."""
        shapes = [list(part.shape) for part in parts]
        for own in shapes if parts[0].ndim < len(shape) else ():
            own.insert(axis % len(shape), 1)
        codes = [
            None if (found := self.of(it)) is None else found.reshape(own)
            for it, own in zip(parts, shapes, strict=True)
        ]
        return positions.concatenated(codes, shapes, axis)
