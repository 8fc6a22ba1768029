"""What the furnace PC runs: readings in, trends out."""

import os

# onnxruntime reads this once, at import, and its telemetry is on by default. Every entry point of
# all three packages imports this module first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
