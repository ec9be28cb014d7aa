"""A model made ready to run: exported once, checked, and kept in the cache."""

from __future__ import annotations

import json
import pickle
import subprocess
import sys
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from actstore.console import say
from actstore.errors import ActstoreError
from actstore.identity import build_once, cache_folder, fingerprint
from actstore.models.pooling import Reduction
from actstore.models.preprocess import Preprocessing, colour
from actstore.models.request import MODULE, Request
from actstore.store.records import Json, Layer, Model

# Raise this when exports made by earlier code must not be used.
EXPORT_VERSION = 1
GRAPH = "model.onnx"
DESCRIPTION = "network.json"
PROBE = "probe.npz"
REFUSAL = "refusal.txt"
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Description:
    """What exporting found out. `tensors` names each layer's value in the graph, and is empty without one."""

    digest: str
    layers: tuple[Layer, ...]
    output: str
    size: int
    mean: list[float]
    std: list[float]
    prefix_tokens: int | None
    tensors: dict[str, str]
    why_no_graph: str = ""

    def save(self, folder: Path, image: np.ndarray, expected: dict[str, np.ndarray]) -> None:
        """Keep a sample of the layers' values for one image too, by which every runner is checked."""
        samples = [sample(expected[layer.name]) for layer in self.layers]
        np.savez(folder / PROBE, *samples, image=image)
        (folder / DESCRIPTION).write_text(json.dumps(asdict(self)))


def sample(values: np.ndarray) -> np.ndarray:
    """The largest magnitude, which sets the scale of errors, then a thousand values spread over the layer."""
    flat = values.ravel()
    return np.append(np.abs(flat).max(), flat[np.linspace(0, flat.size - 1, 1009).astype(int)])


def probe_images(count: int, size: int) -> np.ndarray:
    """Seeded noise, in coarse blocks as well as fine so that deep layers respond."""
    rng = np.random.default_rng(0)
    coarse = rng.normal(size=(count, 3, size // 16 + 1, size // 16 + 1)).repeat(16, 2).repeat(16, 3)
    return (coarse[..., :size, :size] + rng.normal(0, 0.3, (count, 3, size, size))).astype(np.float32)


def agrees(found: np.ndarray, expected: np.ndarray) -> bool:
    if found.shape != expected.shape:
        return False
    return bool(np.abs(found - expected).max() <= TOLERANCE * np.abs(expected).max())


@dataclass(frozen=True)
class Network:
    request: Request
    folder: Path
    description: Description

    @classmethod
    def prepare(cls, request: Request) -> Network:
        weights = request.content or request.seed
        source = Path(request.source).suffix if request.is_onnx else request.source
        key = fingerprint(EXPORT_VERSION, version("torch"), source, weights, request.size)
        folder = build_once(cache_folder("models", key), lambda draft: _build(request, draft))
        fields: Json = json.loads((folder / DESCRIPTION).read_text())
        fields["layers"] = tuple(map(Layer.from_json, fields["layers"]))
        return cls(request, folder, Description(**fields))

    @property
    def preprocessing(self) -> Preprocessing:
        asked, own = self.request, self.description
        return Preprocessing(
            size=own.size,
            fit=asked.fit or "pad",
            background=colour(asked.background),
            mean=asked.mean or own.mean,
            std=asked.std or own.std,
            channels=asked.channels or "rgb",
        )

    @property
    def reduction(self) -> Reduction:
        return Reduction(self.request.pool, self.request.dtype or "float32", self.description.prefix_tokens)

    def model(self, name: str) -> Model:
        """Its record in a store."""
        preprocessing, reduction = asdict(self.preprocessing), self.reduction
        layers = reduction.layers(self.description.layers)
        names = [layer.name for layer in layers]
        return Model(
            name=name,
            identity=fingerprint(self.description.digest, preprocessing, reduction.pool, reduction.dtype),
            dtype=reduction.dtype,
            layers=layers,
            output=self.description.output if self.description.output in names else names[-1],
            preprocessing=preprocessing,
            request=self.request.to_json(),
        )


def _build(request: Request, folder: Path) -> None:
    if request.is_onnx:
        from actstore.models.onnx_files import adopt

        adopt(request, folder)
    elif request.source == MODULE:
        from actstore.models.pytorch.export import export

        export(request, folder)
    else:
        _export_apart(request, folder)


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
