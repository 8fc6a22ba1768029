"""The audit of the target's points, as text for a terminal and as a section of a page."""

from markupsafe import Markup

from cztrend.times import format_duration
from cztrend_training.data.audit import Audit, IngotPoints
from cztrend_training.report import charts
from cztrend_training.report.html import render
from cztrend_training.report.terminal import table

_HEADER = ("run", "from", "points", "every", "lowest", "highest", "unit", "outliers", "off the sensors by")


def _row(ingot: IngotPoints) -> list[object]:
    low, high, error = (
        "" if x is None else f"{x:.{n}g}" for x, n in ((ingot.low, 5), (ingot.high, 5), (ingot.error, 2))
    )
    spacing_ms = round(ingot.spacing_ms / 60_000) * 60_000 or ingot.spacing_ms
    spacing = format_duration(spacing_ms) if spacing_ms else ""
    return [ingot.run, ingot.source or "the log", ingot.points, spacing, low, high, ingot.unit, ingot.outliers, error]


def describe_audit(audit: Audit) -> str:
    """Return a table of each ingot's points, what is known of the stamps, and the problems."""
    lines = [f"Points of {audit.target}", *table(_HEADER, map(_row, audit.ingots)), f"  Stamps: {audit.stamps}."]
    return "\n".join(lines + [f"  PROBLEM: {problem}." for problem in audit.problems])


def audit_section(audit: Audit) -> Markup:
    """Return the same as HTML, with a picture of the points beside what the sensors show."""
    rows = map(_row, audit.ingots)
    return Markup(render("audit.html.j2", audit=audit, header=_HEADER, rows=rows, charts=charts.audited_points(audit)))


def render_profile(text: str, audit: Audit | None) -> str:
    """Return the page of `profile`: the audit, if there is one, above the command's text."""
    return render("profile.html.j2", text=text, section=audit_section(audit) if audit else "")
