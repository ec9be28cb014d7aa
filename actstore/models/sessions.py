"""Running an ONNX graph in ONNX Runtime."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from actstore.console import say

CUDA_PROVIDER = "CUDAExecutionProvider"
# TF32 would round the inputs of every convolution to ten bits.
CUDA_OPTIONS = {
    "use_tf32": "0",
    "cudnn_conv_algo_search": "HEURISTIC",
    "arena_extend_strategy": "kSameAsRequested",
}


def takes_channels_last(shape: Sequence[object]) -> bool:
    return shape[-1] in (1, 3) and shape[1] not in (1, 3)


class OnnxRunner:
    """`tensors` gives each wanted layer's name in the graph. `gpu` is None for the CPU."""

    def __init__(self, graph: Path, tensors: Mapping[str, str], threads: int = 0, gpu: int | None = None) -> None:
        from actstore.models.graph import pruned

        self.about = {"runner": "onnxruntime", "version": runtime().__version__}
        self.about |= {"device": "cpu"} if gpu is None else {"device": "cuda", "gpu": str(gpu)}
        self._tensors = {layer: tensor for layer, tensor in tensors.items() if layer != "input"}
        if self._tensors:
            self._session = _session(pruned(graph, list(self._tensors.values())), graph.parent, threads, gpu)
            self._input = self._session.get_inputs()[0]

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        if not self._tensors:
            return {"input": images}
        given = images.transpose(0, 2, 3, 1) if takes_channels_last(self._input.shape) else images
        outputs = self._session.run(None, {self._input.name: given})
        return {"input": images} | dict(zip(self._tensors, outputs, strict=True))


def runtime() -> ModuleType:
    wheels = [name for name in ("onnxruntime", "onnxruntime-gpu") if list(metadata.distributions(name=name))]
    if len(wheels) > 1:
        say(
            "onnxruntime and onnxruntime-gpu are both installed, and overwrite each other's files. "
            "To use a GPU: pip uninstall onnxruntime onnxruntime-gpu; pip install onnxruntime-gpu"
        )
    import onnxruntime

    return onnxruntime


def _session(graph: bytes, weights: Path, threads: int, gpu: int | None) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # What goes wrong is raised too, so the log would only add a page of C++.
    options.log_severity_level = 4
    onnxruntime.set_default_logger_severity(4)
    # Spinning threads would take the cores from decoding and compression.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(weights))
    provider, settings = "CPUExecutionProvider", {}
    if gpu is not None:
        provider, settings = CUDA_PROVIDER, CUDA_OPTIONS | {"device_id": str(gpu)}
        onnxruntime.preload_dlls()
    session = onnxruntime.InferenceSession(graph, options, providers=[(provider, settings)], enable_fallback=False)
    if session.get_providers()[0] != provider:  # it falls back on the CPU even so
        raise RuntimeError("its CUDA provider does not load")
    return session
