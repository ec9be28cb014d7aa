"""Reading an ONNX graph: which layers follow from others, and which nodes some layers need."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx.utils import Extractor

from actstore.store.derived import derive
from actstore.store.records import Layer, Step

COPIES = ("Identity", "Dropout")
RESHAPES = ("Reshape", "Flatten", "Squeeze")
WINDOW = {"kernel_shape": 1, "strides": 1, "pads": 0}


def pruned(path: Path, outputs: Sequence[str]) -> bytes:
    """The graph cut down to `outputs`, still without its weights: a session runs every node that it is given."""
    model = onnx.load(path, load_external_data=False)
    return Extractor(model).extract_model([model.graph.input[0].name], list(outputs)).SerializeToString()


def link_layers(
    graph: onnx.GraphProto,
    layers: Sequence[Layer],
    tensors: Mapping[str, str],
    values: Mapping[str, np.ndarray],
) -> tuple[Layer, ...]:
    """Give a parent to each layer that the graph makes from an earlier one by steps that a reader can repeat.

    `values` are the graph's own outputs for some images, against which each link is checked bit for bit.
    """
    makers = {node.output[0]: node for node in graph.node}
    # The latest layer with each value, so that a chain of parents passes through every alias.
    holder: dict[str, Layer] = {}
    linked = []
    for layer in layers:
        tensor = origin = _skip_copies(tensors[layer.name], makers)
        steps: tuple[Step, ...] | None = ()
        while steps is not None and origin not in holder and origin in makers:
            earlier = _steps_of(makers[origin], layer)
            steps = None if earlier is None else earlier + steps
            origin = _skip_copies(makers[origin].input[0], makers) if steps is not None else origin
        parent = holder.get(origin)
        if parent and steps is not None and _reproduces(values[parent.name], steps, values[layer.name]):
            layer = replace(layer, parent=parent.name, steps=steps)
        holder[tensor] = layer
        linked.append(layer)
    return tuple(linked)


def attributes(node: onnx.NodeProto) -> dict:
    return {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}


def _skip_copies(tensor: str, makers: Mapping[str, onnx.NodeProto]) -> str:
    while tensor in makers and makers[tensor].op_type in COPIES:
        tensor = makers[tensor].input[0]
    return tensor


def _steps_of(node: onnx.NodeProto, layer: Layer) -> tuple[Step, ...] | None:
    """What a reader must do to repeat this node on the way to `layer`, or None if it cannot."""
    if node.op_type == "Relu":
        return (Step("relu"),)
    if node.op_type in RESHAPES:
        return () if len(layer.shape) == 1 else None
    if node.op_type not in ("MaxPool", "AveragePool") or len(layer.shape) != 3:
        return None
    settings = attributes(node)
    kernel, stride, padding = (settings.get(key, [usual])[0] for key, usual in WINDOW.items())
    if (kernel, stride, padding) == (1, 1, 0):
        return ()
    return (Step("max_pool", kernel, stride, padding, layer.shape[-1]),) if node.op_type == "MaxPool" else None


def _reproduces(parent: np.ndarray, steps: tuple[Step, ...], expected: np.ndarray) -> bool:
    if parent.ndim != 4 and any(step.op == "max_pool" for step in steps):
        return False
    found = derive(parent.copy(), steps)
    return np.array_equal(found.reshape(len(found), -1) if expected.ndim == 2 else found, expected)
