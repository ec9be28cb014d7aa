"""Finding out, from real forward passes, what a module computes and which of its values are layers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from actstore.errors import ActstoreError
from actstore.identity import fingerprint
from actstore.models import positions
from actstore.models.description import RANDOM, SKIPPED, Description
from actstore.models.heads import Head, choose_output
from actstore.models.probes import agrees, probe_images
from actstore.models.pytorch.layers import describe_layers, is_leaf
from actstore.models.pytorch.loaded import Loaded
from actstore.models.pytorch.positions import Positions
from actstore.models.pytorch.precision import evaluating, full_precision, seeded
from actstore.models.pytorch.taps import Call, Tap, read_taps, watch
from actstore.models.pytorch.tracing import Dependence, Trace, named_weights, tensor_digest
from actstore.models.pytorch.zoo import load
from actstore.models.request import Request
from actstore.store.records import Layer

# Two runs of one image differ by less than this unless the module is random.
ROUNDING = 1e-5

Values = dict[str, np.ndarray]


@dataclass(frozen=True)
class Examined:
    """`each` has the layers' values for the probe images run one at a time, and `together` for them as a batch.

    `together` is None where the images of a batch could affect each other.
    """

    layers: list[Layer]
    taps: list[Tap]
    heads: list[str]
    output: str | None
    left_out: dict[str, str]
    each: Values
    together: Values | None


class Seen(NamedTuple):
    """What one call gave for one image. `memory` is equal for two calls that gave the very same tensor."""

    value: torch.Tensor
    codes: np.ndarray | None
    memory: tuple[object, ...]
    from_image: bool
    lacks_weights: bool


@contextmanager
def _probing() -> Iterator[None]:
    with evaluating(), full_precision(), seeded(0):
        yield


def weights_digest(module: nn.Module) -> str:
    return fingerprint({name: tensor_digest(tensor) for name, tensor in named_weights(module).items()})


@_probing()
def identify(loaded: Loaded) -> tuple[str, str]:
    """Digests of what the module computes and of its weights. The first also covers the names of its layers."""
    weights = named_weights(loaded.module)
    digests = {name: tensor_digest(tensor) for name, tensor in weights.items()}
    image = torch.from_numpy(probe_images(loaded.input.shape)[:1])
    with Trace([(image, "image"), *((weights[name], digest) for name, digest in digests.items())]) as trace:
        watch(loaded.module, image, trace.note)
    return fingerprint(trace.digest, loaded.input.shape, digests), fingerprint(digests)


def trace_module(request: Request) -> tuple[str, Callable[[Description], Values]]:
    """The digest of a user's module, and a function for its values at a description's layers and last probe."""
    loaded = load(request)

    @_probing()
    def values_of(description: Description) -> Values:
        found = read_taps(loaded.module, torch.from_numpy(description.probes[-1:]), taps_of(description))
        return {name: value.numpy() for name, value in found.items()}

    return identify(loaded)[0], values_of


def taps_of(description: Description) -> list[Tap]:
    shapes = {layer.name: layer.shape for layer in description.layers}
    return [Tap(name, (path, number), axis, shapes[name]) for name, (path, number, axis) in description.taps.items()]


@_probing()
def examine(loaded: Loaded) -> Examined:
    module, images = loaded.module, torch.from_numpy(probe_images(loaded.input.shape))
    seen = _follow(module, images[:1], loaded.absent)
    (two, sizes_of_two), (three, sizes_of_three) = (_shapes(module, images[:count]) for count in (2, 3))
    # An operation that mixes images has a result that does not grow with their number, or grows faster.
    apart = bool(two) and [3 * size for size in sizes_of_two] == [2 * size for size in sizes_of_three]

    taps, left_out = [], {}
    for call, name in _names(seen, module).items():
        layout = positions.batch_axis(two.get(call, ()), three.get(call, ()))
        if seen[call].lacks_weights:
            left_out[name] = "the checkpoint has no weights for it, or for a layer before it"
        elif not seen[call].from_image and not (layout and call[1]):  # a lesioned part stays a layer
            left_out[name] = "it is the same for every image"
        elif layout and math.prod(layout[1]) == seen[call].value.numel():
            taps.append(Tap(name, call, *layout))
        else:
            taps.append(Tap(name, call, 0, positions.without_batch(seen[call].value.shape)))
            apart = False

    taps, heads = _find_heads(module, taps, seen, may_branch=not apart)
    runs = [read_taps(module, image[None], taps) for image in images]
    left_out |= _unsteady(taps, seen, runs, choose_output(heads) or next((it.layer for it in heads), None))
    taps = [tap for tap in taps if tap.name not in left_out]
    if not taps:
        raise ActstoreError("The model gives no floating-point values that depend on the image.")
    heads = [head for head in heads if head.layer not in left_out]
    if loaded.absent and not heads:  # a trunk without its head ends at its last layer
        heads = [Head("", taps[-1].name, False)]
    each = {"input": images.numpy()} | {it.name: torch.cat([run.pop(it.name) for run in runs]).numpy() for it in taps}
    together = {"input": each["input"]} | _numpy(read_taps(module, images, taps)) if apart else None
    if together and not all(agrees(together[name], values) for name, values in each.items()):
        together = None

    axes = {tap.name: positions.name_axes(_arranged(tap, seen[tap.call].codes), tap.shape) for tap in taps}
    names = list(dict.fromkeys(head.layer for head in heads))
    layers = describe_layers(module, taps, loaded.input.shape, axes, names)
    called = {path for path, _ in seen}
    idle = {path: "it is never called, or gives no floating-point tensor" for path, _ in module.named_modules() if path}
    left_out |= {path: why for path, why in idle.items() if path not in called}
    return Examined(layers, taps, names, choose_output(heads), left_out, each, together)


def _numpy(values: dict[str, torch.Tensor]) -> Values:
    return {name: value.numpy() for name, value in values.items()}


def _arranged(tap: Tap, codes: np.ndarray | None) -> np.ndarray | None:
    return None if codes is None else tap.arrange(torch.from_numpy(codes))[0].numpy()


def _follow(module: nn.Module, image: torch.Tensor, absent: Sequence[str]) -> dict[Call, Seen]:
    """One image's pass, with where each value lies in the image and whether it needs weights that are absent."""
    seen: dict[Call, Seen] = {}
    alive, weights = [], named_weights(module)

    def see(call: Call, value: torch.Tensor) -> None:
        alive.append(value)  # so that no later tensor takes its memory
        codes, memory = places.of(value), (value.data_ptr(), value.shape, value.stride(), value._version)
        copy = torch.from_numpy(value.detach().float().numpy().copy())
        seen[call] = Seen(copy, None if codes is None else codes.copy(), memory, value in from_image, value in lacking)

    image = image.clone()
    lacking, from_image = Dependence(weights[name] for name in absent), Dependence([image])
    with lacking, from_image, Positions(module, image) as places:
        watch(module, image, see)
    return seen


def _shapes(module: nn.Module, images: torch.Tensor) -> tuple[dict[Call, tuple[int, ...]], list[int]]:
    """The shape that each call gives, and the size of every result that depends on the images."""
    shapes: dict[Call, tuple[int, ...]] = {}
    images = images.clone()
    try:
        with Dependence([images]) as dependent:
            watch(module, images, lambda call, value: shapes.update({call: tuple(value.shape)}))
    except Exception:  # the module takes only one image at a time
        return {}, []
    return shapes, dependent.sizes


def _names(seen: dict[Call, Seen], module: nn.Module) -> dict[Call, str]:
    repeated = {path for path, number in seen if number > 1} | {"input"}
    names = {(path, number): f"{path}@{number}" if path in repeated else path for path, number in seen if number}
    for place, (key, _) in enumerate(call for call in seen if not call[1]):
        name = f"output.{key}" if place else "output"
        names[key, 0] = f"{name}@0" if name in dict(module.named_modules()) else name
    return names


def _find_heads(
    module: nn.Module, taps: Sequence[Tap], seen: dict[Call, Seen], *, may_branch: bool
) -> tuple[list[Tap], list[Head]]:
    """What the module returns goes by the name of the part that gave it, and is a layer of its own only otherwise.

    Where the module `may_branch`, another part may give it for another image.
    """
    parts = dict(module.named_modules())
    layers, heads = [tap for tap in taps if tap.call[1]], []
    for returned in (tap for tap in taps if not tap.call[1]):
        same = [tap for tap in layers if seen[tap.call].memory == seen[returned.call].memory]
        leaves = [tap for tap in same if tap.call[1] and is_leaf(parts[tap.call[0]])]
        is_linear = any(isinstance(parts[tap.call[0]], nn.Linear) for tap in leaves)
        names = [returned] if may_branch else [*leaves[::-1], *same, returned]
        layers += [returned] * (names[0] is returned)
        heads.append(Head(returned.call[0], names[0].name, is_linear))
    return layers, heads


def _unsteady(
    taps: Sequence[Tap], seen: dict[Call, Seen], runs: Sequence[dict[str, torch.Tensor]], output: str | None
) -> dict[str, str]:
    """The layers that an image does not determine, and why. `seen` and the first of `runs` are of one image."""
    faults = {}
    for tap in taps:
        if any(tap.name not in run or len(run[tap.name]) != 1 for run in runs):
            faults[tap.name] = SKIPPED
        elif not agrees(runs[0][tap.name].numpy(), tap.arrange(seen[tap.call].value).numpy(), ROUNDING):
            faults[tap.name] = RANDOM
    random = [name for name, why in faults.items() if why == RANDOM]
    if output in random:
        raise ActstoreError(
            f"The model gives one image different values each time, from {random[0]} on. "
            "Turn off its noise, masking or dropout, and any state that it keeps between images."
        )
    return faults
