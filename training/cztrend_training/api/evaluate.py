"""`evaluate`: a finished model, scored on logs that hold the target."""

from collections.abc import Sequence
from typing import Any

from cztrend.core.alert import AlertRule
from cztrend.errors import own_errors
from cztrend_training import report
from cztrend_training.api.arguments import Duration, ModelLike, duration_ms, open_model, size_or_none
from cztrend_training.api.pages import Report
from cztrend_training.api.progress import Reporter
from cztrend_training.api.reading import LogsLike, open_logs
from cztrend_training.data.audit import Audit, audit_target
from cztrend_training.data.truth import Truth
from cztrend_training.evaluation.evaluate import evaluate_model
from cztrend_training.evaluation.metrics import Metrics
from cztrend_training.evaluation.scores import Answers
from cztrend_training.report.page import render_report
from cztrend_training.report.text import describe


class Evaluation(Report):
    """A model's scores. `print` gives the command's summary, and a notebook shows the report.

    Attributes:
        metrics: Every figure, under the names of metrics.json, such as `metrics.trend.accuracy`.
        fit: Whether the current trend is fit to deploy.
    """

    def __init__(self, metrics: Metrics, truth: Truth, answers: Answers, run_names: Sequence[str], audit: Audit):
        self.metrics, self.fit = metrics, metrics.trend.verdict.fit
        self._evidence = truth, answers, run_names, audit
        metrics.audit = audit.ingots

    def _render(self) -> str:
        return render_report(self.metrics, *self._evidence)

    def _files(self) -> dict[str, bytes]:
        return {report.PAGE: self.html.encode(), report.METRICS: report.as_json(self.metrics)}

    def __repr__(self) -> str:
        return describe(self.metrics)


@own_errors()
def evaluate(
    model: ModelLike,
    logs: LogsLike,
    *,
    against: ModelLike | None = None,
    target: str | None = None,
    alert_limit: float | None = None,
    on_delay: Duration | None = None,
    off_delay: Duration | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Evaluation:
    """Score what the runtime would have published, and its alerts. A withheld trend counts as wrong.

    Solves that are too far apart to label a window score the changes between them, and no class.
    The stretches that the model trained on are left out. If the logs hold nothing else, the model does not pass.

    Args:
        model: A path to model.onnx, what `train` returned, or a loaded model.
        logs: Whatever `read_logs` takes or returns. They must hold the target, or come with a `target_log`.
        against: Another model to compare with, of the same target; see `metrics.against`.
        target: The target's column, if it is not named as in training.
        alert_limit: Another alert limit to try, in the target's unit.
        on_delay: Another time that a change must last for an alert.
        off_delay: Another time of calm that ends an alert.
        progress: True writes the reader's notes to standard error.
        **options: The options of `read_logs`.
    """
    loaded = open_model(model)
    card = loaded.card
    rule = AlertRule.of(
        size_or_none(alert_limit, "alert_limit") or card.alert_limit,
        window_cells=card.window_cells,
        step_ms=card.step_ms,
        on_delay_ms=None if on_delay is None else duration_ms(on_delay, "on_delay"),
        off_delay_ms=None if off_delay is None else duration_ms(off_delay, "off_delay"),
    )
    other = None if against is None else open_model(against)
    opened = open_logs(logs, options, card, *([other.card] if other else []))
    log = opened.read()
    audit = audit_target(log, target or card.target, opened.options, card)
    try:
        found = evaluate_model(loaded, log, audit.target, phase=opened.options.phase, rule=rule, against=other)
    finally:  # scoring adds notes of its own, and the reader's may explain why it failed
        Reporter(progress).tell_notes(log.notes)
    return Evaluation(*found, [run.name for run in log.runs], audit)
