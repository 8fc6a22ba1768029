"""`ingot`: the cut list of each ingot."""

import math
from collections.abc import Sequence
from typing import Any

from cztrend.errors import CztrendError, own_errors
from cztrend.model.card import Card
from cztrend.model.session import Model
from cztrend.times import MINUTE_MS
from cztrend.units import UnitError, conversion
from cztrend_training import report
from cztrend_training.api.arguments import ModelLike, open_model
from cztrend_training.api.pages import Report
from cztrend_training.api.progress import Reporter
from cztrend_training.api.reading import Logs, LogsLike, open_logs
from cztrend_training.data.audit import audit_target
from cztrend_training.data.labels import Timing
from cztrend_training.evaluation.ingots.finder import find_ingots
from cztrend_training.evaluation.ingots.gauge import Gauge
from cztrend_training.evaluation.ingots.ingot import Layout
from cztrend_training.evaluation.ingots.lengths import Limits
from cztrend_training.evaluation.ingots.survey import Survey
from cztrend_training.logs.join import has_target_log
from cztrend_training.logs.options import LogOptions
from cztrend_training.logs.reader import Log
from cztrend_training.report.csv import as_csv
from cztrend_training.report.ingot import Units, describe_ingots, render_ingots


class Ingots(Report):
    """What `ingot` found. A notebook shows its page.

    Attributes:
        lengths: A frame with the rows of lengths.csv: the cut list.
        cells: Those of ingot.csv: one for each cell of each ingot.
        episodes: Those of episodes.csv, worst first.
        names: The name of each ingot.
        notes: Whatever was skipped or assumed.
    """

    def __init__(self, survey: Survey, logs: Logs, model: Model, units: Units, notes: list[str]) -> None:
        self._survey, self._model, self._units = survey, model, units
        self._frames = survey.length_frame(), survey.cell_frame(), survey.episode_frame()
        self.lengths, self.cells, self.episodes = map(logs.as_given, self._frames)
        self.names, self.notes = [finding.ingot.name for finding in survey.findings], notes

    def _render(self) -> str:
        return render_ingots(self._survey, self._model, self._units, self.notes)

    def _files(self) -> dict[str, bytes]:
        return dict(zip(report.INGOT_FILES, [self.html.encode(), *map(as_csv, self._frames)], strict=True))

    def __repr__(self) -> str:
        return describe_ingots(self._survey, self._units)


def _limits(given: str | Sequence[float] | None) -> Limits | None:
    if given is None:
        return None
    try:
        low, high = map(float, given.split(",") if isinstance(given, str) else given)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise CztrendError(f"the limits of v/G are two numbers, the lower first, such as 0.02,0.03; not {given!r}")
    return Limits(low, high)


def _speed_parts(unit: str) -> tuple[str, float]:
    """The unit of length in a speed's unit, and the milliseconds of its unit of time. Without one it is per minute."""
    if not unit:
        return "", MINUTE_MS
    length, _, time = unit.partition("/")
    try:
        return length.strip(), conversion(time or unit, "ms").scale
    except UnitError:
        problem = f"the speed is in {unit}, which is no length per s, min or h; give --speed-unit or --length"
        raise CztrendError(problem) from None


def _unit(name: str, stated: str, given: str | None, option: str) -> str:
    """The unit in which a column was read. The user's counts where neither the logs nor the model state one."""
    if conversion(stated, given or "", name) != (1, 0):
        raise CztrendError(f"{name} is read in {stated}, not {given}; drop {option}, and give --limits in these units")
    return stated or given or ""


def _known_points(log: Log, card: Card, options: LogOptions) -> str | None:
    """Audit the target's points, and return their column. None if there are none, or no value to calibrate."""
    if not (card.value and card.value.fit and card.value_model and (has_target_log(options) or log.find(card.target))):
        return None
    return audit_target(log, card.target, options, card).target


def _millimetre(unit: str) -> float:
    """One millimetre in a unit of length. An unknown unit is taken for millimetres."""
    try:
        return conversion("mm", unit).scale
    except UnitError:
        return 1.0


@own_errors()
def ingot(
    model: ModelLike,
    logs: LogsLike,
    *,
    speed: str,
    length: str | None = None,
    limits: str | Sequence[float] | None = None,
    speed_unit: str | None = None,
    length_unit: str | None = None,
    value_unit: str | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Ingots:
    """Give each length of each ingot one verdict on its v/G, and show the gradient and the trend along it.

    Args:
        model: A path to model.onnx, what `train` returned, or a loaded model.
        logs: Whatever `read_logs` takes or returns: a plant's logs, or the runtime's dump. Points of the target in
            them, or in `target_log`, calibrate the model for their ingot.
        speed: The column of the pull speed, v.
        length: The column of the ingot's length. Without it, the position is the speed summed over time.
        limits: The lowest and highest wanted v/G, in the speed's unit over the target's. Without them no length is
            judged, and an episode is a lasting rise or fall of the gradient.
        speed_unit, length_unit, value_unit: The units, such as "mm/min", "mm" and "K/cm", where the logs state none.
        progress: True writes the notes to standard error.
        **options: The options of `read_logs`.
    """
    wanted = _limits(limits)
    loaded = open_model(model)
    card = loaded.card
    opened = open_logs(logs, options, card)
    log = opened.read()
    speed, length = log.require(speed, "--speed"), length and log.require(length, "--length")

    speed_unit = _unit(speed, log.units.get(speed, ""), speed_unit, "--speed-unit")
    position_unit, speed_per_ms = (log.units.get(length, ""), MINUTE_MS) if length else _speed_parts(speed_unit)
    position_unit = _unit(length or "the summed speed", position_unit, length_unit, "--length-unit")
    value_unit = _unit(card.target, card.target_unit, value_unit, "--value-unit")
    target, gauge = _known_points(log, card, opened.options), Gauge.of(log.runs, length) if length else None
    units = Units(value_unit or log.units.get(target or "", ""), speed_unit, position_unit)
    if not (length or speed_unit):
        log.notes.insert(0, f"The position is {speed} summed over minutes. No unit is stated; see --speed-unit.")

    layout = Layout(speed, gauge, target, Timing.of(card), speed_per_ms, _millimetre(position_unit))
    survey = Survey(*find_ingots(loaded, log, layout, opened.options), wanted)
    Reporter(progress).tell_notes(log.notes)
    return Ingots(survey, opened, loaded, units, log.notes)
