"""Finding a module's layers from real forward passes, and reading them out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from actstore.errors import ActstoreError
from actstore.models.network import agrees

# A module's path, and which of its calls, from 1. The whole model's path is empty.
Call = tuple[str, int]


@dataclass(frozen=True)
class Tap:
    name: str
    call: Call
    batch_axis: int
    shape: tuple[int, ...]

    def arrange(self, value: torch.Tensor) -> torch.Tensor:
        """Images first, whether they came after the tokens or were folded in with attention windows."""
        moved = value.movedim(self.batch_axis, 0) if self.batch_axis else value
        return moved if moved.shape[1:] == self.shape else moved.reshape(-1, *self.shape)


class Tapped(nn.Module):
    """A module that returns the values of its taps."""

    def __init__(self, module: nn.Module, taps: Sequence[Tap]) -> None:
        super().__init__()
        self.module, self.taps = module, taps

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        wanted = {tap.call for tap in self.taps}
        outputs = _outputs(self.module, images, wanted.__contains__)
        return tuple(tap.arrange(outputs[tap.call]) for tap in self.taps)


def _first_tensor(output: Any) -> torch.Tensor | None:
    if isinstance(output, torch.Tensor):
        return output if output.is_floating_point() else None
    parts = output.values() if isinstance(output, Mapping) else output if isinstance(output, tuple | list) else ()
    return next((tensor for tensor in map(_first_tensor, parts) if tensor is not None), None)


def _outputs(module: nn.Module, images: torch.Tensor, wanted: Callable[[Call], bool]) -> dict[Call, torch.Tensor]:
    outputs: dict[Call, torch.Tensor] = {}
    calls: Counter[str] = Counter()

    def hook_for(path: str) -> Callable[..., None]:
        def hook(_: nn.Module, __: Any, output: Any) -> None:
            calls[path] += 1
            if wanted((path, calls[path])) and (tensor := _first_tensor(output)) is not None:
                outputs[path, calls[path]] = tensor.clone()  # an in-place ReLU or sum would overwrite it

        return hook

    hooks = [part.register_forward_hook(hook_for(path)) for path, part in module.named_modules()]
    try:
        module(images.clone())
    finally:
        for hook in hooks:
            hook.remove()
    return outputs


@torch.no_grad()
def find_taps(module: nn.Module, images: torch.Tensor) -> list[Tap]:
    """Every output that has its own values for each image, in the order computed. Takes two images."""
    try:
        both, alone = (_outputs(module, batch, lambda _: True) for batch in (images, images[1:]))
    except Exception as error:  # the user's own code may raise anything
        size = images.shape[-1]
        raise ActstoreError(
            f"The model does not run on RGB images of {size} by {size} pixels. Try --size.\n{error}"
        ) from error
    repeated = {path for path, number in both if number > 1}
    taps = []
    for (path, number), value in alone.items():
        name = f"{path}@{number}" if path in repeated else {"": "output", "input": "input@1"}.get(path, path)
        tap = _tap(name, (path, number), value, both[path, number])
        if tap and agrees(tap.arrange(both[tap.call])[1:].numpy(), tap.arrange(value).numpy()):
            taps.append(tap)
        elif not path and tap:
            raise ActstoreError(
                "The model's output for one image is random, infinite or depends on the others in its batch."
            )
    # The model's own output is a layer only if it is not that of one of its modules.
    if len(taps) > 1 and taps[-1].call[0] == "":
        output = alone[taps[-1].call]
        if taps[-1].name in [tap.name for tap in taps[:-1]] or any(alone[t.call].equal(output) for t in taps[:-1]):
            taps.pop()
    return taps


def _tap(name: str, call: Call, one: torch.Tensor, two: torch.Tensor) -> Tap | None:
    """The batch axis is the one that doubles."""
    changed = [axis for axis, sizes in enumerate(zip(one.shape, two.shape, strict=False)) if len(set(sizes)) > 1]
    if len(changed) != 1 or two.numel() != 2 * one.numel():
        return None
    shape = one.movedim(changed[0], 0).squeeze(0).shape
    return Tap(name, call, changed[0], tuple(shape) or (1,))
