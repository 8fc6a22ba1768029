"""A model's HTML report."""

from collections.abc import Iterator, Sequence

import numpy as np

from cztrend_training.data.audit import Audit
from cztrend_training.data.truth import Truth
from cztrend_training.evaluation.metrics import Metrics, Part
from cztrend_training.evaluation.scores import Answers
from cztrend_training.report import charts, text
from cztrend_training.report.audit import audit_section
from cztrend_training.report.html import render
from cztrend_training.report.svg import Chart

_TIMELINE_CELLS = 900


def _merit(part: Part) -> float:
    return part.trend.accuracy if part.trend else -part.changes.error if part.changes else 0.0


def _timelines(
    metrics: Metrics, truth: Truth, answers: Answers, run_names: Sequence[str]
) -> Iterator[tuple[str, str, Chart]]:
    """Yield the name, the rank and the chart of the middling run and of the worst, so as to flatter nobody."""
    ranked = [part.name for part in sorted(metrics.runs, key=_merit)]
    chosen = {ranked[len(ranked) // 2]: "the median run", ranked[0]: "the worst run" if len(ranked) > 1 else ""}
    for name, rank in chosen.items():
        first = int(np.argmax(truth.scored & np.equal(run_names, name)[truth.run]))
        rows = np.arange(first, min(first + _TIMELINE_CELLS, truth.rows(truth.run[first]).stop))
        yield name, rank, charts.timeline(truth, answers, rows)


def render_report(metrics: Metrics, truth: Truth, answers: Answers, run_names: Sequence[str], audit: Audit) -> str:
    """Return the report as one self-contained HTML page."""
    return render(
        "report.html.j2",
        m=metrics,
        horizons=[("Current trend", "trend", metrics.trend), ("Next trend", "next_trend", metrics.next_trend)],
        timelines=_timelines(metrics, truth, answers, run_names),
        evidence=charts.changes(truth, answers) if truth.solves else charts.reliability(metrics),
        audit=audit_section(audit),
        text=text,
    )
