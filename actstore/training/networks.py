"""The networks: built, parted into a convolutional trunk and a fully connected head, and run on a device."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat

import numpy as np
import torch
from torch import nn

from actstore.console import say
from actstore.engine import cores
from actstore.errors import ActstoreError
from actstore.models.devices import choose_device, one_line, require_cuda
from actstore.models.preprocess import Preprocessing
from actstore.models.probes import DEVICE_TOLERANCE, agrees
from actstore.models.pytorch.precision import full_precision, seeded
from actstore.training.views import View


def torch_device(device: str) -> str:
    """`cuda` only if a step of training there gives the gradients that it gives on the CPU."""
    if choose_device(device) == "cpu":
        return "cpu"
    try:
        require_cuda(torch.version.cuda)
        if not all(map(agrees, _gradients("cuda"), _gradients("cpu"), repeat(DEVICE_TOLERANCE))):
            raise RuntimeError("a step of training gives other gradients than on the CPU")
    except Exception as error:  # drivers fail in many ways
        if device == "cuda":
            raise ActstoreError(f"The GPU cannot be used (PyTorch: {one_line(error)}). Use --device cpu.") from error
        say(f"This runs on the CPU, since the GPU cannot be used (PyTorch: {one_line(error)}).")
        return "cpu"
    return "cuda"


def _gradients(device: str) -> list[np.ndarray]:
    """Of a small network with each kind of layer that learns."""
    with seeded(0), full_precision(), torch.enable_grad():
        layers = [nn.Conv2d(3, 32, 3, bias=False), nn.BatchNorm2d(32), nn.Tanh(), nn.Conv2d(32, 32, 3, stride=2)]
        network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 6 * 6, 2)).to(device)
        network(torch.randn(8, 3, 16, 16).to(device)).square().sum().backward()
    return [weights.grad.cpu().numpy() for weights in network.parameters() if weights.grad is not None]


@dataclass(frozen=True)
class Feeder:
    """Turns views into a network's input, on its device."""

    preprocessing: Preprocessing
    device: str

    def __call__(self, views: Sequence[View]) -> torch.Tensor:
        with ThreadPoolExecutor(min(cores(), len(views))) as pool:
            images = np.concatenate(list(pool.map(lambda view: self.preprocessing.batch([view]), views)))
        return torch.from_numpy(images).to(self.device, memory_format=torch.channels_last)

    def place(self, module: nn.Module) -> nn.Module:
        """Convolutions are faster with the channels last, on a CPU as on a GPU."""
        return module.to(device=self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def untrained(architecture: str, classes: int) -> nn.Module:
    """As `extract` builds it, but with GoogLeNet's auxiliary classifiers."""
    from torchvision import models

    special = {"googlenet": {"transform_input": True, "init_weights": True}}
    return models.get_model(architecture, num_classes=classes, **special.get(architecture, {}))


def behead(module: nn.Module, path: str) -> nn.Module:
    """Take the fully connected part out, which leaves `module` a trunk that gives (images, features)."""
    head = module.get_submodule(path)
    module.set_submodule(path, nn.Identity())
    return head


def with_new_output(head: nn.Module, classes: int) -> nn.Module:
    """A copy of a head that can learn, whose last layer is new and has one output a class."""
    if isinstance(head, nn.Linear):
        return nn.Linear(head.in_features, classes)
    *hidden, last = head.children()
    return nn.Sequential(*copy.deepcopy(hidden), with_new_output(last, classes)).requires_grad_()


class LinearHeads(nn.Module):
    """One linear layer for each seed, side by side: (seeds, images, features) to (seeds, images, classes).

    Each seed has its own random numbers, so it learns the same whichever others learn beside it.
    """

    def __init__(self, features: int, classes: int, dropout: float, seeds: Sequence[int]) -> None:
        super().__init__()
        self.dropout, self.generators = dropout, [torch.Generator().manual_seed(seed) for seed in seeds]
        bound = 1 / math.sqrt(features)  # as in nn.Linear
        self.weight = nn.Parameter(bound * (2 * self._uniform(classes, features) - 1))
        self.bias = nn.Parameter(bound * (2 * self._uniform(classes) - 1))

    def _uniform(self, *shape: int) -> torch.Tensor:
        return torch.stack([torch.rand(shape, generator=generator) for generator in self.generators])

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if self.training and self.dropout:
            kept = self._uniform(*features.shape[1:]).to(features.device) >= self.dropout
            features = features * kept / (1 - self.dropout)
        return torch.baddbmm(self.bias[:, None], features, self.weight.mT)

    def apart(self) -> list[nn.Module]:
        heads: list[nn.Module] = []
        for weight, bias in zip(self.weight.detach(), self.bias.detach(), strict=True):
            heads.append(nn.Linear(weight.shape[1], len(weight), device="meta"))
            heads[-1].load_state_dict({"weight": weight.clone(), "bias": bias.clone()}, assign=True)
        return heads
