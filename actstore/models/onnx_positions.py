"""Following the pixels' positions through an ONNX graph, by the rules in `positions.py`."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from actstore.models import positions
from actstore.models.graph import attributes
from actstore.models.sessions import takes_channels_last

# These move the values of their first input, as their other inputs say.
MOVING = {
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Pad"),
    *("Slice", "Split", "Gather", "GatherElements", "GatherND", "SpaceToDepth", "DepthToSpace"),
}

Codes = np.ndarray | None


def follow_positions(model: onnx.ModelProto, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The codes of each tensor that has any. `values` has the input and every node's outputs, for one image."""
    graph, opsets = model.graph, {opset.domain: opset.version for opset in model.opset_import}
    values = {tensor.name: _stand_in(tensor) for tensor in graph.initializer} | dict(values)
    image = values[graph.input[0].name].shape
    pixels = positions.grid(*image[1:3])[..., None] if takes_channels_last(image) else positions.grid(*image[2:])
    codes = {graph.input[0].name: np.broadcast_to(pixels, image)}
    for tensor in graph.initializer:
        if (token := positions.token_code(tensor.name)) is not None:
            codes[tensor.name] = np.broadcast_to(np.float32(token), tensor.dims)
    for node in graph.node:
        results = [values.get(name) for name in node.output]
        if any(name in codes for name in node.input) and all(getattr(it, "size", 0) for it in results):
            for name, found in zip(node.output, _through(node, codes, values, opsets), strict=False):
                if found is not None and node.op_type != "Shape":
                    codes[name] = np.broadcast_to(found, values[name].shape)
    return codes


def _stand_in(weights: onnx.TensorProto) -> np.ndarray:
    if weights.data_type in (onnx.TensorProto.INT64, onnx.TensorProto.INT32):
        return onnx.numpy_helper.to_array(weights)
    return np.broadcast_to(np.float32(positions.NOWHERE), weights.dims)


def _through(
    node: onnx.NodeProto, codes: Mapping[str, np.ndarray], values: Mapping[str, np.ndarray], opsets: dict[str, int]
) -> Sequence[Codes]:
    operands, settings = [codes.get(name) for name in node.input], attributes(node)
    first, shape, kind = operands[0], values[node.output[0]].shape, node.op_type
    if kind == "Concat":
        return [positions.concatenated(operands, [values[name].shape for name in node.input], settings["axis"])]
    if kind in ("MatMul", "Gemm") and min(values[name].ndim for name in node.input[:2]) > 1:
        flags = settings.get("transA"), settings.get("transB")
        turned = (it.T if flag and it is not None else it for it, flag in zip(operands, flags, strict=False))
        return [positions.multiplied(*turned)]
    if first is not None and kind in MOVING:
        feeds = {name: values[name] for name in node.input[1:] if name} | {node.input[0]: first}
        feeds |= {name: np.float32(positions.NOWHERE) for name in node.input[2:3] if kind == "Pad"}
        graph = onnx.helper.make_graph([node], "", _untyped(list(feeds)), _untyped(node.output))
        return list(map(np.asarray, ReferenceEvaluator(graph, opsets).run(None, feeds)))
    if first is not None and kind in ("Conv", "ConvTranspose"):
        return [positions.convolved(first, shape)]
    if first is not None and kind == "LayerNormalization":
        return [positions.normalised(first)]
    if first is not None and kind.startswith("Reduce"):
        axes = values[node.input[1]].tolist() if any(node.input[1:]) else settings.get("axes")
        return [positions.reduced(first, axes or range(first.ndim), shape)]
    return [positions.passed_on([operand for operand in operands if operand is not None], shape)]


def _untyped(names: Sequence[str]) -> list[onnx.ValueInfoProto]:
    return [onnx.helper.make_empty_tensor_value_info(name) for name in names if name]
