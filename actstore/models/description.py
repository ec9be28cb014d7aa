"""What examining and exporting a network found out, as it is kept in the cache beside the graph."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from actstore.models.probes import DEVICE_TOLERANCE, probe_images, relative_error, sample
from actstore.store.records import Json, Layer

GRAPH = "model.onnx"
DESCRIPTION = "network.json"
SAMPLES = "samples.npy"
# Written in place of all these by a process that could not make them.
REFUSAL = "refusal.txt"

# Two reasons for leaving a layer out that the user could not foresee.
RANDOM, SKIPPED = "it is random", "only some images reach it"

Values = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Input:
    """What a network takes. `mean` and `std` are None where its makers' handling of values is not known."""

    height: int
    width: int
    channels: str
    mean: list[float] | None
    std: list[float] | None
    # Its own evaluation transform, as `transforms.own_transform` takes it.
    transform: Json | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        return 1 if self.channels == "grey" else 3, self.height, self.width

    def in_grey(self) -> Input:
        """For a network with one input channel, whose mean and deviation are the averages of the three."""
        mean, std = (values and [round(sum(values) / len(values), 6)] for values in (self.mean, self.std))
        return replace(self, channels="grey", mean=mean, std=std)


@dataclass(frozen=True)
class Description:
    # Digests of what the network computes, weights included, and of the weights alone.
    digest: str
    weights: str
    input: Input
    layers: tuple[Layer, ...]
    # The layers that the network returns, and the one of them at which verdicts are taken, if that is clear.
    heads: list[str]
    output: str | None
    # Why each part that is not a layer is not.
    left_out: dict[str, str]
    # Whether images must go through one at a time, since they could affect each other.
    alone: bool
    # Each layer's name in the graph. Empty without one, and then `why_no_graph` says why.
    tensors: dict[str, str]
    why_no_graph: str = ""
    # For PyTorch: each layer's module, which of its calls, and its batch axis.
    taps: dict[str, tuple[str, int, int]] = field(default_factory=dict)
    repository: str | None = None
    revision: str | None = None
    notices: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> Description:
        fields: Json = json.loads((folder / DESCRIPTION).read_bytes())
        fields.update(input=Input(**fields["input"]), layers=tuple(map(Layer.from_json, fields["layers"])))
        return cls(**fields)

    def save(self, folder: Path, expected: Values, rerun: Values) -> None:
        """Keep samples of each layer's `expected` values for the probe images, by which every runner is checked.

        `rerun` has the same values computed in another way, which shows how far rounding alone moves them.
        """
        samples = [[list(map(sample, run[layer.name])) for layer in self.layers] for run in (expected, rerun)]
        np.save(folder / SAMPLES, samples)
        (folder / DESCRIPTION).write_text(json.dumps(asdict(self)))

    @property
    def probes(self) -> np.ndarray:
        return probe_images(self.input.shape)

    def differing(self, folder: Path, found: Values, probe: int) -> list[str]:
        """The layers in `found` whose first image does not have the values that were kept for this probe."""
        samples = np.load(folder / SAMPLES)[:, :, probe]
        return [
            layer.name
            for layer, expected, rerun in zip(self.layers, *samples, strict=True)
            if layer.name in found
            and relative_error(sample(found[layer.name][0]), expected)
            > max(DEVICE_TOLERANCE, 10 * relative_error(rerun, expected))
        ]
