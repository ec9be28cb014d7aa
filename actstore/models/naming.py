"""From what the user says of a model to its name in the store and its request."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

from actstore.errors import ActstoreError, unknown
from actstore.identity import file_digest
from actstore.models.request import MODULE, ModelOptions, Request, folder_digest
from actstore.store.root import Store

DEFAULTS = {"fit": "pad", "dtype": "float32"}
# What can only be a path, and no name on the hub.
PATH = re.compile(r"[.~/]|.*\\")


def resolve(store: Store, model: Any, options: ModelOptions) -> tuple[str, Request]:
    """The store's name for a model, and all that is needed to build it.

    `model` is a name, a folder, an .onnx file, an nn.Module, or the name of a model in the store. Each option that
    changes the activations is added to the name, so that variants stand side by side.
    """
    if strange := options.keys() - ModelOptions.__optional_keys__:
        raise unknown("option", strange.pop(), sorted(ModelOptions.__optional_keys__))
    name, request = _base(store, model)
    if options.get("alias") and name == request.source and not request.is_folder:  # so the hub's newest revision
        request = replace(request, revision=None)
    if weights := options.get("weights"):
        label, request = with_weights(request, str(weights))
        name += f":{label}"
    for option in ("weights_key", "size", "fit", "mean", "std", "channels", "background", "pool", "dtype"):
        value = _tidy(option, options.get(option))
        if value not in (None, getattr(request, option) or DEFAULTS.get(option)):
            request = replace(request, **{option: value})
            name += f":{option}={','.join(map(str, value)) if isinstance(value, list) else value}"
    if transform := options.get("transform"):
        earlier, request = request.transform, _with_transform(request, transform, sized=bool(options.get("size")))
        name += f":transform={request.transform['digest'][:8]}" if request.transform and not earlier else ""
    name = options.get("alias") or name
    if (recorded := store.request(name)) and recorded["source"] == request.source:
        # A name stays with its revision of a hub model, and with what was said of it.
        revision = request.revision if request.is_folder else recorded.get("revision")
        request = replace(request, revision=revision, output=recorded.get("output"), step=recorded.get("step"))
    step = request.step if (step := options.get("step")) is None else _tidy("step", step)
    return name, replace(request, output=options.get("output") or request.output, step=step)


def _tidy(option: str, value: Any) -> Any:
    """One spelling for each setting: a square's size is its side, and a mean has three numbers."""
    if value is None or option not in ("size", "mean", "std"):
        return float(value) if option == "step" and isinstance(value, Real) else value
    try:
        numbers = [float(number) for number in (value if isinstance(value, list | tuple) else _listed(value))]
        sides = [int(number) for number in numbers] if option == "size" else numbers
    except (TypeError, ValueError, OverflowError):
        raise ActstoreError(f"--{option} takes numbers, not {value!r}.") from None
    if option != "size":
        return numbers * 3 if len(numbers) == 1 else numbers
    if not sides or sides != numbers:
        raise ActstoreError(f"--size takes whole numbers of pixels, not {value!r}.")
    return sides[0] if len(sides) <= 2 and len(set(sides)) == 1 else sides


def _listed(value: Any) -> list[Any]:
    import numpy as np

    return np.ravel(value).tolist()


def _base(store: Store, model: Any) -> tuple[str, Request]:
    if not isinstance(model, str | Path):
        return type(model).__name__, Request(MODULE, module=model)
    name = str(model)
    if _is_folder(model):
        return name, _in_folder(Request(name))
    if (recorded := store.request(name)) and not Path(model).is_file():
        request = Request(**recorded)
        if request.checkpoint:  # a fine-tuned model's file is named from the store's root
            request = replace(request, weights=str(store.path / request.checkpoint))
        # Format 1 recorded a folder as it was typed, and nothing of its files.
        is_folder = not request.is_onnx and (_is_folder(request.source) or PATH.match(request.source))
        return name, _in_folder(request) if is_folder and not request.revision else request
    if untrained := re.fullmatch(r"(.+):(random:\d+)", name):  # as the store would name it
        return name, with_weights(_base(store, untrained[1])[1], untrained[2])[1]
    if Request(name).is_onnx:
        from actstore.models.onnx_files import onnx_digest

        path = _file(model, "ONNX")
        return path.name, Request(str(path), content=onnx_digest(path))
    if PATH.match(name):
        raise ActstoreError(f"There is no folder {name} with a model's config.json in it.")
    return name, Request(name)


def _in_folder(request: Request) -> Request:
    folder = Path(os.path.abspath(Path(request.source).expanduser()))  # noqa: PTH100 - resolve() would follow links
    return replace(request, source=str(folder), revision=folder_digest(folder))


def _is_folder(model: str | Path) -> bool:
    """A bare name is never a folder, so that one called resnet18 does not stand in for the network."""
    is_path = isinstance(model, Path) or re.search(r"[/\\]|^\.\.?$", model)
    return bool(is_path) and (Path(model).expanduser() / "config.json").is_file()


def with_weights(request: Request, weights: str) -> tuple[str, Request]:
    if request.is_onnx or request.source == MODULE:
        raise ActstoreError("An .onnx file or a module brings its own weights. Leave out --weights.")
    if re.match(r"random(:|$)", weights):
        request = replace(request, weights=weights, content=None, weights_key=None, step=None)
        if request.seed is None:
            raise ActstoreError(f"--weights {weights} needs a seed that is a whole number, as in random:0.")
        return weights, request
    path = _file(weights, "weights")
    return path.stem, replace(request, weights=str(path), content=file_digest(path), weights_key=None, step=None)


def _with_transform(request: Request, transform: Any, *, sized: bool) -> Request:
    from actstore.models.transforms import describe_transform

    sides, record = describe_transform(transform)
    if sized and request.sides != tuple(sides):
        raise ActstoreError(f"The transform gives {sides[0]} x {sides[1]} pixels. Leave out --size.")
    return replace(request, size=_tidy("size", sides), transform=record, function=transform)


def _file(name: str | Path, kind: str) -> Path:
    path = Path(name).expanduser().absolute()
    if not path.is_file():
        raise ActstoreError(f"There is no {kind} file {path}.")
    return path
