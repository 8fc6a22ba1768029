"""`profile`: what was understood of the logs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cztrend.errors import own_errors
from cztrend_training.api.arguments import Duration, names, size_or_none
from cztrend_training.api.label import timing_of
from cztrend_training.api.pages import Page
from cztrend_training.api.reading import LogsLike, open_logs
from cztrend_training.logs.inputs import choose_inputs
from cztrend_training.report.profile import describe_balance, describe_log

if TYPE_CHECKING:
    from cztrend_training.data.audit import Audit


class Profile(str, Page):
    """The command's text. A notebook shows it as a page, under a picture of the target's points.

    Attributes:
        audit: With a target: its `ingots`, and the `problems` that would stop `train`.
    """

    audit: "Audit | None" = None

    def _render(self) -> str:
        from cztrend_training.report.audit import render_profile

        return render_profile(self, self.audit)

    def __repr__(self) -> str:
        return str(self)


@own_errors()
def profile(
    logs: LogsLike,
    *,
    target: str | None = None,
    deadband: float | None = None,
    window: Duration = "20min",
    step: Duration = "1min",
    inputs: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    **options: Any,
) -> Profile:
    """Describe the files, runs and columns as text, and audit the points of a `target`.

    The arguments are `train`'s.
    """
    timing, opened = timing_of(step, window), open_logs(logs, options)
    log = opened.read()
    audit = None
    if target:  # the audit is slow to import, and a first look at a log does without it
        from cztrend_training.data.audit import audit_target
        from cztrend_training.report.audit import describe_audit

        audit = audit_target(log, target, opened.options, timing, stop=False)
    _, left_out = choose_inputs(
        log, target=audit.target if audit else None, named=names(inputs), excluded=names(exclude)
    )
    parts = [describe_log(log, left_out, step_ms=timing.step_ms)]
    if audit:
        balance = describe_balance(log.runs, audit.target, timing, size_or_none(deadband, "deadband"))
        parts += [balance, "", describe_audit(audit)]
    described = Profile("\n".join(parts))
    described.audit = audit
    return described
