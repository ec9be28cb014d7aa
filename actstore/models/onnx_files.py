"""A user's own .onnx file as a model. Its layers are the values that its nodes compute."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from actstore.errors import ActstoreError
from actstore.identity import file_digest, fingerprint
from actstore.models import positions
from actstore.models.description import GRAPH, Description, Input
from actstore.models.devices import one_line
from actstore.models.graph import link_layers
from actstore.models.heads import Head, choose_output
from actstore.models.onnx_positions import follow_positions
from actstore.models.preprocess import IMAGENET_MEAN, IMAGENET_STD
from actstore.models.probes import agrees, probe_images
from actstore.models.request import Request
from actstore.models.sessions import OnnxRunner, takes_channels_last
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
    """Copy the graph into `folder` with every node's values as outputs, and describe it."""
    path = Path(request.source)
    if not path.is_file() or onnx_digest(path) != request.content:
        raise ActstoreError(f"{path} has gone or changed since this model was first extracted.")
    model = _load(path, weights=True)
    graph = model.graph
    returned, (given, declared) = [value.name for value in graph.output], _input(graph, request)
    computed = [name for node in graph.node for name in node.output if name]
    del graph.output[:]
    graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, computed))
    onnx.save(model, folder / GRAPH, save_as_external_data=True, location=f"{GRAPH}.data")

    images = probe_images(given.shape)
    try:
        runner = OnnxRunner(folder / GRAPH, {name: name for name in computed})
        each = [runner(image[None]) for image in images]
    except Exception as error:  # ONNX Runtime's errors have no common base
        size = f"{given.height} by {given.width} pixels"
        raise ActstoreError(f"{path} does not run on images of {size}: {one_line(error)}") from None
    nodes = _nodes_after_input(graph)
    kinds = {"input": "Input"} | {name: node.op_type for node in nodes for name in node.output if name}
    left_out = {name: "its values are not float32" for name in kinds if not _is_float(each[0][name])}
    shapes = {name: positions.without_batch(each[0][name].shape) for name in kinds if name not in left_out}
    expected = {name: np.stack([one[name].reshape(shape) for one in each]) for name, shape in shapes.items()}
    again = runner(images[:1])
    if random := [name for name in shapes if not agrees(again[name], each[0][name])]:
        raise ActstoreError(f"{path} is random from {random[0]} on: it gives one image different values.")
    together = _together(runner, images, list(kinds), expected)

    source = images[:1].transpose(0, 2, 3, 1) if takes_channels_last(declared) else images[:1]
    onnx.load_external_data_for_model(model, str(folder))
    codes = follow_positions(model, each[0] | {graph.input[0].name: source})
    codes["input"] = np.broadcast_to(positions.grid(given.height, given.width), given.shape)
    defaults = {"input", *returned, *_bottlenecks(nodes)}
    layers = []
    for depth, (name, shape) in enumerate(shapes.items()):
        axes = positions.name_axes(codes[name].reshape(shape) if name in codes else None, shape)
        layers.append(Layer(name, depth, kinds[name], shape, default=name in defaults, **axes._asdict()))
    heads = [Head(name, name, kinds[name] == "Gemm") for name in returned if name in shapes]
    tensors = {name: name for name in shapes} | {"input": graph.input[0].name}
    Description(
        digest=request.content,
        weights=request.content,
        input=given,
        layers=link_layers(graph, layers, tensors, expected),
        heads=[head.layer for head in heads],
        output=choose_output(heads),
        left_out=left_out,
        alone=together is None,
        tensors=tensors,
    ).save(folder, expected, together or expected)


def _is_float(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.float32 and value.size > 0


def _together(
    runner: OnnxRunner, images: np.ndarray, names: Sequence[str], expected: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray] | None:
    """The values for a batch, if every tensor has the images first and each gets what it gets alone."""
    try:
        two, three = runner(images[:2]), runner(images)
    except Exception:  # the graph's batch size is fixed
        return None
    lengths = {
        (np.shape(two[name])[:1], np.shape(three[name])[:1]) for name in names if not isinstance(two[name], list)
    }
    apart = lengths == {((2,), (3,))} and all(agrees(three[name], values) for name, values in expected.items())
    return three if apart else None


def _input(graph: onnx.GraphProto, request: Request) -> tuple[Input, list[int]]:
    """What the graph takes, and the shape that it declares, with 0 for a free length."""
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    shape = [max(0, axis.dim_value) for axis in inputs[0].type.tensor_type.shape.dim] if len(inputs) == 1 else []
    if len(shape) != 4 or shape[0] > 1:
        raise ActstoreError(
            f"{request.source} must have one input, a batch of images, with a free batch size or one of 1."
        )
    graph.input.sort(key=lambda value: value.name in weights)
    depth, *sides = [shape[3], *shape[1:3]] if takes_channels_last(shape) else shape[1:]
    height, width = request.sides or (side or 224 for side in sides)
    given = Input(height, width, "rgb", list(IMAGENET_MEAN), list(IMAGENET_STD))
    return given.in_grey() if depth == 1 else given, shape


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
