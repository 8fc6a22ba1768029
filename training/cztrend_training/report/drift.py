"""What `drift` found, as text and as a page. Both begin with what to do."""

from collections.abc import Sequence

import numpy as np

from cztrend_training.evaluation.diagnosis import CHECKS, RunDrift, SensorVerdict
from cztrend_training.evaluation.drift import DriftMetrics, FurnaceDrift
from cztrend_training.evaluation.tally import Figures
from cztrend_training.report.html import NAVY, PALE_BLUE, RED, TONES, render
from cztrend_training.report.svg import Axis, Chart, Panel, boxes, dots
from cztrend_training.report.terminal import table

_HEADINGS = {
    "retrain": "Retrain",
    "repair": "Repair a sensor",
    "calibrate": "Calibrate the model",
    "can't tell": "Can't tell",
    "nothing": "Nothing to do",
}
_CHART_HEIGHT = 80
_COLUMNS = ["cells judged", "normal", "value given", "confidence"]


def _cells(figures: Figures) -> list[str]:
    """The figures under `_COLUMNS`."""
    return [
        f"{figures.judged:,} of {figures.cells:,}",
        f"{figures.statuses['normal']:.1f} %" if figures.judged else "-",
        "-" if figures.value_given is None or not figures.judged else f"{figures.value_given:.1f} %",
        "-" if figures.confidence is None else f"{figures.confidence:.2f}",
    ]


def _tone(furnace: FurnaceDrift, metrics: DriftMetrics) -> str:
    """The class of a furnace's box. It is green only if every check ran in every run, and found nothing."""
    runs = [run for run in metrics.runs if run.furnace == furnace.name]
    if furnace.action in ("retrain", "repair"):
        return "unfit"
    if any(run.finding not in ("as trained", "not judged") for run in runs):
        return "warning"
    is_checked = all(len(sensor.checked) == len(CHECKS) and not sensor.found for run in runs for sensor in run.sensors)
    return "fit" if is_checked and not metrics.limits else "unknown"


def describe_drift(metrics: DriftMetrics) -> str:
    """Return the summary that `drift` prints."""
    lines = [f"{one.name}: {one.advice}" if one.name else one.advice for one in metrics.furnaces]
    lines += [*metrics.limits, "", f"Model {metrics.model}, of {metrics.target}."]
    rows = []
    for run in metrics.runs:
        checked = [check for check in CHECKS if any(check in sensor.checked for sensor in run.sensors)]
        sensors = f": {', '.join(run.look_at)}" if run.finding == "sensor" and run.look_at else ""
        rows.append([run.name, *_cells(run.figures), ", ".join(checked) or "-", run.finding + sensors, run.action])
    lines += table(["run", *_COLUMNS, "checked", "finding", "to do"], rows)
    return "\n".join([*lines, "", f"To do: {metrics.action}. Retrain: {metrics.retrain}."])


def _alike(run: RunDrift) -> list[list[SensorVerdict]]:
    """A run's sensors in groups with the same verdict. Those with a finding come first."""
    groups: dict[tuple[str, ...], list[SensorVerdict]] = {}
    for sensor in sorted(run.sensors, key=lambda sensor: (sensor.action == "nothing", not sensor.found)):
        groups.setdefault((sensor.found, sensor.action, *sensor.checked), []).append(sensor)
    return list(groups.values())


def _levels(runs: Sequence[RunDrift]) -> list[Chart]:
    """Draw each sensor's level across the runs, in the range that the others allow. Those ever off come first."""
    ever_off, always_within = list[Chart](), list[Chart]()
    x, along = np.arange(len(runs)) + 1.0, Axis(0.5, len(runs) + 0.5)
    for verdicts in zip(*(run.sensors for run in runs), strict=True):
        level, offset, limit = np.array([(one.level, one.offset, one.limit) for one in verdicts], float).T
        allowed = boxes((x - 0.5, x + 0.5), (level - offset - limit, level - offset + limit), PALE_BLUE)
        is_off = np.abs(offset) > limit
        layers = [allowed, dots(x, level, NAVY), dots(x[is_off], level[is_off], RED, "off", style="big-dots")]
        if np.isfinite(level).any():
            chart = Chart([Panel(verdicts[0].name, layers, _CHART_HEIGHT)], along, "run", marks=min(len(runs), 5))
            (ever_off if is_off.any() else always_within).append(chart)
    return ever_off + always_within


def render_drift(metrics: DriftMetrics) -> str:
    """Return the findings as one self-contained HTML page."""
    tones = {furnace.name: _tone(furnace, metrics) for furnace in metrics.furnaces}
    return render(
        "drift.html.j2",
        m=metrics,
        heading=_HEADINGS[metrics.action],
        furnaces=sorted(metrics.furnaces, key=lambda one: TONES.index(tones[one.name])),
        tones=tones,
        columns=_COLUMNS,
        cells=_cells,
        alike=_alike,
        levels=_levels,
        checks=CHECKS,
    )
