"""The training loop, for one network or for several seeds' heads side by side."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from actstore.training.settings import AUXILIARY_WEIGHT, BATCH, VALIDATION_ROUNDS
from actstore.training.splits import Split

# From examples' positions (seeds, images) and uniform chances (seeds, images, 3), a random view of each.
Draw = Callable[[np.ndarray, np.ndarray], torch.Tensor]


def train(
    network: nn.Module,
    draw: Draw,
    targets: np.ndarray,
    split: Split,
    seeds: Sequence[int],
    epochs: int,
    advance: Callable[[float], None],
) -> np.ndarray:
    """Returns (seeds, epochs, 2, 2): for training and validation, per cent correct and the mean loss.

    `network` takes what `draw` gives, and returns logits that can be read as (seeds, images, classes).
    """
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    rngs = [np.random.default_rng(seed) for seed in seeds]

    def go_through(images: np.ndarray, *, learning: bool) -> np.ndarray:
        order = np.stack([rng.permutation(images) for rng in rngs])
        chances = np.stack([rng.random((len(images), 3)) for rng in rngs])
        network.train(learning)
        scores = []
        for start in range(0, len(images), BATCH):
            batch = np.s_[:, start : start + BATCH]
            with torch.set_grad_enabled(learning):
                correct, losses = _score(network(draw(order[batch], chances[batch])), targets[order[batch]])
            if learning:
                losses.mean(dim=1).sum().backward()
                optimiser.step()
                optimiser.zero_grad()
            scores.append(torch.stack([100.0 * correct, losses.detach()], dim=-1))
        return torch.cat(scores, dim=1).cpu().double().mean(dim=1).numpy()

    curves = np.empty((len(seeds), epochs, 2, 2))
    for epoch in range(epochs):
        curves[:, epoch, 0] = go_through(split.training, learning=True)
        curves[:, epoch, 1] = go_through(np.tile(split.validation, VALIDATION_ROUNDS), learning=False)
        advance(len(seeds))
    return curves


def _score(outputs: torch.Tensor | Sequence[torch.Tensor], targets: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    """Whether each answer is right, and its loss; both (seeds, images). Further outputs are auxiliary classifiers'."""
    logits, *auxiliary = (
        output.reshape(targets.size, -1) for output in ([outputs] if isinstance(outputs, torch.Tensor) else outputs)
    )
    truth = torch.from_numpy(targets.ravel()).to(logits.device)
    losses = cross_entropy(logits, truth, reduction="none")
    for output in auxiliary:
        losses = losses + AUXILIARY_WEIGHT * cross_entropy(output, truth, reduction="none")
    return (logits.argmax(dim=1) == truth).reshape(targets.shape), losses.reshape(targets.shape)
