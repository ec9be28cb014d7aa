"""What a network is: its weights, preprocessing, layers and identity, and how it is exported and run."""

import os

# ONNX Runtime reports to its makers unless this is set before it is imported, on a cluster's workers too.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
