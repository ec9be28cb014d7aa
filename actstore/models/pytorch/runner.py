"""The runner for models that do not export."""

import threading
from collections.abc import Sequence

import numpy as np
import torch

from actstore.models.network import Network, probe_images
from actstore.models.pytorch.taps import Tapped, find_taps
from actstore.models.pytorch.zoo import load


class TorchRunner:
    def __init__(self, network: Network, layers: Sequence[str], device: str) -> None:
        self.about = {"runner": "pytorch", "version": str(torch.__version__), "device": device}
        module = load(network.request).module
        taps = find_taps(module, torch.from_numpy(probe_images(2, network.description.size)))
        self._tapped = Tapped(module, [tap for tap in taps if tap.name in layers]).to(device)
        self._turn = threading.Lock()  # hooks belong to the module, not to a call

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        with self._turn, torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            values = self._tapped(torch.from_numpy(images).to(self.about["device"]))
        found = {tap.name: value.cpu().numpy() for tap, value in zip(self._tapped.taps, values, strict=True)}
        return {"input": images} | found
