"""Reading out what a module's parts give during a forward pass."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

# A module's path, and which of its calls, from 1. What the whole model returns has a key in place of the path, and 0.
Call = tuple[str, int]


@dataclass(frozen=True)
class Tap:
    name: str
    call: Call
    batch_axis: int
    shape: tuple[int, ...]

    def arrange(self, value: torch.Tensor) -> torch.Tensor:
        """Images first, whether they came after the tokens or were folded in with attention windows."""
        moved = value.movedim(self.batch_axis, 0) if self.batch_axis and value.ndim >= len(self.shape) + 1 else value
        return moved if moved.shape[1:] == self.shape else moved.reshape(-1, *self.shape)


class Tapped(nn.Module):
    """A module that returns the values of its taps."""

    def __init__(self, module: nn.Module, taps: Sequence[Tap]) -> None:
        super().__init__()
        self.module, self.taps, self.training = module, taps, False

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(read_taps(self.module, images, self.taps).values())


def read_taps(module: nn.Module, images: torch.Tensor, taps: Sequence[Tap]) -> dict[str, torch.Tensor]:
    """The values of those taps that these images reach, in the taps' order."""
    wanted, found = {tap.call: tap for tap in taps}, {}

    def keep(call: Call, value: torch.Tensor) -> None:
        if call in wanted:
            found[call] = value.clone()  # an in-place ReLU or sum would overwrite it

    watch(module, images, keep)
    return {tap.name: tap.arrange(found[tap.call]).float() for tap in taps if tap.call in found}


def watch(module: nn.Module, images: torch.Tensor, see: Callable[[Call, torch.Tensor], None]) -> None:
    """Run the module, and show `see` the first tensor that each part gives and every tensor that the whole gives."""
    calls: Counter[str] = Counter()

    def hook_for(path: str) -> Callable[..., None]:
        def hook(_: nn.Module, __: Any, output: Any) -> None:
            calls[path] += 1
            if first := next(_float_tensors(output), None):
                see((path, calls[path]), first[1])

        return hook

    # TorchScript takes no hooks.
    parts = [(path, it) for path, it in module.named_modules() if path and not isinstance(it, torch.jit.ScriptModule)]
    hooks = [part.register_forward_hook(hook_for(path)) for path, part in parts]
    try:
        returned = module(images.clone())
    finally:
        for hook in hooks:
            hook.remove()
    for key, tensor in _float_tensors(returned):
        see((key, 0), tensor)


def _float_tensors(output: Any, key: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """Each with its place in the nesting, such as `logits` or `1.boxes`."""
    parts: Any = ()
    if isinstance(output, torch.Tensor):
        if output.is_floating_point() and output.numel():
            yield key, output
    elif isinstance(output, Mapping):
        parts = output.items()
    elif isinstance(output, tuple | list):
        parts = zip(getattr(output, "_fields", range(len(output))), output, strict=True)
    elif dataclasses.is_dataclass(output):
        parts = ((it.name, getattr(output, it.name)) for it in dataclasses.fields(output))
    for name, part in parts:
        yield from _float_tensors(part, f"{key}.{name}" if key else str(name))
