"""Finding a network among a checkpoint's tensors, by their names and shapes, and loading it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import nn

from actstore.errors import ActstoreError, listing
from actstore.models.pytorch.checkpoints import State

# What DataParallel and torch.compile put into a name, at its front or inside it.
WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")
# The parts that may be missing or foreign.
HEAD = re.compile(
    r"(.*\.)?pooler\.|(fc|fc_norm|heads?|head_dist|aux_head|last_linear|classif|\w*classifier|\w+_projection)\."
)
# Tensors that the model lacks and that are no head: the checkpoint is of another architecture.
TRUNK = re.compile(r"(?!mask_|decoder|head|proj)\w*(_tokens?$|pos_embed|norm\.|norm_pre\.|pool\.)")
OPTIONAL = "num_batches_tracked"
MOST_PREFIXES = 64

# From each of the model's names to what a checkpoint may call it.
Naming = Mapping[str, str]


class Placed(NamedTuple):
    """The names of the model's weights that the checkpoint did not have, and what the user should know."""

    absent: list[str]
    notices: list[str]


@dataclass(frozen=True)
class _Candidate:
    """What a checkpoint holds under one prefix, by the model's names; and the `others`, by its own."""

    module: nn.Module
    naming: Naming
    prefix: str
    found: State
    others: list[str]

    @property
    def key(self) -> str:
        return self.prefix.rstrip("._") or "."

    @cached_property
    def fitting(self) -> State:
        own, free = self.module.state_dict(), _free_lengths(self.module)

        def fits(name: str, shape: list[int]) -> bool:
            if name in free and len(shape) > free[name] and (free[name] == 0 or shape[1] == 1):
                shape[free[name]] = own[name].shape[free[name]]
            return shape == list(own[name].shape)

        return {name: value for name, value in self.found.items() if fits(name, list(value.shape))}

    @cached_property
    def faults(self) -> str:
        """Why this is not the model's trunk, if it is not."""
        own = {name: value for name, value in self.module.state_dict().items() if not HEAD.match(name)}
        families = {_family(self.naming[name]) for name in own}
        spare = dict(self.module.named_buffers())
        faults = {
            "missing": [name for name in own if name not in self.found and not name.endswith(OPTIONAL)],
            "not in the model": [
                name
                for name in self.others
                if name not in spare and not HEAD.match(name) and (_family(name) in families or TRUNK.match(name))
            ],
            "of another shape": [
                f"{name} {tuple(self.found[name].shape)} for {tuple(value.shape)}"
                for name, value in own.items()
                if name in self.found and name not in self.fitting
            ],
        }
        return "; ".join(f"{fault}: {listing(names, 3)}" for fault, names in faults.items() if names)

    def repeats(self, other: _Candidate) -> bool:
        return all(value.equal(other.fitting[name]) for name, value in self.fitting.items() if name in other.fitting)


def load_weights(
    module: nn.Module, tensors: State, origin: str, key: str | None = None, namings: Sequence[Naming] = ()
) -> Placed:
    """Load the one network in `tensors` that has this architecture, or the one under `key`.

    The number of classes, and one input channel in place of three, are taken from the checkpoint.
    """
    candidates = [it for naming in (*_namings(module), *namings) for it in _candidates(module, tensors, naming)]
    candidates.sort(key=lambda it: -len(it.fitting))
    whole = [it for it in candidates if not it.faults]
    if not whole:
        closest = candidates[0] if candidates else _Candidate(module, _namings(module)[0], "", {}, [])
        raise ActstoreError(
            f"{origin} does not fit this {type(module).__name__}. Check --model.\nWeights {closest.faults}."
        )
    chosen = whole
    if key:
        part = "." + WRAPPERS.sub("", f"{key}.")
        chosen = [it for it in whole if it.key == key] or [it for it in whole if part in f".{it.key}."]
    if len(distinct := _distinct(chosen)) != 1:
        problem = "holds several networks that differ" if chosen else f"has no network under {key}"
        keys = ", ".join(it.key for it in distinct or _distinct(whole))
        raise ActstoreError(f"{origin} {problem}. Choose with --weights-key: {keys}.")
    return _place(distinct[0], origin)


def _distinct(candidates: Sequence[_Candidate]) -> list[_Candidate]:
    """Of identical copies, the first, which has the most of a head."""
    distinct: list[_Candidate] = []
    for candidate in candidates:
        distinct += [] if any(map(candidate.repeats, distinct)) else [candidate]
    return distinct


def _namings(module: nn.Module) -> list[Naming]:
    """The model's own names; those of its children put in an nn.Sequential; and those of its trunk on its own."""
    names = list(module.state_dict())
    numbers = {child: str(number) for number, (child, _) in enumerate(module.named_children())}
    split = [name.partition(".") for name in names]
    namings: list[Naming] = [{name: name for name in names}]
    if all(child in numbers for child, _, _ in split):
        namings.append({child + dot + rest: numbers[child] + dot + rest for child, dot, rest in split})
    if len(trunks := {name.partition(".")[0] for name in names if not HEAD.match(name)}) == 1:
        namings.append({name: name.removeprefix(f"{min(trunks)}.") for name in names})
    return namings


def _candidates(module: nn.Module, tensors: State, naming: Naming) -> list[_Candidate]:
    """One for each prefix under which the checkpoint has any of a few of the trunk's tensors."""
    own, plain = module.state_dict(), {key: WRAPPERS.sub("", key) for key in tensors}
    if len(set(plain.values())) < len(plain):  # one network is kept under the key `module`, beside another
        plain = {key: key for key in tensors}
    trunk = [name for name in naming if not HEAD.match(name) and not name.endswith(OPTIONAL)]
    anchors = {naming[name]: own[name].shape for name in trunk[:: max(1, len(trunk) // 8)]}
    prefixes = Counter(
        name.removesuffix(anchor)
        for key, name in plain.items()
        for anchor, shape in anchors.items()
        if name.endswith(anchor) and tensors[key].shape == shape
    )
    ours, candidates = {theirs: name for name, theirs in naming.items()}, []
    for prefix, _ in prefixes.most_common(MOST_PREFIXES):
        under = {name.removeprefix(prefix): tensors[key] for key, name in plain.items() if name.startswith(prefix)}
        found = {ours[name]: value for name, value in under.items() if name in ours}
        candidates.append(_Candidate(module, naming, prefix, found, [name for name in under if name not in ours]))
    return candidates


def _family(name: str) -> str:
    """`layer4.2.conv1.weight` is of the family `layer`."""
    first = name.partition(".")[0]
    return first.rstrip("0123456789") or first


def _free_lengths(module: nn.Module) -> dict[str, int]:
    """The axes that a checkpoint may have at another length: the classes, and the input's channels."""
    layers = {path: part for path, part in module.named_modules() if isinstance(part, nn.Linear | nn.Conv2d)}
    heads = {path: len(part.weight) for path, part in layers.items() if HEAD.match(f"{path}.")}
    classes = list(heads.values())[-1:]
    free = {f"{path}.{part}": 0 for path, count in heads.items() if count in classes for part in ("weight", "bias")}
    stems = [path for path, part in layers.items() if isinstance(part, nn.Conv2d) and part.in_channels == 3]
    return free | {f"{path}.weight": 1 for path in stems[:1]}


def _place(candidate: _Candidate, origin: str) -> Placed:
    module, own = candidate.module, candidate.module.state_dict()
    for name, value in candidate.fitting.items():
        if value.shape != own[name].shape:
            _resize(module, name, value.shape)
    module.load_state_dict(module.state_dict() | candidate.fitting, assign=True)
    missing = [name for name in own if name not in candidate.fitting and not name.endswith(OPTIONAL)]
    absent, notices = without_head(module, missing, origin)
    if unused := sorted({name.partition(".")[0] for name in candidate.others}):
        notices.append(f"Not used of {origin}: {listing(unused)}.")
    return Placed(absent, notices)


def _resize(module: nn.Module, name: str, shape: torch.Size) -> None:
    module.get_parameter(name).data = torch.empty(shape)
    part = module.get_submodule(name.rpartition(".")[0])
    if isinstance(part, nn.Linear):
        part.out_features = len(part.weight)
    elif isinstance(part, nn.Conv2d):
        part.out_channels, part.in_channels = len(part.weight), part.groups * part.weight.shape[1]


def without_head(module: nn.Module, missing: Iterable[str], origin: str) -> Placed:
    """Put zeros in the parts that are `missing` any weights, so that nothing random is left in the model."""
    parts = sorted({name.rpartition(".")[0] for name in missing})
    absent = {name: value for name, value in module.state_dict().items() if name.rpartition(".")[0] in parts}
    module.load_state_dict({name: torch.zeros_like(value) for name, value in absent.items()}, strict=False, assign=True)
    notice = f"{origin} has no weights for {listing(parts)}, so the layers from there on are left out."
    return Placed(list(absent), [notice] * bool(parts))
