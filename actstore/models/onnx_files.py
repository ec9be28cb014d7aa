"""A user's own .onnx file as a model. Its layers are the values that its nodes compute."""

from collections.abc import Sequence
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from actstore.errors import ActstoreError
from actstore.identity import file_digest, fingerprint
from actstore.models.graph import link_layers
from actstore.models.network import GRAPH, Description, agrees, probe_images
from actstore.models.preprocess import IMAGENET_MEAN, IMAGENET_STD
from actstore.models.request import Request
from actstore.models.runners import OnnxRunner
from actstore.store.records import Layer


def _load(path: Path, *, weights: bool) -> onnx.ModelProto:
    try:
        return onnx.load(path, format="protobuf", load_external_data=weights)
    except (DecodeError, OSError, ValueError, onnx.checker.ValidationError) as error:
        raise ActstoreError(f"Cannot read {path} as an ONNX model: {error}") from None


def onnx_digest(path: Path) -> str:
    """The digest of the file and of any files of weights beside it."""
    tensors = _load(path, weights=False).graph.initializer
    beside = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    if missing := [name for name in beside if not (path.parent / name).is_file()]:
        raise ActstoreError(f"{path} keeps its weights in {missing[0]}, which is not beside it.")
    return fingerprint([file_digest(path), *(file_digest(path.parent / name) for name in sorted(beside))])


def adopt(request: Request, folder: Path) -> None:
    """Copy the graph into `folder` with every layer as an output, and describe it."""
    path = Path(request.source)
    if onnx_digest(path) != request.content:
        raise ActstoreError(f"{path} has changed since this model was first extracted.")
    model = _load(path, weights=True)
    size = _input_size(model.graph, request)
    last = model.graph.output[0].name
    nodes = _nodes_after_input(model.graph)
    del model.graph.output[:]
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(node.output[0]) for node in nodes)
    onnx.save(model, folder / GRAPH, save_as_external_data=True, location=f"{GRAPH}.data")

    tensors = {"input": model.graph.input[0].name} | {node.output[0]: node.output[0] for node in nodes}
    images = probe_images(3, size)
    try:
        runner = OnnxRunner(folder / GRAPH, tensors, "cpu", threads=0)
        values, alone = runner(images), runner(images[-1:])
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise ActstoreError(f"{path} does not run on images of {size} by {size} pixels: {error}") from None
    kinds = {"input": "Input"} | {node.output[0]: node.op_type for node in nodes}
    names = [
        name
        for name, value in values.items()
        if value.dtype == "float32" and value.ndim > 1 and len(value) == 3 and agrees(alone[name], value[-1:])
    ]
    defaults = {"input", last, *_bottlenecks(nodes)}
    layers = [
        Layer(name, depth, kinds[name], values[name].shape[1:], default=name in defaults)
        for depth, name in enumerate(names)
    ]
    description = Description(
        digest=request.content,
        layers=link_layers(model.graph, layers, tensors, values),
        output=last,
        size=size,
        mean=list(IMAGENET_MEAN),
        std=list(IMAGENET_STD),
        prefix_tokens=None,
        tensors=tensors,
    )
    description.save(folder, images[-1], alone)


def _input_size(graph: onnx.GraphProto, request: Request) -> int:
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    shape = [axis.dim_value for axis in inputs[0].type.tensor_type.shape.dim] if len(inputs) == 1 else []
    if len(shape) != 4 or shape[0] > 1:
        raise ActstoreError(
            f"{request.source} must have one input, a batch of RGB images, with a free batch size or one of 1."
        )
    graph.input.sort(key=lambda value: value.name in weights)
    return request.size or shape[2] or 224


def _nodes_after_input(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The nodes whose value depends on the pixels, and not merely on their shape."""
    live, nodes = {graph.input[0].name}, []
    for node in graph.node:
        if node.op_type != "Shape" and live.intersection(node.input):
            live.update(node.output)
            nodes.append(node)
    return nodes


def _bottlenecks(nodes: Sequence[onnx.NodeProto]) -> list[str]:
    """The values that no connection skips: every layer of a plain stack, and the ends of other blocks."""
    last_use = {name: position for position, node in enumerate(nodes) for name in node.input}
    found, reach = [], 0
    for position, node in enumerate(nodes):
        if reach <= position:
            found.append(node.output[0])
        reach = max(reach, *(last_use.get(name, 0) for name in node.output))
    return found
