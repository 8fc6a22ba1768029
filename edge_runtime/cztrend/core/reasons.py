"""The reasons that other programs read: each is made and read here.

A result carries its findings only as the sentences of `findings.Kind`. The fleet page must also understand runtimes of
older releases, so these words do not change.
"""

import re

from cztrend.model.trends import Status
from cztrend.times import format_duration, parse_duration

# A runtime's notices about itself.
NO_RESULT_YET, WAS_STOPPED, LAST_WILL = "no result yet", "the runtime was stopped", "the runtime is down"
WHILE_STARTING = (NO_RESULT_YET, "no readings yet")  # the second is what 0.2.0 says

_SOURCE_OUTAGE = ("the source is silent", "the source was silent")
_WARM_UP = "history is filling"
# Figures that are true only for a moment.
_SILENT_FOR = re.compile(r": no new readings for (\d{1,12}(?:ms|s|min|h|d))")
_TIME_LEFT = re.compile(r": \d+ min left")
_BETWEEN_CLAUSES = re.compile(r"; (?![^()]*\))")


def source_is_silent(quiet_ms: int, error: str) -> str:
    """The reason when no readings have come for `quiet_ms`, with the source's `error` if it has one."""
    reason = f"the source is silent: no new readings for {format_duration(round(quiet_ms, -3))}"
    return f"{reason} ({error})" if error else reason


def is_source_outage(reason: str) -> bool:
    """Whether no readings came at all, so that the result says nothing about any one input."""
    return reason.startswith(_SOURCE_OUTAGE)


def split_silent_time(reason: str) -> tuple[str, int | None]:
    """Give the reason without its "for 3min", which is said only once however long it lasts, and that time in ms."""
    found = _SILENT_FOR.search(reason)
    return (reason.replace(found[0], ""), parse_duration(found[1])) if found else (reason, None)


def causes(status: str, reason: str) -> dict[str, str]:
    """Give each cause of a status a key that stays the same while it lasts, with its clause of the reason.

    A clause about an input begins with its name. That is the key, from the first missed reading until the input's
    history has filled again. A phase or a drift may last for days, and must not take in a later fault of that input.
    """
    if status == Status.normal.name:
        return {}
    clauses = _BETWEEN_CLAUSES.split(_TIME_LEFT.sub("", reason))
    if status == Status.maintenance_required.name:
        return {status: "; ".join(clauses)}
    prefix = ""
    if clauses[0].startswith(_WARM_UP) and len(clauses) > 1:
        del clauses[0]
    elif status == Status.check_function.name:
        prefix = "paused by "
    return {prefix + clause.partition(" ")[0]: clause for clause in clauses}
