"""From a model and images to stored activations: PyTorch, then ONNX, then ONNX Runtime, then Zarr."""

import os

# ONNX Runtime reports to its makers unless this is set before it is imported, on a cluster's workers too.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
