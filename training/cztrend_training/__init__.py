"""What the data team runs: logs in, a model and its report out."""

import cztrend  # noqa: F401  (turns onnxruntime's telemetry off before anything can import it)
