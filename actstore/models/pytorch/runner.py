"""Running a network in PyTorch: one that does not export, or any where only PyTorch can use the GPU."""

import threading
from collections.abc import Sequence

import numpy as np
import torch

from actstore.models.description import Description
from actstore.models.devices import require_cuda
from actstore.models.pytorch.examine import taps_of
from actstore.models.pytorch.precision import evaluating, full_precision
from actstore.models.pytorch.taps import read_taps
from actstore.models.pytorch.zoo import build
from actstore.models.request import Request


class TorchRunner:
    """`gpu` is None for the CPU."""

    def __init__(self, request: Request, description: Description, layers: Sequence[str], gpu: int | None) -> None:
        self.about = {"runner": "pytorch", "version": str(torch.__version__)}
        self.about |= {"device": "cpu"} if gpu is None else {"device": "cuda", "gpu": str(gpu)}
        self._device = torch.device("cpu") if gpu is None else torch.device("cuda", gpu)
        if gpu is not None:
            require_cuda(torch.version.cuda)
        self._module = build(request).module.to(self._device)
        self._taps = [tap for tap in taps_of(description) if tap.name in layers]
        self._turn = threading.Lock()  # hooks belong to the module, not to a call

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        with self._turn, evaluating(), full_precision():
            values = read_taps(self._module, torch.from_numpy(images).to(self._device), self._taps)
        return {"input": images} | {layer: value.cpu().numpy() for layer, value in values.items()}
