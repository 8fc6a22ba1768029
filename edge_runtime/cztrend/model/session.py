"""Load an ONNX model and verify its reference outputs. An ONNX graph is data: loading it runs no code from the file."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime

from cztrend.errors import ModelError
from cztrend.model.card import METADATA_KEY, Card, decode_card
from cztrend.model.features import Features, join_windows
from cztrend.model.value_migration import value_from_graph

MAX_MODEL_BYTES = 256 * 2**20
# Looser than export's check, since this CPU may sum in another order than the one that trained.
_TOLERANCE = 1e-4
# Residuals are small differences of large float32 sums.
_RESIDUAL_TOLERANCE = 1e-2


class Outputs(NamedTuple):
    """What the graph gives, and the levels. `residuals` is None for a model without a cross-check."""

    probabilities: np.ndarray  # (n_windows, 2 horizons, 7 classes)
    change: np.ndarray  # (n_windows, 2 horizons), in the target's unit
    influence: np.ndarray  # (n_windows, n_inputs): each input's share of the current change
    residuals: np.ndarray | None = None  # (n_windows, 3, n_inputs): size, shift and evidence; see core.residuals
    levels: np.ndarray | None = None  # (n_windows, n_inputs, 1 + n_filters): the features that the value rests on


def graph_inputs(features: Features, windows: np.ndarray, dead: np.ndarray, *, joined: bool) -> dict[str, np.ndarray]:
    """Return a graph's inputs by name, for the arguments of `Model.run`. A deep path needs them `joined`."""
    inputs = {"features": features(windows), "dead": dead}
    if joined:
        inputs["cells"], inputs["ends"] = join_windows(windows, dead)
    return inputs


def digest_of(content: bytes) -> str:
    """Give the id of the model whose file has these bytes."""
    return hashlib.sha256(content).hexdigest()[:16]


def _open_session(content: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # The default pool spins, and burns a hundred times the CPU that one thread needs.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # The graph is too small to gain from rewriting.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")  # which would copy every weight
    options.log_severity_level = 4
    try:
        providers = ["CPUExecutionProvider"]
        session = onnxruntime.InferenceSession(content, options, providers=providers, enable_fallback=False)
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise ModelError("it is cut off, damaged or not an ONNX file") from error
    session._model_bytes = None  # it would keep them, only to fall back on another provider
    return session


class Model:
    """One model.onnx, from its bytes. Raises ModelError if the file cannot be trusted.

    Attributes:
        digest: The model's id: the start of the file's SHA-256.
        content: The file's bytes. The service empties it, to save their memory.
        card: The model's card, without its references and what identifies its training runs.
    """

    def __init__(self, content: bytes) -> None:
        self.digest = digest_of(content)
        self.content, self._session = content, _open_session(content)
        self.card = self.stored_card()
        self._verify_references()
        # The largest parts, and of no more use here.
        self.card.references, self.card.landmarks, self.card.training_runs = [], None, None

    @classmethod
    def load(cls, path: Path) -> "Model":
        """Load the model from a file."""
        try:
            if path.stat().st_size > MAX_MODEL_BYTES:
                raise ModelError(f"it is larger than {MAX_MODEL_BYTES >> 20} MiB")
            return cls(path.read_bytes())
        except OSError as error:
            raise ModelError(f"cannot read the model {path}: {error.strerror}; check the path") from error
        except ModelError as error:
            raise ModelError(
                f"cannot use the model {path}: {error}. Copy it again, or make it anew with `cztrend export`"
            ) from error

    def stored_card(self) -> Card:
        """Return the card as it is in the file, with the large parts that `card` lacks."""
        text = self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        if text is None:
            raise ModelError("it has no cztrend card")
        card = decode_card(text)
        if card.value and not card.value_model:
            card.value_model = value_from_graph(self.content, card, card.value.half_width)
        return card

    def run(self, windows: np.ndarray, dead: np.ndarray) -> Outputs:
        """Run the graph.

        Args:
            windows: (n_windows, n_inputs, n_history) cells, the newest last. Consecutive windows run fastest.
            dead: (n_windows,) the input to do without, counted from 1, or 0 for none.
        """
        given = graph_inputs(self._features, windows, dead, joined=bool(self.card.deep_shares))
        arrays = self._session.run(self._outputs, given)
        return Outputs(*arrays)._replace(levels=given["features"].take(self._features.levels, axis=2))

    def _verify_references(self) -> None:
        card, references = self.card, self.card.references
        try:
            self._features, self._outputs = Features.of(card), card.outputs
            outputs = self.run(np.array([r.cells for r in references]), np.array([r.dead for r in references]))
            errors = {}
            for name in references[0].outputs.keys() & card.outputs:
                expected = np.array([reference.outputs[name] for reference in references])
                difference = np.abs(getattr(outputs, name).reshape(expected.shape) - expected).max()
                floor = card.deadband if name == "change" else 1.0
                errors[name] = difference / max(np.abs(expected).max(), floor)
        except Exception as cause:  # some operators load, and fail only when run
            raise ModelError("its graph does not run on its reference windows") from cause
        for name, error in errors.items():
            if not error <= (_RESIDUAL_TOLERANCE if name == "residuals" else _TOLERANCE):
                raise ModelError(f"it does not reproduce its reference windows (`{name}` is off by {error:.2g})")
