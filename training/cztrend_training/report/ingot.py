"""What `ingot` found, as text and as a page. Both begin with the same answer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cztrend.model.session import Model
from cztrend_training.evaluation.ingots.episodes import Episode
from cztrend_training.evaluation.ingots.lengths import ABOVE, BELOW, NOT_JUDGED, WITHIN, Length
from cztrend_training.evaluation.ingots.survey import Finding, Survey
from cztrend_training.report import charts
from cztrend_training.report.html import Headline, listed, number, render
from cztrend_training.report.svg import Axis


class Units(NamedTuple):
    """The units that the user or the logs gave. "" is unknown."""

    value: str = ""
    speed: str = ""
    position: str = ""

    @property
    def v_over_g(self) -> str:
        """The speed's unit over the value's. Nothing is converted."""
        return f"({self.speed})/({self.value})" if self.speed and self.value else ""


def answer(survey: Survey, units: Units) -> Headline:
    """Sum up the cut lists. Only ingots that all pass are green."""
    findings, limits = survey.findings, survey.limits
    whole = sum(finding.ingot.length for finding in findings)
    shares = {verdict: 100 * sum(one.totals[verdict] for one in findings) / whole for verdict in charts.VERDICT_COLOURS}
    lines = [
        " ".join(f"{verdict.capitalize()}: {max(share, 0.1):.1f} %." for verdict, share in shares.items() if share)
    ]
    unjudged = [one for one in findings if one.totals[NOT_JUDGED] == one.ingot.length]
    if unjudged and limits:
        reason = max(unjudged[0].lengths, key=lambda row: row.size).reason
        lines.append(f"No part of {listed([one.ingot.name for one in unjudged])} was judged: {reason}.")
    if doubted := [one.ingot.name for one in findings if one.ingot.doubt]:
        lines.append(f"Some positions in {listed(doubted)} are uncertain. Measure the crystal before you cut.")
    if survey.skipped:
        lines.append(f"Not listed, as no growth shows there: {listed(survey.skipped)}.")

    def count(chosen: int) -> str:
        return f"{chosen} of {len(findings)} {'ingot' if len(findings) == 1 else 'ingots'}"

    if not (limits and survey.has_value):
        cause = "the model gave no value" if limits or not survey.has_value else "give its range with --limits"
        if any(one.ingot.cells["trend"].count() for one in findings):
            n_moved = sum(bool(one.episodes) for one in findings)
            lines.append(f"A lasting rise or fall of the gradient: {count(n_moved)}.")
        return Headline(f"v/G is not judged: {cause}.", "unknown", lines)
    wanted = f"{number(limits.low, 6)} to {number(limits.high, 6)} {units.v_over_g}".strip()
    if n_outside := sum(one.totals[ABOVE] + one.totals[BELOW] > 0 for one in findings):
        return Headline(f"v/G is outside {wanted} in {count(n_outside)}.", "unfit", lines)
    n_open = sum(not one.passes for one in findings)
    if n_open or survey.skipped:
        which = count(n_open) if n_open else "every run"
        return Headline(f"Can't tell whether v/G stayed within {wanted} in {which}.", "warning", lines)
    title = f"v/G is within {wanted} wherever it was judged: {shares[WITHIN]:.1f} % of the length."
    return Headline(title, "fit", lines)


def describe_ingots(survey: Survey, units: Units) -> str:
    """Return the summary that `ingot` prints."""
    title, _, lines = answer(survey, units)
    return "\n".join([title, *lines])


def _episode_of(row: Length, finding: Finding) -> Episode | None:
    """The episode that a row beyond a limit is part of."""
    fitting = (one for one in finding.episodes if one.kind == row.verdict and one.start <= row.start < one.stop)
    return next(fitting, None)


def render_ingots(survey: Survey, model: Model, units: Units, notes: Sequence[str]) -> str:
    """Return the whole page, which needs no other file."""
    longest = max(finding.ingot.length for finding in survey.findings)
    # Positions are given to about a thousandth of the longest ingot.
    decimals = max(3 - int(np.floor(np.log10(longest))), 0)
    return render(
        "ingot.html.j2",
        survey=survey,
        answer=answer(survey, units),
        Axis=Axis,
        charts=charts,
        episode_of=_episode_of,
        longest=longest,
        target=model.card.target,
        model_id=model.digest,
        units=units,
        notes=notes,
        position=f"{{:.{decimals}f}}".format,
    )
