"""Which model the user means, and the name that it goes by in the store. Nothing is loaded here."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypedDict

from actstore.errors import ActstoreError, unknown
from actstore.identity import file_digest
from actstore.store.records import Json
from actstore.store.root import Store

MODULE = "nn.Module"
SIZES = range(16, 2049)
CHOICES = {
    "fit": ("pad", "stretch", "crop"),
    "channels": ("rgb", "bgr"),
    "pool": ("mean", "cls"),
    "dtype": ("float32", "float16"),
}


class ModelOptions(TypedDict, total=False):
    """What may be said of a model beside its name. docs/models.md explains each."""

    weights: str | Path | None
    alias: str | None
    size: int | None
    fit: str | None
    mean: Sequence[float] | None
    std: Sequence[float] | None
    channels: str | None
    background: str | None
    pool: str | None
    dtype: str | None


@dataclass(frozen=True)
class Request:
    """None stands for the model's own setting, or the default."""

    source: str
    weights: str | None = None
    # The digest of the weights file, the .onnx file or the module.
    content: str | None = None
    size: int | None = None
    fit: str | None = None
    mean: list[float] | None = None
    std: list[float] | None = None
    channels: str | None = None
    background: str | None = None
    pool: str | None = None
    dtype: str | None = None
    module: Any = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        for option, choices in CHOICES.items():
            if getattr(self, option) not in (None, *choices):
                raise unknown(option, getattr(self, option), choices)
        if self.size is not None and self.size not in SIZES:
            raise ActstoreError(f"--size must be from {SIZES[0]} to {SIZES[-1]} pixels.")
        if any(values is not None and len(values) != 3 for values in (self.mean, self.std)):
            raise ActstoreError("--mean and --std take three numbers: red, green and blue.")
        if not all(0 < value < float("inf") for value in self.std or []):
            raise ActstoreError("--std must be above 0.")

    @property
    def seed(self) -> int | None:
        found = re.fullmatch(r"random:(\d{1,18})", self.weights or "")
        return int(found[1]) if found else None

    @property
    def is_onnx(self) -> bool:
        return self.source.lower().endswith(".onnx")

    def to_json(self) -> Json:
        return {option.name: getattr(self, option.name) for option in fields(self) if option.name != "module"}

    def as_recorded(self, store: Store) -> Json:
        """A weights file inside the store is named from the store's root, so that the store can be moved."""
        inside = self.weights and Path(self.weights).is_relative_to(store.path)
        relative = {"weights": Path(str(self.weights)).relative_to(store.path).as_posix()} if inside else {}
        return self.to_json() | relative


def resolve(store: Store, model: Any, options: ModelOptions) -> tuple[str, Request]:
    """The store's name for a model, and all that is needed to build it.

    `model` is a name, an .onnx file, an nn.Module, or the name of a model in the store. Each option that
    changes the activations is added to the name, so that variants stand side by side.
    """
    if strange := options.keys() - ModelOptions.__optional_keys__:
        raise unknown("option", strange.pop(), sorted(ModelOptions.__optional_keys__))
    name, request = _base(store, model)
    if weights := options.get("weights"):
        label, request = with_weights(request, str(weights))
        name += f":{label}"
    for option in ("size", "fit", "mean", "std", "channels", "background", "pool", "dtype"):
        value: Any = options.get(option)
        if option in ("mean", "std") and value is not None:
            value = [float(number) for number in value]
        if value not in (None, getattr(request, option) or {"fit": "pad", "dtype": "float32"}.get(option)):
            request = replace(request, **{option: value})
            name += f":{option}={','.join(map(str, value)) if isinstance(value, list) else value}"
    return options.get("alias") or name, request


def _base(store: Store, model: Any) -> tuple[str, Request]:
    if not isinstance(model, str | Path):
        from actstore.models.pytorch.weights import module_digest

        return type(model).__name__, Request(MODULE, content=module_digest(model), module=model)
    request = Request(str(model))
    if (recorded := store.request(request.source)) and not Path(model).is_file():
        request = Request(**recorded)
        if request.weights and request.seed is None:  # a fine-tuned model's file is named from the store's root
            request = replace(request, weights=str(store.path / request.weights))
    elif request.is_onnx:
        from actstore.models.onnx_files import onnx_digest

        path = _file(model, "ONNX")
        return path.name, Request(str(path), content=onnx_digest(path))
    return str(model), request


def with_weights(request: Request, weights: str) -> tuple[str, Request]:
    if request.is_onnx or request.source == MODULE:
        raise ActstoreError("An .onnx file or a module brings its own weights. Leave out --weights.")
    if re.match(r"random(:|$)", weights):
        request = replace(request, weights=weights, content=None)
        if request.seed is None:
            raise ActstoreError(f"--weights {weights} needs a seed that is a whole number, as in random:0.")
        return weights, request
    path = _file(weights, "weights")
    return path.stem, replace(request, weights=str(path), content=file_digest(path))


def _file(name: str | Path, kind: str) -> Path:
    path = Path(name).expanduser().absolute()
    if not path.is_file():
        raise ActstoreError(f"There is no {kind} file {path}.")
    return path
