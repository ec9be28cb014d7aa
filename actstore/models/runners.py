"""Running a network on batches of images: by ONNX Runtime, or by PyTorch if it has no graph."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from actstore.console import say
from actstore.errors import ActstoreError, unknown
from actstore.models.network import GRAPH, PROBE, Network, agrees, sample

DEVICES = ("auto", "cpu", "cuda")
# TF32 would round the inputs of every convolution to ten bits.
CUDA_OPTIONS = {
    "use_tf32": "0",
    "cudnn_conv_algo_search": "HEURISTIC",
    "arena_extend_strategy": "kSameAsRequested",
}


class Runner(Protocol):
    """May be called from several threads at once."""

    about: dict[str, str]

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        """Each layer's values, images first."""


def choose_device(device: str) -> str:
    """`cpu` where there is no GPU to try. ONNX Runtime's own list of providers does not tell."""
    if device not in DEVICES:
        raise unknown("device", device, DEVICES)
    if device == "cpu" or _driver_sees_gpu():
        return device
    if device == "cuda":
        raise ActstoreError("--device cuda was asked for, but no CUDA device is available. Use --device cpu.")
    return "cpu"


def _driver_sees_gpu() -> bool:
    try:
        return ctypes.CDLL("nvcuda.dll" if hasattr(ctypes, "windll") else "libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def open_runner(network: Network, layers: Sequence[str], device: str, threads: int) -> Runner:
    """A runner that has just reproduced the values that were checked against PyTorch."""
    if not network.folder.is_dir():
        raise ActstoreError(f"{network.folder} is not there. Set ACTSTORE_CACHE to a folder that all workers see.")
    if choose_device(device) != "cpu":
        try:
            return _checked(network, layers, "cuda", threads)
        except Exception as error:  # drivers and providers fail in many ways
            if device == "cuda":
                raise ActstoreError(f"CUDA does not work here: {error}\nUse --device cpu.") from error
            say(f"CUDA does not work here, so the CPU is used: {error}")
    return _checked(network, layers, "cpu", threads)


def _checked(network: Network, layers: Sequence[str], device: str, threads: int) -> Runner:
    runner: Runner
    if tensors := network.description.tensors:
        runner = OnnxRunner(network.folder / GRAPH, {layer: tensors[layer] for layer in layers}, device, threads)
    else:
        from actstore.models.pytorch.runner import TorchRunner

        runner = TorchRunner(network, layers, device)
    with np.load(network.folder / PROBE) as probe:
        found = runner(probe["image"][None])
        for position, layer in enumerate(network.description.layers):
            if layer.name in layers and not agrees(sample(found[layer.name]), probe[f"arr_{position}"]):
                raise ActstoreError(
                    f"On the {device}, layer {layer.name} does not give the values that were checked against "
                    f"PyTorch. Delete {network.folder} to export the model again."
                )
    return runner


class OnnxRunner:
    def __init__(self, graph: Path, tensors: Mapping[str, str], device: str, threads: int) -> None:
        from actstore.models.graph import pruned

        self.about = {"runner": "onnxruntime", "version": _runtime().__version__, "device": device}
        self._tensors = {layer: tensor for layer, tensor in tensors.items() if layer != "input"}
        if self._tensors:
            self._session = _session(pruned(graph, list(self._tensors.values())), graph.parent, device, threads)
            self._input = self._session.get_inputs()[0]

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        outputs = self._run(images) if self._tensors else []
        return {"input": images} | dict(zip(self._tensors, outputs, strict=True))

    def _run(self, images: np.ndarray) -> list[np.ndarray]:
        if self._input.shape[0] == 1 and len(images) > 1:  # a user's graph with its batch size fixed
            return [np.concatenate(parts) for parts in zip(*map(self._run, images[:, None]), strict=True)]
        if self._input.shape[-1] == 3:
            images = images.transpose(0, 2, 3, 1)
        return self._session.run(None, {self._input.name: images})


def _runtime() -> Any:
    wheels = [name for name in ("onnxruntime", "onnxruntime-gpu") if list(metadata.distributions(name=name))]
    if len(wheels) > 1:
        say(
            "onnxruntime and onnxruntime-gpu are both installed, and overwrite each other's files. "
            "To use a GPU: pip uninstall onnxruntime onnxruntime-gpu; pip install onnxruntime-gpu"
        )
    import onnxruntime

    return onnxruntime


def _session(graph: bytes, weights: Path, device: str, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Spinning threads would take the cores from decoding and compression.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(weights))
    provider, settings = "CPUExecutionProvider", {}
    if device == "cuda":
        provider, settings = "CUDAExecutionProvider", CUDA_OPTIONS
        onnxruntime.preload_dlls()
    session = onnxruntime.InferenceSession(graph, options, providers=[(provider, settings)], enable_fallback=False)
    if session.get_providers()[0] != provider:  # it falls back on the CPU even so
        raise RuntimeError(f"ONNX Runtime could not load its {provider}")
    return session
