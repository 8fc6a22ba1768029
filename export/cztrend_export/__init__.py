"""A trained network and its card become one verified ONNX file."""

import cztrend  # noqa: F401  (turns onnxruntime's telemetry off before anything can import it)
