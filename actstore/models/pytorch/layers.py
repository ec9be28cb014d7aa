"""Which of a module's layers are extracted by default, and what the field calls them."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from torch import nn

from actstore.models.pytorch.taps import Tap
from actstore.store.records import Layer

CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)
STACK_NAMES = ("layer", "layers", "blocks", "stages", "resblocks")


def describe_layers(module: nn.Module, taps: Sequence[Tap], size: int) -> tuple[list[Layer], str]:
    """All the layers, and the name of the last: the logits, if there is a classifier."""
    parts = dict(module.named_modules())
    leaves = [tap for tap in taps if _is_leaf(parts[tap.call[0]])] or list(taps)
    plain = all(_is_leaf(part) or isinstance(part, nn.Sequential) for path, part in parts.items() if path)
    order = list(dict.fromkeys(tap.call[0] for tap in taps))
    defaults = {tap.call[0] for tap in leaves} if plain else set(_landmarks(module, "", order))
    labels = field_labels(module)
    layers = [Layer("input", 0, "Input", (3, size, size), default=True)]
    for depth, tap in enumerate(taps, 1):
        path = tap.call[0]
        default = path in defaults or not path or tap is leaves[-1]
        layers.append(Layer(tap.name, depth, type(parts[path]).__name__, tap.shape, labels.get(path, ""), default))
    return layers, leaves[-1].name


def _is_leaf(module: nn.Module) -> bool:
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
        lists_blocks = isinstance(child, CONTAINERS) and not all(map(_is_leaf, child.children()))
        # Within a list of blocks, `layer` names the inside of one block.
        names = STACK_NAMES[1:] if isinstance(module, CONTAINERS) else STACK_NAMES
        if lists_blocks or _holds_stack(child, names):
            yield from _landmarks(child, f"{path}.", order)
            if isinstance(child, CONTAINERS) or isinstance(module, CONTAINERS):
                yield path
        elif not _is_leaf(child) or "Pool" in type(child).__name__:
            yield path
    # Of single operations in a row, such as a stem's, the last stands for them all.
    steps = list(dict.fromkeys(c for path in order for c in children if f"{path}.".startswith(f"{c}.")))
    for path, following in zip_longest(steps, steps[1:]):
        if _is_leaf(children[path]) and (following is None or not _is_leaf(children[following])):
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
