"""What a store knows of its models, its sets and their extractions. Each is one JSON file."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, NamedTuple

from actstore.errors import unknown
from actstore.identity import fingerprint

Json = dict[str, Any]

# The source of a set that fine-tuning makes for itself, of rotated, flipped and zoomed pictures.
VIEWS = "finetune:views"


class Step(NamedTuple):
    """`relu`, or `max_pool` with square windows that give `size` by `size` values."""

    op: str
    kernel: int = 0
    stride: int = 0
    padding: int = 0
    size: int = 0


class Recipe(NamedTuple):
    """How to get a layer: read `source`, apply `steps`, and reshape."""

    source: str
    steps: tuple[Step, ...] = ()


@dataclass(frozen=True)
class Layer:
    name: str
    depth: int
    kind: str
    shape: tuple[int, ...]
    label: str = ""
    default: bool = False
    # The earlier layer, if any, from which this one follows bit for bit by `steps` and a reshape.
    parent: str | None = None
    steps: tuple[Step, ...] = ()

    @property
    def units(self) -> int:
        return math.prod(self.shape)

    @classmethod
    def from_json(cls, fields: Json) -> Layer:
        return replace(cls(**fields), shape=tuple(fields["shape"]), steps=tuple(map(Step._make, fields["steps"])))


@dataclass(frozen=True)
class Model:
    name: str
    identity: str
    dtype: str
    layers: tuple[Layer, ...]
    output: str
    preprocessing: Json
    request: Json

    @classmethod
    def from_json(cls, fields: Json) -> Model:
        return replace(cls(**fields), layers=tuple(map(Layer.from_json, fields["layers"])))

    @cached_property
    def _by_name(self) -> dict[str, Layer]:
        labelled = {layer.label: layer for layer in self.layers if layer.label}
        return labelled | {layer.name: layer for layer in self.layers}

    def layer(self, name: str) -> Layer:
        """The layer with this name or label."""
        if name not in self._by_name:
            hint = f"`actstore layers --model {self.name}` lists them."
            raise unknown(f"layer of {self.name}", name, self._by_name, hint)
        return self._by_name[name]

    def select(self, patterns: Iterable[str] | None) -> list[str]:
        """The layers that names, labels, globs, `default` or `all` pick out, from first to last."""
        chosen: set[str] = set()
        for pattern in patterns or ["default"]:
            matches = [layer for layer in self.layers if _matches(layer, pattern)] or [self.layer(pattern)]
            chosen.update(layer.name for layer in matches)
        return self.in_order(chosen)

    def in_order(self, names: Collection[str]) -> list[str]:
        return [layer.name for layer in self.layers if layer.name in names]

    def recipe(self, name: str, stored: Collection[str]) -> Recipe | None:
        """How the layer follows from those `stored`, if it does."""
        layer = self.layer(name)
        steps: tuple[Step, ...] = ()
        while layer.name not in stored:
            if layer.parent is None:
                return None
            steps, layer = layer.steps + steps, self.layer(layer.parent)
        return Recipe(layer.name, steps)


def _matches(layer: Layer, pattern: str) -> bool:
    module = layer.name.partition("@")[0]
    if pattern == "all" or (pattern == "default" and layer.default):
        return True
    return any(name and fnmatchcase(name, pattern) for name in (layer.name, module, layer.label))


@dataclass(frozen=True)
class Set:
    """A stimulus set as it was last extracted: each file's digest, and the table."""

    name: str
    source: str
    images: dict[str, str]
    rows: list[dict[str, str]]
    table_digest: str = ""

    @classmethod
    def from_json(cls, fields: Json) -> Set:
        return cls(**fields)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.images, self.rows)


@dataclass(frozen=True)
class Extraction:
    """One model's activations for one set.

    `rows` gives the digest of the image in each row of the arrays, or None for a row not in use. Of `layers`,
    those in `stored` have arrays. Layers in `pending` are still being written.
    """

    model: str
    stimuli: str
    rows: list[str | None] = field(default_factory=list)
    layers: list[str] = field(default_factory=list)
    stored: list[str] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)

    @classmethod
    def from_json(cls, fields: Json) -> Extraction:
        return cls(**fields)

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {digest: row for row, digest in enumerate(self.rows) if digest}

    def state(self, stimuli: Set) -> str:
        """`whole`, `unfinished`, or `out of date` if the set has gained or changed images since."""
        if self.pending:
            return "unfinished"
        return "whole" if self.row_of.keys() >= set(stimuli.images.values()) else "out of date"
