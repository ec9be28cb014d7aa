"""Reading every tensor in a checkpoint, however it is nested, without running any code in it."""

import pickle
import pickletools
import re
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file

from actstore.errors import ActstoreError, listing
from actstore.identity import file_digest

State = dict[str, torch.Tensor]

# In a safetensors file's metadata: the path of a file, named by its digest, that has the rest of the weights.
REST = "actstore.rest"
# PyTorch lets only true dictionaries be filled, so classes that may be kinds of dictionary get one.
DICTIONARY = re.compile(r"dict|map|cfg|conf|munch|bunch|box|param|arg|option|setting", re.IGNORECASE)
SAVE_ALONE = "Save the weights alone, with torch.save(model.state_dict(), FILE)."


class _Inert(list):
    """Stands in for an object that is not a weight, such as a path or a NumPy number. It keeps nothing."""

    def __init__(self, *_: object, **__: object) -> None:
        super().__init__()

    def __setstate__(self, _: object) -> None:
        pass

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)


class _PlainDictionary:
    def __new__(cls, *_: object, **__: object) -> Any:
        return OrderedDict()


def read_checkpoint(path: Path) -> State:
    """The tensors in a safetensors file or a PyTorch checkpoint, by their keys joined with dots."""
    objects: list[str] = []
    try:
        if path.suffix == ".safetensors":
            return _rest_of(path) | load_file(path)
        objects = _objects_in(path)
        stand_ins = [(_PlainDictionary if DICTIONARY.search(name) else _Inert, name) for name in objects]
        # A class each, since PyTorch files them by class.
        with torch.serialization.safe_globals([(type("StandIn", (kind,), {}), name) for kind, name in stand_ins]):
            state = dict(_flattened(torch.load(path, map_location="cpu", weights_only=True), "", set()))
    except (
        pickle.UnpicklingError,
        RuntimeError,
        EOFError,
        LookupError,
        ValueError,
        TypeError,
        SafetensorError,
    ) as error:
        raise ActstoreError(
            f"{path} is damaged, or holds more than weights and cannot be read safely. {SAVE_ALONE}"
        ) from error
    if not state:
        inside = f" outside objects that cannot be read safely ({listing(objects, 3)})" if objects else ""
        raise ActstoreError(f"{path} has no weights{inside}. {SAVE_ALONE}")
    return state


def _objects_in(path: Path) -> list[str]:
    """The classes and functions that the file names, of which none is imported."""
    if zipfile.is_zipfile(path):
        return sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path))
    with path.open("rb") as file:  # the format before PyTorch 1.6: three pickles of header, then the content
        named = [name for _ in range(4) for opcode, name, _ in pickletools.genops(file) if opcode.name == "GLOBAL"]
    return sorted({str(name).replace(" ", ".").replace("__builtin__", "builtins") for name in named})


def _flattened(content: object, key: str, within: set[int]) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(content, torch.Tensor):
        yield key, content.detach()
    elif isinstance(content, Mapping | list | tuple) and id(content) not in within:
        for name, part in content.items() if isinstance(content, Mapping) else enumerate(content):
            yield from _flattened(part, f"{key}.{name}" if key else str(name), within | {id(content)})


def _rest_of(path: Path) -> State:
    """The frozen weights that fine-tuned networks share."""
    with safe_open(path, "pt") as file:
        named = (file.metadata() or {}).get(REST)
    if not named:
        return {}
    rest = path.parent / named
    if not rest.is_file() or file_digest(rest) != rest.stem:
        raise ActstoreError(f"{path} needs the frozen weights in {rest}, which have gone or changed. Restore them.")
    return load_file(rest)
