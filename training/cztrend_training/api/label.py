"""`label`: the target's true trends."""

from typing import Any

import polars as pl

from cztrend.errors import CztrendError, own_errors
from cztrend.model.trends import NAMES
from cztrend.times import format_duration
from cztrend_training.api.arguments import Duration, duration_ms, size_or_none
from cztrend_training.api.progress import Reporter
from cztrend_training.api.reading import Frame, LogsLike, open_logs
from cztrend_training.data.audit import audit_target
from cztrend_training.data.labels import Timing
from cztrend_training.data.truth import NOW, find_truth

_DIGITS = 9


def timing_of(step: Duration, window: Duration) -> Timing:
    """Return the grid and the window that the keywords `step` and `window` name."""
    return Timing(duration_ms(step, "step"), duration_ms(window, "window"))


@own_errors()
def label(
    logs: LogsLike,
    *,
    target: str,
    deadband: float | None = None,
    window: Duration = "20min",
    step: Duration = "1min",
    progress: bool | None = None,
    **options: Any,
) -> Frame:
    """Give the target's true trend for each window. The arguments are those of `train`.

    Returns:
        A frame with a row for each cell, and the columns `time`, `trend`, `trend_name`, `next_trend`, `value`,
        `change`, `curvature` and `run`. What is not known is null.
    """
    timing, opened, reporter = timing_of(step, window), open_logs(logs, options), Reporter(progress)
    log = opened.read()
    target = audit_target(log, target, opened.options, timing).target
    truth = find_truth(log.runs, target, timing, size_or_none(deadband, "deadband"), log.notes)
    if not truth.trends.any():
        raise CztrendError(
            f"too little data: {target} never fills a window of {format_duration(timing.window_ms)}; add logs"
        )
    reporter.tell_notes(log.notes)
    if deadband is None:
        reporter.tell_default_deadband(truth.deadband)

    trend, next_trend = truth.trends.T
    slope, curvature = truth.shapes[:, NOW].T
    columns = {
        "time": pl.Series(truth.times).cast(pl.Datetime("ms", "UTC")),
        "trend": trend,
        "trend_name": pl.Series(NAMES).gather(trend),
        "next_trend": next_trend,
        "value": truth.target,
        "change": 2 * slope,  # the window runs from u = -1 to 1
        "curvature": curvature,
        "run": pl.Series([run.name for run in log.runs]).gather(truth.run),
    }
    frame = pl.DataFrame(columns, nan_to_null=True).with_columns(
        pl.col("trend", "next_trend").cast(pl.Int64).replace(0, None),
        pl.col("value", "change", "curvature").round_sig_figs(_DIGITS),
    )
    return opened.as_given(frame)
