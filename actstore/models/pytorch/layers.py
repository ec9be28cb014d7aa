"""Which of a module's layers are extracted by default, and what the field calls them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from torch import nn

from actstore.models.positions import Axes
from actstore.models.pytorch.taps import Tap
from actstore.store.records import Layer

CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)
STACK_NAMES = ("layer", "layers", "blocks", "stages", "resblocks")


def describe_layers(
    module: nn.Module, taps: Sequence[Tap], image: tuple[int, ...], axes: Mapping[str, Axes], heads: Sequence[str]
) -> list[Layer]:
    """The input and a layer for each tap. `heads` are those that the module returns."""
    parts = dict(module.named_modules())
    plain = all(is_leaf(part) or isinstance(part, nn.Sequential) for path, part in parts.items() if path)
    order = list(dict.fromkeys(path for path, number in (tap.call for tap in taps) if number))
    defaults = {path for path in order if is_leaf(parts[path])} if plain else set(_landmarks(module, "", order))
    labels = field_labels(module)
    layers = [Layer("input", 0, "Input", image, default=True, axes=("channel", "y", "x"))]
    for depth, tap in enumerate(taps, 1):
        path = tap.call[0] if tap.call[1] else ""
        kind, default = type(parts[path]).__name__, path in defaults or tap.name in heads
        layers.append(
            Layer(tap.name, depth, kind, tap.shape, labels.get(path, ""), default, **axes[tap.name]._asdict())
        )
    return layers


def is_leaf(module: nn.Module) -> bool:
    return next(module.children(), None) is None


def _holds_stack(module: nn.Module, names: Sequence[str] = STACK_NAMES) -> bool:
    """Whether a list of blocks is a child of the module, or a child of its encoder."""
    return any(
        (name in names and isinstance(child, CONTAINERS))
        or (name in ("encoder", "transformer") and _holds_stack(child))
        for name, child in module.named_children()
    )


def _landmarks(module: nn.Module, prefix: str, order: Sequence[str]) -> Iterator[str]:
    """The stem, each stage and block, the final pool and the classifier."""
    children = {prefix + name: child for name, child in module.named_children()}
    for path, child in children.items():
        lists_blocks = isinstance(child, CONTAINERS) and not all(map(is_leaf, child.children()))
        # Within a list of blocks, `layer` names the inside of one block.
        names = STACK_NAMES[1:] if isinstance(module, CONTAINERS) else STACK_NAMES
        if lists_blocks or _holds_stack(child, names):
            yield from _landmarks(child, f"{path}.", order)
            if isinstance(child, CONTAINERS) or isinstance(module, CONTAINERS):
                yield path
        elif not is_leaf(child) or "Pool" in type(child).__name__:
            yield path
    # Of single operations in a row, such as a stem's, the last stands for them all.
    steps = list(dict.fromkeys(c for path in order for c in children if f"{path}.".startswith(f"{c}.")))
    for path, following in zip_longest(steps, steps[1:]):
        if is_leaf(children[path]) and (following is None or not is_leaf(children[following])):
            yield path


def field_labels(module: nn.Module) -> dict[str, str]:
    """conv4_3, relu4_3, pool4, fc6 and so on for VGG; conv3, relu3, pool5 and so on for AlexNet."""
    family = type(module).__name__
    if family not in ("VGG", "AlexNet") or not hasattr(module, "classifier"):
        return {}
    labels = {}
    stage, conv, full, latest = 1, 0, 5, ""
    for path, part in module.named_modules():
        if isinstance(part, nn.Conv2d):
            conv += 1
            latest = f"{stage}_{conv}" if family == "VGG" else str(conv)
            labels[path] = f"conv{latest}"
        elif isinstance(part, nn.Linear):
            full += 1
            latest = str(full)
            labels[path] = f"fc{latest}"
        elif isinstance(part, nn.ReLU):
            labels[path] = f"relu{latest}"
        elif isinstance(part, nn.MaxPool2d):
            labels[path] = f"pool{latest.partition('_')[0]}"
            stage, conv = stage + 1, 0 if family == "VGG" else conv
    return labels
