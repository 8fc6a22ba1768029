"""Readings whose stamps do not fit, kept until it is clear whether the source's clock has moved.

Moving the grid costs the history, and moving it back publishes minutes again, so it takes proof. Any new reading that
does fit disproves the strays.

- Forward: they go on without a hole for one step, or three if the history would restart; or through five holes.
- Back: they keep pace with the PC's clock for two steps, or they contradict what we read for three cells. A flushed
  buffer comes in a burst and fills a hole, and data that is sent again agrees with what we read.
"""

from collections import Counter

from msgspec import Struct, field

from cztrend.core.clock import SteadyOffset
from cztrend.core.columns import Columns, Row
from cztrend.core.intake import MAX_OPEN_STAMPS, NO_FINGERPRINT, Intake, fingerprint

_STAMPS_TO_MOVE = 4
_STEPS_TO_BREAK = 3
_RUNS_TO_MOVE = 6
_CELLS_TO_CONTRADICT = 3
# Stray readings further apart than this do not confirm each other.
_AGREE_MS = 3_600_000


class OutOfOrderReadings(Struct):
    """The stray readings since the last one that fitted, as far as they agree with each other."""

    rows: dict[int, Row] = field(default_factory=dict)  # by stamp
    uncounted: dict[str, int] = field(default_factory=dict)  # they are counted once they are dropped for good
    last: int = 0  # the newest stamp
    runs: int = 0  # a run of strays has no hole in it
    run_began: int = 0
    pace: SteadyOffset = field(default_factory=SteadyOffset)
    contradicted: set[int] = field(default_factory=set)  # the cells in which we read something else
    mentioned: set[str] = field(default_factory=set)  # the keys in `rows`
    live: Row = field(default_factory=dict)  # each key's last value that had not been waiting somewhere


class OutOfOrderBuffer:
    """Judges `strays` against what the intake has accepted."""

    def __init__(
        self, strays: OutOfOrderReadings, intake: Intake, columns: Columns, *, step_ms: int, counts: Counter[str]
    ) -> None:
        self._strays, self._intake, self._measured = strays, intake, columns.measured
        self._step, self._counts = step_ms, counts

    def drop(self) -> None:
        """Count the strays so far as lost, and forget them."""
        self._counts.update(self._strays.uncounted)
        self._take()

    def offer(self, stamp: int, row: Row, now: int | None) -> list[tuple[int, Row]]:
        """Add a stray. If that proves a move, give the readings to accept, in order; else give none.

        `now` is the time of its arrival, or None if it had been waiting somewhere.
        """
        strays, intake = self._strays, self._intake
        late = intake.is_late(stamp)
        if strays.rows and not self._agrees(stamp, late=late):
            self.drop()
        if not strays.rows or stamp - strays.last > intake.reach_ms:
            strays.run_began, strays.runs = stamp, strays.runs + 1
        strays.last = max(strays.last, stamp)
        strays.rows.setdefault(stamp, {}).update(row)
        strays.mentioned.update(row)
        strays.live.update({} if now is None else row)
        count = "set_aside" if not late else "repeated" if intake.has_seen(stamp) else "late"
        strays.uncounted[count] = strays.uncounted.get(count, 0) + 1
        if intake.state.newest is None:
            return self._take() if len(strays.rows) >= _STAMPS_TO_MOVE else []
        if late:
            return self._proof_of_going_back(stamp, now)
        # A short hole is likely, and costs no history.
        steps = _STEPS_TO_BREAK if intake.is_break(strays.run_began) else 1
        lasted = strays.last - strays.run_began >= steps * self._step
        is_proven = (lasted and len(strays.rows) >= _STAMPS_TO_MOVE) or strays.runs >= _RUNS_TO_MOVE
        return self._take() if is_proven else []

    def _take(self, since: int = 0) -> list[tuple[int, Row]]:
        """Give the strays from the stamp `since` on, in order, and forget all."""
        rows = sorted((stamp, row) for stamp, row in self._strays.rows.items() if stamp >= since)
        fresh = OutOfOrderReadings()
        for name in fresh.__struct_fields__:
            setattr(self._strays, name, getattr(fresh, name))
        return rows

    def _agrees(self, stamp: int, *, late: bool) -> bool:
        strays, intake = self._strays, self._intake
        furthest = intake.reach_ms if intake.state.newest is None else _AGREE_MS
        same_side = late == intake.is_late(strays.last)
        return same_side and -self._step <= stamp - strays.last <= furthest and len(strays.rows) < MAX_OPEN_STAMPS

    def _proof_of_going_back(self, stamp: int, now: int | None) -> list[tuple[int, Row]]:
        strays, known = self._strays, self._intake.fingerprint_of_cell(stamp)
        if known != NO_FINGERPRINT:
            if known == fingerprint(stamp, strays.rows[stamp], self._measured):
                self.drop()  # the very reading that we have
                return []
            strays.contradicted.add(stamp // self._step)
        if now is not None and strays.pace.lasts(stamp, now, self._step) and len(strays.rows) >= _STAMPS_TO_MOVE:
            return self._take(strays.pace.since)
        # The first and the newest cell may have been seen only in part, and one device may flush its own tags.
        if len(strays.contradicted) >= _CELLS_TO_CONTRADICT + 2 and strays.mentioned.issuperset(self._measured):
            return self._take()
        return []
