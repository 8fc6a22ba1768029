"""The model card: all that the runtime must know beside the graph. It travels in the ONNX metadata."""

import math
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from cztrend.errors import ModelError
from cztrend.model.limits import UNLIMITED, Limits
from cztrend.model.migration import upgrade_card
from cztrend.model.phase import Phase
from cztrend.model.value import ValueModel

FORMAT_VERSION = 3
METADATA_KEY = "cztrend.card"

MAX_WINDOW_CELLS = 600
MAX_HISTORY_CELLS = 12 * MAX_WINDOW_CELLS
MAX_INPUTS = 200

Positive = Annotated[int, Meta(gt=0)]
Cells = Annotated[int, Meta(gt=0, le=MAX_HISTORY_CELLS)]


class Signal(Struct, kw_only=True):
    """The contract by which one signal's readings become cells. None means that there is no such limit."""

    name: str
    unit: str = ""  # as the training logs stated it; empty if they stated none
    kind: Literal["measurement", "set point", "phase"] = "measurement"
    low: float = -math.inf  # its range in training
    high: float = math.inf
    noise: float = 0.0  # the standard deviation of a reading around the true value
    interval_ms: Positive  # the usual time between readings
    max_hold_ms: Positive | None  # how long a reading stands; None for as long as its source lives
    max_quiet_ms: Positive | None = None  # the same, if the tag turns out to be sent only on change
    max_jump: float | None = None  # between readings one interval apart: a larger one needs a second reading
    max_step: float | None = None  # and a larger one than this is not believed
    frozen_cells: Positive | None = None  # it is frozen once it has been flat for this long,
    frozen_repeats: int = 0  # and has been read again this often
    limits: Limits = field(default_factory=lambda: Limits(sound=UNLIMITED, usual=UNLIMITED))


class Input(Signal, kw_only=True):
    """A model input: how it behaved in training, and the limits that follow from that."""

    mean: float
    sd: float
    min_swing: float  # the least and the most that it moved within one window
    max_swing: float
    stuck_cells: Positive | None = None  # it is stuck once it has shown only noise for this long
    confirmed: bool | None = None  # the other inputs predict its movement; None if the card does not say
    witness: str = ""  # the input without which they no longer do, if there is one
    dispensable: bool = False  # validation showed that the model copes without it
    importance: float = 0.0  # points of validation macro-F1 lost without it
    influence: float = 0.0  # its share of the estimated changes, in percent
    usual_disagreement: float | None = None  # the median on held-out data, where 1 is the limit


class Verdict(Struct, kw_only=True):
    """How one of the two trends did on data that the model did not train on. Scores are in percent."""

    fit: bool
    conclusive: bool = True  # if not, it is not fit only because the data cannot tell
    reason: str
    # The scores are None if the target's points were too far apart to check the classes.
    accuracy: float | None = None
    macro_f1: float | None = None
    majority_accuracy: float | None = None
    majority_macro_f1: float | None = None
    shifted_macro_f1: float | None = None
    persistence_macro_f1: float | None = None
    accuracy_interval: tuple[float, float] | None = None  # where the score on unseen runs should lie
    macro_f1_interval: tuple[float, float] | None = None
    caveats: list[str] = []  # what the data was too little or too sparse to check


class ValueVerdict(Struct, kw_only=True):
    """How the estimate of the target's value did on data that it was not fitted to. In the target's unit."""

    fit: bool
    reason: str
    rmse: float
    target_sd: float
    half_width: float  # the 90 % interval usually reaches this far to each side of the estimate


class CrossCheck(Struct, kw_only=True):
    """How the graph's `residuals` are judged over time.

    Each input has two residuals that are averaged over each span, which gives its 2 * len(spans) statistics.
    """

    spans: Annotated[list[Cells], Meta(min_length=1)]
    # Both are (4, n_inputs, n_statistics): for a history that is all read, or partly held, bridged or absent.
    usual: list[list[list[float]]]  # the median on held-out data
    limits: list[list[list[float]]]
    hold_cells: Cells  # a suspect is taken back after it has behaved for this long
    watch_cells: Cells  # for up to this long after an input passed a limit, a lower limit applies to it
    allows_dead: bool = True  # the graph can check the others while it does without one input


class Reference(Struct):
    """A window of cells, with the outputs that torch gave for it."""

    cells: list[list[float]]  # (n_inputs, n_history)
    dead: int
    outputs: dict[str, list[float]]  # flattened, by the output's name


class Landmarks(Struct):
    """Short hashes of the inputs' wiggles in the training logs, by which `evaluate` recognises those logs."""

    spacing_cells: Positive  # the distance between two landmarks of one run
    codes: dict[str, list[str]]  # hexadecimal, by input


class TrainingRun(Struct):
    """The time in which one training run had a target, by which `evaluate` and `plan` know that run again."""

    first_ms: int
    last_ms: int
    solves_ms: list[int]  # the times of the target's points; empty if it was dense
    # One input's means over equal parts of that time. They tell the run from another furnace's at the same time.
    input: str
    means: list[float | None]


class Usual(Struct):
    """What the model gave on its training logs, for `drift` to compare with."""

    normal_share: float  # in percent of the cells that have a history
    confidence: float  # the mean for the current trend, on held-out data


class Levels(Struct):
    """How the inputs' slow levels went together in training, for `drift` to find an offset."""

    mean: list[float]  # (n_inputs,)
    covariance: list[list[float]]  # (n_inputs, n_inputs)


class Card(Struct, kw_only=True):
    """Everything about one model but its weights. Lengths of time are in cells of `step_ms`."""

    format_version: int = FORMAT_VERSION
    target: str
    target_unit: str = ""  # as the training logs stated it; empty if they stated none
    recipe: str
    step_ms: Positive
    window_cells: Annotated[int, Meta(ge=5, le=MAX_WINDOW_CELLS)]
    history_cells: Cells  # the model's memory
    warm_up_cells: Cells  # the first trend needs this many; a shorter history is padded with its first cell
    deadband: float
    inputs: Annotated[list[Input], Meta(min_length=1, max_length=MAX_INPUTS)]
    spans: list[tuple[int, int]]  # (lag, length) of each slope and curvature feature
    filters: list[float] = []  # the time constant of each exponential filter
    uses_levels: bool  # if not, a constant offset on an input changes no trend
    deep_shares: list[float] = []  # the deep path's share in each of the two trends; none if the graph lacks that path
    alert_limit: float  # on the estimated change over a window
    episode_limit: float  # on the true change: what the alert is meant to catch
    verdicts: tuple[Verdict, Verdict]
    value: ValueVerdict | None = None
    value_model: ValueModel | None = None
    cross_check: CrossCheck | None = None
    phase: Phase | None = None
    phase_delay_cells: int = 0  # the phase begins this long after the inputs have entered their `limits.phase`
    furnaces: list[str] = []
    seed: int = 0
    fingerprint: str = ""  # SHA-256 of the training cells
    training_runs: list[TrainingRun] | None = None  # None in a model from before release 0.3.0
    landmarks: Landmarks | None = None  # only in a model of release 0.2.0
    usual: Usual | None = None
    levels: Levels | None = None
    references: list[Reference] = []

    @property
    def names(self) -> list[str]:
        """The inputs' names, in the order of the graph."""
        return [spec.name for spec in self.inputs]

    @property
    def outputs(self) -> list[str]:
        """The names of the graph's outputs, in order."""
        names = ["probabilities", "change", "influence"]
        if self.cross_check:
            names.append("residuals")
        return names


class _Version(Struct):
    format_version: int


def decode_card(text: str) -> Card:
    """Parse a card's JSON, and migrate it if it has an earlier format."""
    try:
        version = msgspec.json.decode(text, type=_Version).format_version
        if version not in range(1, FORMAT_VERSION + 1):
            raise ModelError(
                f"its format version is {version} and this cztrend reads up to {FORMAT_VERSION}; upgrade cztrend"
            )
        if version < FORMAT_VERSION:
            return msgspec.convert(upgrade_card(msgspec.json.decode(text)), Card)
        return msgspec.json.decode(text, type=Card)
    except (msgspec.DecodeError, KeyError, TypeError) as error:
        raise ModelError(f"its card is damaged ({error})") from error
