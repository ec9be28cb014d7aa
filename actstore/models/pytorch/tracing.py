"""Watching every operation of a forward pass, whatever code asks for it: a module, a hook or a library."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list | Mapping):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(part)


def tensor_digest(tensor: torch.Tensor) -> str:
    digest = hashlib.sha256(f"{tensor.dtype}{tuple(tensor.shape)}".encode())
    dense = tensor.detach().cpu().to_dense().resolve_conj().contiguous()
    digest.update(dense.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def named_weights(module: nn.Module) -> dict[str, torch.Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


class Watcher(TorchDispatchMode):
    """While it is entered, `see` is shown each operation once that has run."""

    def __torch_dispatch__(self, op: Any, _: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        result = op(*args, **kwargs or {})
        self.see(op, args, kwargs or {}, result)
        return result

    def see(self, op: Any, args: tuple, kwargs: dict, result: Any) -> None:
        raise NotImplementedError


class Trace(Watcher):
    """A digest of the graph that a forward pass runs: its operations, their wiring, and every constant in them.

    What the pass computes is named by its place in the graph, not by its values, which differ between processors.
    `known` has the digests of tensors that need no hashing.
    """

    def __init__(self, known: Iterable[tuple[torch.Tensor, str]]) -> None:
        super().__init__()
        self._names, self._numbers, self._digest = WeakIdKeyDictionary(), count(), hashlib.sha256()
        for tensor, name in known:
            self._names[tensor] = name

    def see(self, op: Any, args: tuple, kwargs: dict, result: Any) -> None:
        self.note(str(op), args, sorted(kwargs.items()))
        for tensor in tensors_in(result):
            self._names[tensor] = next(self._numbers)

    def note(self, *parts: Any) -> None:
        self._digest.update(repr(self._spelled(parts)).encode())

    def _spelled(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            if value not in self._names:
                self._names[value] = tensor_digest(value)
            return "tensor", self._names[value]
        if isinstance(value, tuple | list):
            return [self._spelled(part) for part in value]
        return "generator" if isinstance(value, torch.Generator) else value

    @property
    def digest(self) -> str:
        return self._digest.hexdigest()


class Dependence(Watcher):
    """Which tensors depend on some `sources`, and the size of every result that does."""

    def __init__(self, sources: Iterable[torch.Tensor]) -> None:
        super().__init__()
        # By storage, so that writing to a view marks the whole.
        self._reached = WeakKeyDictionary({tensor.untyped_storage(): True for tensor in sources})
        self.sizes: list[int] = []

    def __contains__(self, tensor: torch.Tensor) -> bool:
        return tensor.layout == torch.strided and tensor.untyped_storage() in self._reached

    def see(self, op: Any, args: tuple, kwargs: dict, result: Any) -> None:
        # Such an operation takes only the shape and the type of its argument.
        name = op.overloadpacket.__name__
        if not name.startswith("new_") and any(tensor in self for tensor in tensors_in([args, kwargs])):
            results = [tensor for tensor in tensors_in(result) if tensor.layout == torch.strided]
            self._reached.update({tensor.untyped_storage(): True for tensor in results})
            self.sizes += [tensor.numel() for tensor in results] or [1]
