"""Decide where each live reading belongs in time: among the others, among the strays, or as a latched value."""

from collections import Counter

from cztrend.core.cells import RUN_GAP_MS
from cztrend.core.columns import Columns, Row
from cztrend.core.conditioner import Conditioner
from cztrend.core.grid import Block
from cztrend.core.intake import Intake
from cztrend.core.latched import LatchedTags
from cztrend.core.out_of_order import OutOfOrderBuffer
from cztrend.core.readings import BAD, Origin, Readings
from cztrend.core.settings import Settings
from cztrend.core.snapshot import Snapshot

# A hole after a backlog of this many messages may be the broker's queue running over.
_SMALLEST_QUEUE = 10


class Receiver:
    """Turns live readings into the blocks that `conditioner` takes, and keeps `state` up to date.

    Attributes:
        silence_ms: After this long without a new reading the source is silent.
        wants_states: A set point or the phase has come into doubt. The caller resets it.
    """

    def __init__(
        self, state: Snapshot, columns: Columns, conditioner: Conditioner, settings: Settings, counts: Counter[str]
    ) -> None:
        self._state, self._columns, self._conditioner = state, columns, conditioner
        self._settings, self._counts = settings, counts
        self._step = step = conditioner.step_ms
        self.silence_ms, self.wants_states = settings.silence_ms or conditioner.shortest_hold_ms, False
        gap_ms, lateness_ms = conditioner.gap_ms, settings.lateness_ms
        self._intake = Intake(
            state.intake, columns, step_ms=step, gap_ms=gap_ms, lateness_ms=lateness_ms, counts=counts
        )
        self._buffer = OutOfOrderBuffer(state.strays, self._intake, columns, step_ms=step, counts=counts)
        self.latched = LatchedTags(state.latches, columns, self._intake)

    def take(self, readings: Readings, now: int) -> list[Block]:
        """Take what a source delivered at `now`, on the PC's clock, and give the blocks that it closes."""
        contact, origin = self._state.contact, readings.origin
        row = self._columns.row(readings.values)
        stamp = None if self._settings.arrival_time else readings.time
        only_latched = self._columns.has_only_latched(row)
        if only_latched or origin is Origin.RETAINED or (stamp is None and origin is Origin.BACKLOG):
            if not only_latched and origin is Origin.BACKLOG:
                self._counts["untimed"] += 1
            self._take_latched(row, stamp, readings, now)
            return []
        if stamp is None:
            stamp = self._stamp_for(row, now)
        else:
            self._note_stamp(stamp, now)
        if origin is Origin.BACKLOG:
            contact.backlog_messages += 1
        elif contact.backlog_messages or contact.is_silent or contact.quiet_since is None:
            self._doubt_after_absence(stamp, now)
        if self._intake.fits(stamp) or self._is_expected(stamp, origin, now):
            return self._accept(stamp, row, readings, now)
        return self._take_stray(stamp, row, readings, now)

    def _note_stamp(self, stamp: int, now: int) -> None:
        """A clock that is set back gives an earlier stamp, unless that hides in a hole or before this process began."""
        state, ahead_ms = self._state, stamp - (self._state.intake.newest or 0)
        state.clock.may_be_set |= state.contact.stamped_at is None
        state.clock.had_break |= not 0 <= ahead_ms <= self._intake.reach_ms
        state.contact.stamped_at = now

    def _stamp_for(self, row: Row, now: int) -> int:
        """Stamp a reading that has no time. If the other tags have stamps, it must be on their clock."""
        contact = self._state.contact
        if contact.stamped_at is None or now - contact.stamped_at > self.silence_ms:
            contact.stamped_at = None
            return now
        stands_alone = all(row.get(key, BAD) != BAD for key in self._columns.measured)
        return now if stands_alone else self._state.clock.time(now)

    def _is_expected(self, stamp: int, origin: Origin, now: int) -> bool:
        """Whether the PC's clock confirms a stamp that follows a hole, or that is the very first."""
        if origin is not Origin.LIVE or self._intake.is_late(stamp):
            return False
        if self._state.intake.newest is None:
            return abs(stamp - now) <= self._step
        return self._state.clock.expects(stamp, now, self._step)

    def _doubt_after_absence(self, stamp: int, now: int) -> None:
        """At the first live reading after a backlog or a silence, doubt the values whose changes may be lost."""
        state, newest = self._state, self._state.intake.newest
        has_hole = newest is not None and stamp - newest > 2.5 * self._columns.interval_ms
        overflowed = has_hole and state.contact.backlog_messages >= _SMALLEST_QUEUE
        state.contact.backlog_messages = 0
        long_silent = state.heard_at is not None and now - state.heard_at > RUN_GAP_MS
        self.wants_states |= self.latched.doubt(
            lambda latch: (overflowed and latch.from_backlog) or (long_silent and now - latch.heard_at > RUN_GAP_MS)
        )
        if overflowed:
            self._conditioner.reconnected(has_lost=True)

    def _take_latched(self, row: Row, stamp: int | None, readings: Readings, now: int) -> None:
        intake = self._intake
        if stamp is not None and not (intake.fits(stamp) or intake.is_late(stamp)):
            in_a_short_hole = not intake.is_break(stamp) and self._state.clock.expects(stamp, now, self._step)
            stamp = stamp if in_a_short_hole else None
        for key in self._columns.latched.intersection(row):
            self.latched.take(key, row[key], stamp, readings, now)

    def _accept(self, stamp: int, row: Row, readings: Readings, now: int) -> list[Block]:
        intake, strays = self._intake, self._state.strays.rows
        is_new = intake.state.newest is None or stamp > intake.state.newest  # a source that repeats itself is silent
        if is_new and strays:  # they are disproved, but the latched values that they brought stay true
            self.latched.place_again({key for at, stray in strays.items() if not intake.is_late(at) for key in stray})
            # A value that is sent on change cannot be held once a change has been dropped.
            for key in self._news_in(self._state.strays.live, stamp - self._conditioner.shortest_hold_ms, row):
                intake.place(intake.state.closed, key, BAD)
                self._columns.refusals[key] = f"{key} comes with stamps that do not fit the other inputs'"
            self._buffer.drop()
        for key in self._columns.latched.intersection(row):
            self.latched.note(key, row[key], stamp, readings, now)
        closed = intake.accept(stamp, row)
        return self._advance(closed, readings, now) if is_new or closed else []

    def _take_stray(self, stamp: int, row: Row, readings: Readings, now: int) -> list[Block]:
        intake, is_live = self._intake, readings.origin is Origin.LIVE
        is_late = intake.is_late(stamp)
        if is_late:
            self._take_latched(row, stamp, readings, now)
            # A value that is sent on change has the stamp of its change, and may still be the newest.
            for key in self._news_in(row, stamp) if is_live else ():
                intake.place(intake.state.closed, key, row[key])
        else:
            self.latched.note_stray(row, readings, now)
        proven = self._buffer.offer(stamp, row, now if is_live else None)
        if not proven:
            return []
        if is_late:
            first_stamp, first_row = proven[0]
            proven[0] = (first_stamp, self.latched.go_back() | first_row)
            self._state.clock.offset = None
        closed = [block for moved, moved_row in proven for block in intake.accept(moved, moved_row)]
        return self._advance(closed, readings, now)

    def _news_in(self, row: Row, stamp: int, *newer_rows: Row) -> list[str]:
        """Give the measurements that are held since `stamp` or before, and have another value in `row`."""
        keys = row.keys() - self._columns.latched.union(*self._state.intake.open.values(), *newer_rows)
        return [key for key in keys if self._conditioner.is_news(key, stamp, row[key])]

    def _advance(self, closed: list[Block], readings: Readings, now: int) -> list[Block]:
        """Note that the source lives, and how its clock stands."""
        state = self._state
        assert state.intake.newest is not None
        state.contact.quiet_since = state.heard_at = now
        state.contact.is_silent, state.durable = False, readings.durable
        if readings.origin is Origin.LIVE:
            state.clock.follow(state.intake.newest, now, self._step)
        return closed
