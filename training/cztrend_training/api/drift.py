"""`drift`: whether a model still suits its logs, with no target."""

from typing import Any

import polars as pl
from msgspec.structs import asdict

from cztrend.errors import own_errors
from cztrend_training import report
from cztrend_training.api.arguments import ModelLike, open_model
from cztrend_training.api.pages import Report
from cztrend_training.api.progress import Reporter
from cztrend_training.api.reading import Frame, Logs, LogsLike, open_logs
from cztrend_training.evaluation.diagnosis import SensorVerdict
from cztrend_training.evaluation.drift import DriftMetrics, check_drift
from cztrend_training.report.drift import describe_drift, render_drift


class Drift(Report):
    """What `drift` found. `print` gives the command's summary, and a notebook shows the page.

    Attributes:
        metrics: Every figure, under the names of drift.json.
        action: The most urgent thing to do: "retrain", "repair", "calibrate", "can't tell" or "nothing".
        retrain: Whether any furnace needs a new model: "yes", "no" or "can't tell".
    """

    def __init__(self, metrics: DriftMetrics, logs: Logs) -> None:
        self.metrics, self._logs = metrics, logs
        self.action, self.retrain = metrics.action, metrics.retrain

    @property
    def runs(self) -> Frame:
        """A frame with a row for each run: its finding, the sensors to look at, its statuses and its confidence."""
        rows = [
            {"run": run.name, "furnace": run.furnace, "finding": run.finding, "look_at": ", ".join(run.look_at)}
            | {"judged": run.figures.judged, **run.figures.statuses, "confidence": run.figures.confidence}
            | {"action": run.action}
            for run in self.metrics.runs
        ]
        return self._logs.as_given(pl.DataFrame(rows, schema_overrides={"confidence": pl.Float64}))

    @property
    def sensors(self) -> Frame:
        """A frame with a row for each run and sensor: what was `checked` and `found`, the `action` and its `level`."""
        rows = [{"run": run.name, **asdict(sensor)} for run in self.metrics.runs for sensor in run.sensors]
        frame = pl.DataFrame(rows, {"run": str, **SensorVerdict.__annotations__, "action": str})
        return self._logs.as_given(frame.with_columns(pl.col("checked", "alike").list.join(", ")))

    def _render(self) -> str:
        return render_drift(self.metrics)

    def _files(self) -> dict[str, bytes]:
        return {report.DRIFT_PAGE: self.html.encode(), report.DRIFT_METRICS: report.as_json(self.metrics)}

    def __repr__(self) -> str:
        return describe_drift(self.metrics)


@own_errors()
def drift(model: ModelLike, logs: LogsLike, *, progress: bool | None = None, **options: Any) -> Drift:
    """Say for each furnace whether to repair a sensor, calibrate or retrain. The logs need no target.

    The arguments are those of `predict`.
    """
    loaded = open_model(model)
    opened = open_logs(logs, options, loaded.card)
    log = opened.read()
    metrics = check_drift(loaded, log, phase=opened.options.phase)
    Reporter(progress).tell_notes(log.notes)
    return Drift(metrics, opened)
