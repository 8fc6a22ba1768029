"""What a person reads: a log's profile, a model's scores as text, and the HTML pages."""

import msgspec

PAGE, METRICS = FILES = ("report.html", "metrics.json")
MODEL, CHECKPOINT = "model.onnx", "checkpoint.safetensors"
TRAIN_FILES = (MODEL, CHECKPOINT, *FILES)
DRIFT_PAGE, DRIFT_METRICS = DRIFT_FILES = ("drift.html", "drift.json")
INGOT_PAGE = "ingot.html"
INGOT_FILES = (INGOT_PAGE, "lengths.csv", "ingot.csv", "episodes.csv")


def as_json(figures: msgspec.Struct) -> bytes:
    """Return the figures behind a page as an indented JSON file."""
    return msgspec.json.format(msgspec.json.encode(figures)) + b"\n"
