"""The source's clock, as seen from this PC's."""

from msgspec import Struct, field

# Readings that come this many steps later than they can are not about the present.
_LATE_STEPS = 2
# A lag that stays the same for this many steps, after a break in the stamps, is a clock that was set back.
_NEW_CLOCK_STEPS = 5
# Two running clocks differ by the network's jitter, and by a drift: NTP allows a clock this share of the time.
_JITTER_MS, _DRIFT = 2000, 500e-6


class SteadyOffset(Struct):
    """Notices stamps that keep pace with the PC's clock. A running clock's do, and those of a buffer do not."""

    offset: int | None = None  # stamp minus arrival, of the first reading of the present run
    since: int = 0  # that reading's stamp

    def lasts(self, stamp: int, now: int, step_ms: int, steps: int = _LATE_STEPS) -> bool:
        """Follow one reading, and give whether the offset has now stayed the same for so many steps."""
        if self.offset is None or abs(stamp - now - self.offset) > step_ms // 2:
            self.offset, self.since = stamp - now, stamp
        elapsed = stamp - self.since
        return elapsed >= steps * step_ms and abs(stamp - now - self.offset) <= _JITTER_MS + _DRIFT * elapsed


class SourceClock(Struct):
    """How far the source's clock is ahead of the PC's, learnt from the readings that come promptly."""

    offset: int | None = None  # of the newest prompt reading
    promptest: float = 0  # the greatest since the clock was last set, less the drift; a lag is measured from it
    had_break: bool = False  # the stamps have had a hole or gone back, since the reading that was last followed
    may_be_set: bool = False  # the offset fell at such a break. Without that a lag is never a new clock
    pace: SteadyOffset = field(default_factory=SteadyOffset)
    prompt_at: int = 0  # when the newest prompt reading came, or the first late one after it
    is_late: bool = False

    def time(self, now: int) -> int:
        """Estimate what the source's clock shows when the PC's shows `now`."""
        return now + (self.offset or 0)

    def expects(self, stamp: int, now: int, step_ms: int) -> bool:
        """Whether `stamp` is about what the source's clock should show at `now`."""
        return self.offset is not None and abs(stamp - now - self.offset) <= step_ms

    def follow(self, stamp: int, now: int, step_ms: int) -> None:
        """Follow the newest reading. One that a gateway had buffered is late."""
        offset = stamp - now
        self.may_be_set |= self.had_break and offset < (self.pace.offset or 0) - step_ms // 2
        self.had_break = False
        is_steady = self.pace.lasts(stamp, now, step_ms, _NEW_CLOCK_STEPS)
        if self.offset is None or (is_steady and (self.may_be_set or abs(offset) <= step_ms)):
            self.promptest, self.may_be_set = offset, False
        was_late, self.is_late = self.is_late, self.promptest - offset > _LATE_STEPS * step_ms
        if not self.is_late:
            self.offset, self.promptest = offset, max(offset, self.promptest - _DRIFT * abs(now - self.prompt_at))
        if not (self.is_late and was_late):
            self.prompt_at = now

    def lags_for_long(self, now: int, step_ms: int) -> bool:
        """Whether the readings have been late for longer than the flush of a buffer takes."""
        return self.is_late and now - self.prompt_at >= _LATE_STEPS * step_ms

    def shift(self, step_ms: int) -> None:
        """Note that the PC's clock has been set forward by `step_ms`, and the source's has not."""
        if self.offset is not None:
            self.offset, self.promptest = self.offset - step_ms, self.promptest - step_ms
