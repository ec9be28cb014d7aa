"""Exporting a PyTorch model to ONNX with every layer as an output, and checking each against PyTorch."""

import io
import logging
import pickle
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import onnx
import torch

from actstore.errors import ActstoreError, listing
from actstore.models.graph import link_layers
from actstore.models.network import GRAPH, REFUSAL, Description, agrees, probe_images
from actstore.models.pytorch.layers import describe_layers
from actstore.models.pytorch.taps import Tapped, find_taps
from actstore.models.pytorch.weights import weights_digest
from actstore.models.pytorch.zoo import load
from actstore.models.request import MODULE, Request
from actstore.models.runners import OnnxRunner
from actstore.store.records import Layer


def export(request: Request, folder: Path) -> None:
    """Write the graph, if the model has a faithful one, and the model's description."""
    loaded = load(request)
    # An example of one image would fix the batch size; a third shows that two did not.
    images = probe_images(3, loaded.size)
    example = torch.from_numpy(images[:2])
    taps = find_taps(loaded.module, example)
    layers, output = describe_layers(loaded.module, taps, loaded.size)
    tapped = Tapped(loaded.module, taps).eval()
    with torch.no_grad():
        values = [images, *(value.numpy() for value in tapped(torch.from_numpy(images)))]
    expected = {layer.name: value for layer, value in zip(layers, values, strict=True)}

    tensors = {layer.name: f"layer_{layer.depth}" for layer in layers}
    why_no_graph = ""
    try:
        _write_graph(tapped, example, list(tensors.values()), folder / GRAPH)
        layers = list(_checked_layers(folder / GRAPH, layers, tensors, expected))
    except (OSError, MemoryError):
        raise
    except Exception as error:  # the exporter and the runtime fail in many ways
        why_no_graph, tensors = str(error.__cause__ or error).strip().splitlines()[0][:200], {}
        for file in folder.glob(f"{GRAPH}*"):
            file.unlink()

    digest = request.content if request.source == MODULE else None
    Description(
        digest=digest or weights_digest(loaded.module, request.source),
        layers=tuple(layers),
        output=output,
        size=loaded.size,
        mean=loaded.mean,
        std=loaded.std,
        prefix_tokens=loaded.prefix_tokens,
        tensors=tensors,
        why_no_graph=why_no_graph,
    ).save(folder, images[0], {name: value[0] for name, value in expected.items()})


def _write_graph(tapped: Tapped, example: torch.Tensor, tensors: Sequence[str], path: Path) -> None:
    with _silence():
        program = torch.onnx.export(
            tapped,
            (example,),
            input_names=tensors[:1],
            output_names=tensors[1:],
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    program.save(path, external_data=True)


def _checked_layers(
    path: Path, layers: Sequence[Layer], tensors: dict[str, str], expected: dict[str, np.ndarray]
) -> tuple[Layer, ...]:
    """The layers, linked to their parents, if the graph gives PyTorch's values for every one."""
    runner = OnnxRunner(path, tensors, "cpu", threads=0)
    found = runner(expected["input"])
    if wrong := [name for name, value in expected.items() if not agrees(found[name], value)]:
        raise ValueError(f"its ONNX graph differs from PyTorch at {listing(wrong)}")
    return link_layers(onnx.load(path, load_external_data=False).graph, layers, tensors, found)


@contextmanager
def _silence() -> Iterator[None]:
    """The exporter logs, warns and prints at length, about nothing that a user can act on."""
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            yield
    finally:
        logging.disable(logging.NOTSET)


if __name__ == "__main__":
    asked, draft = pickle.load(sys.stdin.buffer)
    try:
        export(asked, draft)
    except ActstoreError as refusal:
        (draft / REFUSAL).write_text(str(refusal), encoding="utf-8")
