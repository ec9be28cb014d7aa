"""A model made ready to run: examined and exported once, checked, and kept in the cache."""

from __future__ import annotations

import hashlib
import pickle
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path

from actstore.console import say
from actstore.errors import ActstoreError
from actstore.identity import build_once, cache_folder, fingerprint, is_built
from actstore.models import hub
from actstore.models.description import REFUSAL, Description
from actstore.models.pooling import Reduction
from actstore.models.preprocess import Preprocessing
from actstore.models.probes import sample
from actstore.models.request import MODULE, Request
from actstore.store.records import Model
from actstore.store.root import Store

# Raise this when exports made by earlier code must not be used.
EXPORT_VERSION = 2
# The libraries whose code is the network's, and those that export it.
MODEL_LIBRARIES = ("torch", "torchvision", "timm", "transformers")
EXPORT_LIBRARIES = ("onnx", "onnx-ir", "onnxscript", "onnxruntime", "onnxruntime-gpu")


@dataclass(frozen=True)
class Network:
    """In `request`, a module's `content` and a hub model's `revision` are filled in."""

    request: Request
    folder: Path
    description: Description

    @classmethod
    def prepare(cls, request: Request) -> Network:
        if request.module is not None:
            return cls._of_module(request)
        if not request.is_folder and is_built(folder := _folder(replace(request, revision=None))):
            # The first export of a hub model is filed before its revision is known.
            first = Description.read(folder)
            if first.repository and not request.revision:
                with suppress(OSError):
                    request = replace(request, revision=hub.current_revision(first.repository))
            if request.revision in (None, first.revision):
                return cls(replace(request, revision=first.revision), folder, first)
        return cls._cached(request)

    @classmethod
    def _cached(cls, request: Request) -> Network:
        folder = build_once(_folder(request), lambda draft: _build(request, draft))
        description = Description.read(folder)
        return cls(replace(request, revision=request.revision or description.revision), folder, description)

    @classmethod
    def _of_module(cls, request: Request) -> Network:
        """A module is known by its trace. Its cached export must also give the values that it gives now."""
        from actstore.models.pytorch.examine import trace_module

        trace, values_of = trace_module(request)
        network = cls._cached(replace(request, content=trace))
        live = values_of(network.description)
        if not network.description.differing(network.folder, live, probe=-1):
            return network
        # Something that no trace shows has changed, such as a hook that edits values through NumPy.
        values = hashlib.sha256(b"".join(sample(layer).tobytes() for layer in live.values())).hexdigest()
        return cls._cached(replace(request, content=fingerprint(trace, values)))

    @cached_property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing.of(self.request, self.description.input)

    @property
    def reduction(self) -> Reduction:
        return Reduction(self.request.pool, self.request.dtype or "float32")

    def model(self, store: Store, name: str) -> Model:
        """Its record in a store."""
        own, preprocessing, reduction = self.description, self.preprocessing.to_json(), self.reduction
        layers, unpooled = reduction.layers(own.layers)
        signature = fingerprint(own.digest, preprocessing, reduction.pool, reduction.dtype)
        libraries = {} if self.request.is_onnx else _versions(MODEL_LIBRARIES)
        model = Model(
            name=name,
            identity=signature,
            dtype=reduction.dtype,
            layers=layers,
            output=None if own.output in unpooled else own.output,
            preprocessing=preprocessing,
            request=self.request.as_recorded(store),
            signature=signature,
            # A trace shows one way through a module, and one that does not export may have others.
            conclusive=bool(own.tensors) or self.request.source != MODULE,
            heads=[head for head in own.heads if head not in unpooled],
            left_out=own.left_out | unpooled,
            provenance={"weights": own.weights, "libraries": libraries},
        )
        return replace(model, output=model.layer(self.request.output).name) if self.request.output else model


@cache
def _versions(names: tuple[str, ...]) -> dict[str, str]:
    return {name: found.version for name in names for found in list(metadata.distributions(name=name))[:1]}


def _folder(request: Request) -> Path:
    # Where a file or a folder lies does not matter, only what is in it.
    source = "file" if request.is_onnx or request.is_folder else request.source
    weights = (request.content or request.seed, request.weights_key, request.revision)
    versions = _versions(MODEL_LIBRARIES + EXPORT_LIBRARIES)
    return cache_folder("models", fingerprint(EXPORT_VERSION, versions, source, weights, request.size))


def _build(request: Request, folder: Path) -> None:
    if request.is_onnx:
        from actstore.models.onnx_files import adopt

        adopt(request, folder)
    elif request.source == MODULE:
        from actstore.models.pytorch.export import export

        export(request, folder)
    else:
        _export_apart(replace(request, function=None), folder)


def _export_apart(request: Request, folder: Path) -> None:
    """PyTorch never returns the gigabytes that an export takes, so it gets a process of its own."""
    say(f"Preparing {request.source}: loading it, exporting it to ONNX and checking it. This is done once.")
    command = [sys.executable, "-P", "-m", "actstore.models.pytorch.export"]
    done = subprocess.run(command, input=pickle.dumps((request, folder)), capture_output=True, check=False)
    if (folder / REFUSAL).exists():
        raise ActstoreError((folder / REFUSAL).read_text(encoding="utf-8"))
    if done.returncode:
        last_words = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
        cause = last_words[0] if done.returncode > 0 and last_words else "it was killed, perhaps for want of memory"
        raise ActstoreError(f"Could not prepare {request.source} in {folder.parent}: {cause}")
