"""What a store knows of its models, its sets and their extractions. Each is one JSON file."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, NamedTuple

from actstore.errors import ActstoreError, UnknownNameError, listing, unknown
from actstore.identity import fingerprint

Json = dict[str, Any]

# The source of a set that fine-tuning makes for itself, of rotated, flipped and zoomed pictures.
VIEWS = "finetune:views"
# In place of a column's name, for what has read the whole table.
ALL_FACTORS = ""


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
    # A name for each axis. Along `token`, `extra_tokens` are not patches, and one of them may be the `class_token`.
    axes: tuple[str, ...] = ()
    extra_tokens: tuple[int, ...] = ()
    class_token: int | None = None

    @property
    def units(self) -> int:
        return math.prod(self.shape)

    @classmethod
    def from_json(cls, fields: Json) -> Layer:
        layer = cls(**fields)
        return replace(
            layer,
            shape=tuple(layer.shape),
            steps=tuple(map(Step._make, layer.steps)),
            axes=tuple(layer.axes) or _axes_in_format_1(layer.shape),
            extra_tokens=tuple(layer.extra_tokens),
        )


def _axes_in_format_1(shape: Sequence[int]) -> tuple[str, ...]:
    """Format 1 recorded no axes, and gave its arrays these names."""
    if len(shape) == 3 and shape[0] == shape[1] != shape[2]:
        return ("y", "x", "channel")
    usual = {1: ("unit",), 2: ("token", "feature"), 3: ("channel", "y", "x")}
    return usual.get(len(shape), tuple(f"axis_{axis}" for axis in range(len(shape))))


@dataclass(frozen=True)
class Model:
    """A network with its preprocessing, pooling and precision.

    `identity` is in the tag of every row, and never changes. `signature` is the digest of what the network was last
    seen to compute. The two start out equal, and part only when a network whose digest has changed with its
    libraries is found to give the stored values. Equal signatures mean equal values if they are `conclusive`.
    """

    name: str
    identity: str
    dtype: str
    layers: tuple[Layer, ...]
    output: str | None
    preprocessing: Json
    request: Json
    signature: str = ""
    conclusive: bool = False
    # The layers that the network returns.
    heads: list[str] = field(default_factory=list)
    # Why each part of the network that is not a layer is not.
    left_out: dict[str, str] = field(default_factory=dict)
    provenance: Json = field(default_factory=dict)

    @classmethod
    def from_json(cls, fields: Json) -> Model:
        return replace(cls(**fields), layers=tuple(map(Layer.from_json, fields["layers"])))

    @property
    def guarantee(self) -> str:
        """The signature of the extractions that need no check against this model, or "" if all do."""
        return self.signature if self.conclusive else ""

    @cached_property
    def _by_name(self) -> dict[str, Layer]:
        labelled = {layer.label: layer for layer in self.layers if layer.label}
        named = {layer.name: layer for layer in self.layers}
        return ({"output": named[self.output]} if self.output in named else {}) | labelled | named

    def layer(self, name: str) -> Layer:
        """The layer with this name or label."""
        if name not in self._by_name:
            if parts := [part for part in self.left_out if _is_named(part, name)]:
                raise UnknownNameError(f"{self.name} has no layer {parts[0]}: {self.left_out[parts[0]]}.")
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

    def passed_over(self, patterns: Iterable[str]) -> list[str]:
        """The parts that the patterns would pick out, were they layers."""
        return [part for part in self.left_out if any(it == "all" or _is_named(part, it) for it in patterns)]

    @property
    def why_no_output(self) -> str:
        returned = f"It returns {listing(self.heads)}" if self.heads else "What it returns is not among its layers"
        return (
            f"Verdicts are taken at a model's output, and that of {self.name} is not clear. {returned}. "
            "Name the layer with --output, to `extract` or `run`."
        )

    def require_output(self) -> str:
        if self.output is None:
            raise ActstoreError(self.why_no_output)
        return self.output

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
    if pattern == "all" or (pattern == "default" and layer.default):
        return True
    return any(name and _is_named(name, pattern) for name in (layer.name, layer.label))


def _is_named(name: str, pattern: str) -> bool:
    """A module's path stands for all its calls."""
    return name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name.partition("@")[0], pattern)


@dataclass(frozen=True)
class Set:
    """A stimulus set as it was last extracted: each file's digest, and the table.

    `stamps` has the size and time of each file and folder at the source, by which a change there is noticed.
    """

    name: str
    source: str
    images: dict[str, str]
    rows: list[dict[str, str]]
    table_digest: str = ""
    stamps: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_json(cls, fields: Json) -> Set:
        return cls(**fields)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.images, self.rows)

    @cached_property
    def images_digest(self) -> str:
        """Of the files' names and contents, in any order."""
        return fingerprint(self.images)

    def factor_digest(self, column: str) -> str:
        """Of one column of the table, which may be absent; or for `ALL_FACTORS`, of the whole table."""
        return fingerprint(self.rows if column == ALL_FACTORS else [row.get(column) for row in self.rows])


@dataclass(frozen=True)
class Extraction:
    """One model's activations for one set.

    `rows` gives the digest of the image in each row of the arrays, or None for a row not in use. Of `layers`,
    those in `stored` have arrays. Layers in `pending` are still being written. `signature` is the model's, if that is
    conclusive and the rows are known to be its own: they were computed under it, or checked against it.
    With `layers` but none `stored`, the arrays have been deleted and the layers' Gram matrices kept.
    """

    model: str
    stimuli: str
    rows: list[str | None] = field(default_factory=list)
    layers: list[str] = field(default_factory=list)
    stored: list[str] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    signature: str = ""
    # Whether all its arrays were made by `run --keep matrices`, which may therefore delete them.
    temporary: bool = False

    @classmethod
    def from_json(cls, fields: Json) -> Extraction:
        return cls(**fields)

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {digest: row for row, digest in enumerate(self.rows) if digest}

    @property
    def matrices_only(self) -> bool:
        return bool(self.layers) and not self.stored

    def state(self, stimuli: Set) -> str:
        """`whole`, `unfinished`, or `out of date` if the set has gained or changed images since."""
        if self.pending:
            return "unfinished"
        return "whole" if self.row_of.keys() >= set(stimuli.images.values()) else "out of date"
