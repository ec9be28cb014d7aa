"""All that is needed to build a model, as a store records it. No network is loaded here."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypedDict

from actstore.errors import ActstoreError, unknown
from actstore.identity import file_digest, fingerprint
from actstore.store.records import Json
from actstore.store.root import Store

MODULE = "nn.Module"
SIZES = range(16, 2049)
CHOICES = {
    "fit": ("pad", "stretch", "crop", "model"),
    "channels": ("rgb", "bgr"),
    "pool": ("mean", "cls"),
    "dtype": ("float32", "float16"),
}
# The files of a model's folder that transformers may read.
FOLDER_SUFFIXES = (".json", ".safetensors", ".bin")


class ModelOptions(TypedDict, total=False):
    """What may be said of a model beside its name. docs/models.md explains each."""

    weights: str | Path | None
    weights_key: str | None
    alias: str | None
    size: int | Sequence[int] | None
    fit: str | None
    transform: Callable[[Any], Any] | None
    mean: float | Sequence[float] | None
    std: float | Sequence[float] | None
    channels: str | None
    background: str | None
    pool: str | None
    dtype: str | None
    output: str | None
    step: float | None


@dataclass(frozen=True)
class Request:
    """None stands for the model's own setting, or the default."""

    source: str
    weights: str | None = None
    # The digest of the weights file, the .onnx file or the module's trace.
    content: str | None = None
    weights_key: str | None = None
    # Which state of the source: a commit on the hub, or the digest of a folder's files.
    revision: str | None = None
    size: int | list[int] | None = None
    fit: str | None = None
    transform: Json | None = None
    mean: list[float] | None = None
    std: list[float] | None = None
    channels: str | None = None
    background: str | None = None
    pool: str | None = None
    dtype: str | None = None
    output: str | None = None
    # A checkpoint's number, such as its epoch.
    step: float | None = None
    # The user's own objects, which no record can hold: the module, and the transform.
    module: Any = field(default=None, compare=False, repr=False)
    function: Any = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        for option, choices in CHOICES.items():
            if getattr(self, option) not in (None, *choices):
                raise unknown(option, getattr(self, option), choices)
        if self.sides and not (len(self.sides) == 2 and all(side in SIZES for side in self.sides)):
            raise ActstoreError(f"--size is a side, or a height and a width, from {SIZES[0]} to {SIZES[-1]} pixels.")
        if any(values is not None and len(values) != 3 for values in (self.mean, self.std)):
            raise ActstoreError("--mean and --std take one number, or three: red, green and blue.")
        if not all(map(math.isfinite, self.mean or [])) or not all(0 < value < math.inf for value in self.std or []):
            raise ActstoreError("--mean must be finite, and --std above 0.")
        if self.step is not None and not (isinstance(self.step, int | float) and math.isfinite(self.step)):
            raise ActstoreError(f"--step takes a number, such as the epoch, not {self.step!r}.")
        if self.weights_key and not self.checkpoint:
            raise ActstoreError("--weights-key chooses within a checkpoint. Give one with --weights FILE.")
        if self.transform and self.fit:
            raise ActstoreError("A transform does the fitting itself. Leave out --fit.")

    @property
    def sides(self) -> tuple[int, ...] | None:
        """The height and the width."""
        return None if self.size is None else (self.size,) * 2 if isinstance(self.size, int) else tuple(self.size)

    @property
    def seed(self) -> int | None:
        found = re.fullmatch(r"random:(\d{1,18})", self.weights or "")
        return int(found[1]) if found else None

    @property
    def checkpoint(self) -> Path | None:
        return Path(self.weights) if self.weights and self.seed is None else None

    @property
    def is_onnx(self) -> bool:
        return self.source.lower().endswith(".onnx")

    @property
    def is_folder(self) -> bool:
        return Path(self.source).is_absolute() and not self.is_onnx

    @property
    def files(self) -> list[Path]:
        """What it is built from on the user's disk."""
        return [Path(self.source)] * (self.is_onnx or self.is_folder) + [*filter(None, [self.checkpoint])]

    def as_recorded(self, store: Store) -> Json:
        """A weights file inside the store is named from the store's root, so that the store can be moved."""
        record = {option.name: getattr(self, option.name) for option in fields(self) if option.compare}
        if self.checkpoint and self.checkpoint.is_relative_to(store.path):
            record["weights"] = self.checkpoint.relative_to(store.path).as_posix()
        return record


def folder_digest(folder: Path) -> str:
    files = sorted(path for path in folder.glob("*") if path.suffix in FOLDER_SUFFIXES and path.is_file())
    return fingerprint([(path.name, file_digest(path)) for path in files])
