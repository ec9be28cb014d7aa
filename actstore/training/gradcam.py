"""What finished networks answer, and where they look: Grad-CAM (Selvaraju et al., 2017)."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from actstore.errors import ActstoreError
from actstore.models.description import Input
from actstore.models.pytorch.examine import examine as find_layers
from actstore.models.pytorch.loaded import Loaded
from actstore.store.records import Model
from actstore.training.networks import Feeder
from actstore.training.settings import BATCH
from actstore.training.views import Picture, View


class Examined(NamedTuple):
    """`probabilities` are (heads, images, classes), and `maps` (heads, images, y, x)."""

    probabilities: np.ndarray
    maps: np.ndarray


def grad_cam(activations: torch.Tensor, gradients: torch.Tensor) -> torch.Tensor:
    """max(0, sum over channels k of mean(dy/dA_k) A_k): two of (images, channels, y, x) to (images, y, x)."""
    return (gradients.mean(dim=(2, 3), keepdim=True) * activations).sum(dim=1).relu()


def examine(
    trunk: nn.Module,
    heads: Sequence[nn.Module],
    layer: str,
    pictures: Sequence[Picture],
    targets: np.ndarray,
    feed: Feeder,
) -> Examined:
    """Each head's answers to the pictures as they are, and its maps for their true classes. The trunk runs once."""
    for module in (trunk, *heads):
        module.eval().requires_grad_(False)
    probabilities, maps = [], []
    for start in range(0, len(pictures), BATCH):
        truth = torch.from_numpy(targets[start : start + BATCH, None]).to(feed.device)
        with torch.enable_grad(), _watching(trunk, layer) as seen:
            features = trunk(feed([View(picture) for picture in pictures[start : start + BATCH]]))
            logits = [head(features) for head in heads]
            gradients = (torch.autograd.grad(it.gather(1, truth).sum(), seen, retain_graph=True) for it in logits)
            maps.append(torch.stack([grad_cam(seen[0].detach(), gradient) for (gradient,) in gradients]).cpu())
        probabilities.append(torch.stack(logits).detach().softmax(dim=-1).cpu())
    return Examined(torch.cat(probabilities, dim=1).numpy(), torch.cat(maps, dim=1).numpy())


@contextmanager
def _watching(module: nn.Module, layer: str) -> Iterator[list[torch.Tensor]]:
    """Start the record of gradients at a layer's output, and give the list that will hold that output."""
    path, _, call = layer.partition("@")
    seen: list[torch.Tensor] = []
    calls = count(1)

    def hook(_: nn.Module, __: Any, output: torch.Tensor) -> torch.Tensor:
        if next(calls) != int(call or 1):
            return output
        seen.append(output.detach().requires_grad_())
        return seen[0].clone()  # an in-place ReLU or sum would overwrite it

    with module.get_submodule(path).register_forward_hook(hook):
        yield seen


def spatial_layers(name: str, module: nn.Module, size: int, patterns: Sequence[str]) -> list[str]:
    """The layers that names, labels or globs pick out, of those that have positions."""
    layers = find_layers(Loaded(module, Input(size, size, "rgb", None, None))).layers
    model = Model(name, "", "float32", tuple(layers), None, {}, {})
    spatial = {layer.name for layer in layers[1:] if layer.axes == ("channel", "y", "x") and layer.shape[-1] > 1}
    for pattern in patterns:
        if spatial.isdisjoint(model.select([pattern])):
            raise ActstoreError(f"Grad-CAM needs a layer with channels and positions, and {pattern} is not one.")
    return [layer for layer in model.select(patterns) if layer in spatial]
