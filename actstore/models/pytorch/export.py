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
from actstore.models.description import GRAPH, REFUSAL, Description
from actstore.models.devices import one_line
from actstore.models.graph import link_layers
from actstore.models.probes import agrees
from actstore.models.pytorch.examine import Examined, Values, examine, identify
from actstore.models.pytorch.precision import evaluating
from actstore.models.pytorch.taps import Tapped
from actstore.models.pytorch.zoo import load
from actstore.models.request import MODULE, Request
from actstore.models.sessions import OnnxRunner


def export(request: Request, folder: Path) -> None:
    """Write the graph, if the model has a faithful one, and the model's description."""
    loaded = load(request)
    digest, weights = identify(loaded)
    examined = examine(loaded)
    layers, rerun, why_no_graph = tuple(examined.layers), examined.together or examined.each, ""
    tensors = {layer.name: f"layer_{layer.depth}" for layer in layers}
    try:
        _write_graph(Tapped(loaded.module, examined.taps), examined, list(tensors.values()), folder / GRAPH)
        rerun = _checked_values(OnnxRunner(folder / GRAPH, tensors), examined)
        layers = link_layers(onnx.load(folder / GRAPH, load_external_data=False).graph, layers, tensors, rerun)
    except (OSError, MemoryError):
        raise
    except Exception as error:  # the exporter and the runtime fail in many ways
        why_no_graph, tensors = one_line(error.__cause__ or error), {}
        for file in folder.glob(f"{GRAPH}*"):
            file.unlink()
    Description(
        digest=request.content if request.source == MODULE and request.content else digest,
        weights=weights,
        input=loaded.input,
        layers=layers,
        heads=examined.heads,
        output=examined.output,
        left_out=examined.left_out,
        alone=examined.together is None,
        tensors=tensors,
        why_no_graph=why_no_graph,
        taps={tap.name: (*tap.call, tap.batch_axis) for tap in examined.taps},
        repository=loaded.repository,
        revision=loaded.revision,
        notices=list(loaded.notices),
    ).save(folder, examined.each, rerun)


def _write_graph(tapped: Tapped, examined: Examined, tensors: Sequence[str], path: Path) -> None:
    """An example of one image fixes the batch size, which is wanted only where images must go alone."""
    batched = examined.together is not None
    with _silence(), evaluating():
        program = torch.onnx.export(
            tapped,
            (torch.from_numpy(examined.each["input"][: 1 + batched]),),
            input_names=tensors[:1],
            output_names=tensors[1:],
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},) if batched else None,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    program.save(path, external_data=True)


def _checked_values(runner: OnnxRunner, examined: Examined) -> Values:
    """The graph's values for the probes, if they are PyTorch's at batch sizes that the export did not see."""
    expected = examined.each
    each = [runner(image[None]) for image in expected["input"][: 1 if examined.together else None]]
    alone = {name: np.concatenate([found.pop(name) for found in each]) for name in expected}
    found = runner(expected["input"]) if examined.together else alone
    for values, count in ((alone, len(each)), (found, None)):
        if wrong := [name for name in expected if not agrees(values[name], expected[name][:count])]:
            raise ValueError(f"its ONNX graph differs from PyTorch at {listing(wrong)}")
    return found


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
