"""Choosing what runs a network: ONNX Runtime or PyTorch, on a GPU or the CPU. Each is checked before it is used."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from actstore.console import say
from actstore.errors import ActstoreError
from actstore.models.description import GRAPH
from actstore.models.devices import choose_device, one_line, require_cuda
from actstore.models.network import Network
from actstore.models.sessions import CUDA_PROVIDER, OnnxRunner, runtime

ONNX_RUNTIME, PYTORCH = "ONNX Runtime", "PyTorch"


class Runner(Protocol):
    """May be called from several threads at once."""

    about: dict[str, str]

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        """Each layer's values, images first."""


def open_runner(
    network: Network, layers: Sequence[str], device: str, threads: int, gpu_batch: int = 1, gpu: int = 0
) -> Runner:
    """A runner that has just reproduced the values that were checked against PyTorch.

    On the CPU it has `threads` of its own. On a GPU it takes up to `gpu_batch` images, and always runs that many.
    """
    if not network.folder.is_dir():
        raise ActstoreError(f"{network.folder} is not there. Set ACTSTORE_CACHE to a folder that all workers see.")
    libraries = [ONNX_RUNTIME] * bool(network.description.tensors) + [PYTORCH] * (not network.request.is_onnx)
    failures: list[str] = []
    for library in libraries if choose_device(device) != "cpu" else ():
        try:
            runner = _checked(network, _open(library, network, layers, threads, gpu, gpu_batch))
        except Exception as error:  # drivers and providers fail in many ways
            failures.append(f"{library}: {one_line(error)}")
        else:
            if failures:
                say(f"PyTorch runs this on the GPU, since ONNX Runtime cannot ({failures[0].partition(': ')[2]}).")
            return runner
    if failures and device == "cuda":
        raise ActstoreError(f"The GPU cannot be used ({'; '.join(failures)}). Use --device cpu.")
    if failures:
        say(f"This runs on the CPU, since the GPU cannot be used ({'; '.join(failures)}).")
    return _checked(network, _open(libraries[0], network, layers, threads, None, 1))


def _open(library: str, network: Network, layers: Sequence[str], threads: int, gpu: int | None, batch: int) -> Runner:
    description = network.description
    runner: Runner
    if library == ONNX_RUNTIME:
        if gpu is not None:
            has_cuda = CUDA_PROVIDER in runtime().get_available_providers()
            require_cuda(getattr(runtime(), "cuda_version", None) if has_cuda else None)
        runner = OnnxRunner(network.folder / GRAPH, {name: description.tensors[name] for name in layers}, threads, gpu)
    else:
        from actstore.models.pytorch.runner import TorchRunner

        runner = TorchRunner(network.request, description, layers, gpu)
    if description.alone:
        return OneAtATime(runner, {layer.name: layer.shape for layer in description.layers})
    return runner if gpu is None else Padded(runner, batch)


def _checked(network: Network, runner: Runner) -> Runner:
    found = runner(network.description.probes[-1:])
    if wrong := network.description.differing(network.folder, found, probe=-1):
        raise ActstoreError(
            f"on the {runner.about['device']}, layer {wrong[0]} does not give the values that were checked when the "
            f"model was exported to {network.folder}"
        )
    return runner


class OneAtATime:
    """For a network in which the images of a batch could affect each other. A layer may skip some images."""

    def __init__(self, runner: Runner, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self._runner, self._shapes, self.about = runner, shapes, runner.about

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        each = [self._runner(image[None]) for image in images]
        return {
            layer: np.stack([found[layer].reshape(self._shapes[layer]) for found in each])
            for layer in each[0]
            if all(layer in found and found[layer].size == np.prod(self._shapes[layer]) for found in each)
        }


class Padded:
    """Fills every batch up to one size, since cuDNN plans each convolution anew whenever the shape changes."""

    def __init__(self, runner: Runner, batch: int) -> None:
        self._runner, self._batch, self.about = runner, batch, runner.about

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        parts = []
        for start in range(0, len(images), self._batch):
            some = images[start : start + self._batch]
            padded = np.resize(some, (self._batch, *some.shape[1:])) if len(some) < self._batch else some
            parts.append({layer: values[: len(some)] for layer, values in self._runner(padded).items()})
        return parts[0] if len(parts) == 1 else {name: np.concatenate([it[name] for it in parts]) for name in parts[0]}
