"""What the checks can find, and the one table that turns a cell's findings into its status and its reason."""

from enum import Enum
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from cztrend.model.trends import Status


class Rule(NamedTuple):
    """One row of the status table."""

    rank: int  # the lowest rank among a cell's findings decides, and gives the reason
    status: Status
    text: str


class Kind(Rule, Enum):
    """The status table: each kind of finding, with its rule."""

    silent = 0, Status.failure, "the source was silent"
    doubted = 1, Status.failure, "{tag} may have changed while no readings reached us"
    phase_unknown = 1, Status.failure, "{tag} is {detail}"
    unfit = 2, Status.check_function, "the model failed validation: {detail}"
    outside_phase = 3, Status.check_function, "{tag} {detail}"
    bad = 4, Status.failure, "{tag} is bad (NaN or bad quality)"
    absurd = 4, Status.failure, "{tag} is absurd ({detail})"
    unreachable = 4, Status.failure, "{tag} jumped further than it can ({detail})"
    frozen = 4, Status.failure, "{tag} is frozen"
    stale = 4, Status.failure, "{tag} is missing or stale"
    filling = 5, Status.check_function, "history is filling: {detail} left"
    refilling = 5, Status.check_function, "{tag} was lost, and is refilling its history"
    disagrees_grossly = 6, Status.failure, "{tag} disagrees with the other inputs, and the model needs it"
    disagrees = 7, Status.off_spec, "{tag} disagrees with the other inputs"
    unconfirmed = 7, Status.off_spec, "{tag} has long pushed the trend one way, unconfirmed by the others"
    unwitnessed = 7, Status.off_spec, "{tag} drives a large change, which no input in use can confirm"
    bridged = 7, Status.off_spec, "{tag} has a gap, bridged with its last value"
    far = 7, Status.off_spec, "{tag} is far outside its training range"
    odd = 7, Status.off_spec, "{tag} moves unlike in training (wrong unit or scale?)"
    stuck = 7, Status.off_spec, "{tag} has shown only noise for longer than in training (stuck?)"
    swapped = 7, Status.off_spec, "{tag} has the range and noise of another input (swapped?)"
    drifted = 8, Status.maintenance_required, "{tag} drifted from the training data: retrain"


class Finding(NamedTuple):
    """One thing that a check found in one cell."""

    kind: Kind
    tag: str = ""  # empty if it is about no single tag
    detail: str = ""


# The detail of a gap that is still open.
NOW = "now"
# The model cannot use an input with one of these.
_FAULTS = {Kind.bad, Kind.absurd, Kind.unreachable, Kind.frozen, Kind.stale}
_DISAGREEMENTS = {Kind.disagrees, Kind.disagrees_grossly}
_WITHOUT_IT = Rule(7, Status.off_spec, ", going on without it")
_NO_TREND = (Status.failure, Status.check_function)


class Decisions:
    """Applies the table to some cells. The model may do without one of its inputs `names`, if that is `dispensable`.

    Attributes:
        findings, statuses, reasons: Each cell's.
        is_partial: For each cell, an input is absent or suspect, so the lack of an alert proves nothing.
        has_trend: (n_cells,).
        dead: (n_cells,) the input to do without, counted from 1, or 0 for none.
    """

    def __init__(self, findings: list[tuple[Finding, ...]], names: list[str], dispensable: frozenset[str]) -> None:
        self.findings, self._names, self._dispensable, n = findings, ["", *names], dispensable, len(findings)
        self.statuses, self.reasons, self.is_partial = [Status.normal] * n, [""] * n, [False] * n
        self.has_trend, self.dead = np.ones(n, bool), np.zeros(n, np.int64)
        for row in compress(range(n), findings):
            self._decide(row)

    def add(self, findings: dict[int, Finding]) -> None:
        """Add a finding to each of these rows."""
        for row, finding in findings.items():
            self.findings[row] += (finding,)
            self._decide(row)

    def _decide(self, row: int) -> None:
        status, self.reasons[row], without, self.is_partial[row] = decide(self.findings[row], self._dispensable)
        self.statuses[row], self.dead[row] = status, self._names.index(without)
        self.has_trend[row] = status not in _NO_TREND


@lru_cache(maxsize=256)
def decide(findings: tuple[Finding, ...], dispensable: frozenset[str]) -> tuple[Status, str, str, bool]:
    """Give the status, the reason, the input to do without or "", and whether the result is partial."""
    spared = _spared(findings, dispensable)
    if spared and spared.kind == Kind.refilling:  # no other history is filling
        findings = tuple(finding for finding in findings if finding.kind != Kind.filling)
    clauses = []
    for finding in findings:
        rule: Rule = finding.kind
        if finding is spared:
            said = Kind.disagrees if finding.kind in _DISAGREEMENTS else rule
            rule = _WITHOUT_IT._replace(text=said.text + _WITHOUT_IT.text)
        text = rule.text.format(tag=finding.tag or "every input", detail=finding.detail)
        clauses.append((rule.rank, finding is not spared, rule.status, text))
    clauses.sort(key=lambda clause: clause[:2])
    rank, _, status, _ = clauses[0]
    # An input that is left out is always named, since somebody must mend it.
    texts = [text for own, is_used, _, text in clauses if own == rank or (not is_used and rank >= Kind.filling.rank)]
    is_partial = spared is not None or any(f.kind in _DISAGREEMENTS or f.detail == NOW for f in findings)
    return status, "; ".join(texts), spared.tag if spared else "", is_partial


def _spared(findings: tuple[Finding, ...], dispensable: frozenset[str]) -> Finding | None:
    """Give the finding whose input is left out: the worst, if no other input is as badly off."""
    for kinds in (_FAULTS, {Kind.refilling}, _DISAGREEMENTS):
        if found := [finding for finding in findings if finding.kind in kinds]:
            return found[0] if len(found) == 1 and found[0].tag in dispensable else None
    return None
