"""What is known of one furnace, and the rules that say whether its newest result is current. No I/O and no clock."""

import re
import time
from typing import NamedTuple

from msgspec import Struct

from cztrend.core import reasons
from cztrend.fleet.events import ALERT
from cztrend.fleet.messages import ALERTS_ON, MAX_TEXT_LENGTH, REHEARSAL_MODEL, Heartbeat, Result, clean, to_the_second
from cztrend.model.trends import UNKNOWN, WORDS, Status
from cztrend.times import format_stamp

# A runtime sends a heartbeat every 3 s, so this is three missed ones.
SILENT_AFTER_S = 10.0
# A result's time lags by its step and its lateness. Up to this much is no sign of a wrong clock.
CLOCK_TOLERANCE_MS = 10 * 60_000
# The broker keeps no order between two topics, so one heartbeat may overtake its result.
_DISAGREEMENTS_ALLOWED = 1
# A runtime's first result takes a step or two. After this long without one, it has failed.
_LONGEST_START_S = 600.0
_LAST_WORDS = (reasons.LAST_WILL, reasons.WAS_STOPPED)
NO_ANSWER = "the runtime does not answer"

# The page's own states. The others are the runtime's statuses.
STARTING, SILENT, WAITING, NO_BROKER = "starting", "silent", "waiting", "no_broker"
STATES = (*Status.__members__, STARTING, SILENT, WAITING, NO_BROKER)

# Why a furnace needs attention, most urgent first. A warm-up or another phase is part of every pull, and needs none.
RUNTIME_ERROR = "runtime_error"
CONCERNS = (ALERT, Status.failure.name, SILENT, Status.off_spec.name, RUNTIME_ERROR, Status.maintenance_required.name)
# The numbers of a result that a summary repeats.
NUMBERS = ("trend", "confidence", "change", "next_trend", "next_confidence", "value", "value_low", "value_high")


class Now(NamedTuple):
    """One reading of this computer's two clocks."""

    steady_s: float  # monotonic, for every timeout
    wall_ms: int  # since 1970, for what is stored and shown

    @classmethod
    def read(cls) -> "Now":
        """Read both clocks."""
        return cls(time.monotonic(), round(time.time() * 1000))


class Summary(Struct, kw_only=True):
    """All that may be said of a furnace now: one entry of /api/furnaces. It holds a result only while it is current."""

    furnace: str
    test: bool
    status: str  # one of STATES
    reason: str
    attention: str | None = None  # one of CONCERNS
    model: str
    shadow_model: str = ""
    version: str = ""
    host: str = ""
    config: str = ""
    differs: tuple[str, ...] = ()  # "version" and "config", if most furnaces have another
    errors: dict[str, str] = {}
    silent_since: str | None = None
    source_silent_since: str | None = None
    recent_alert: str | None = None  # the direction of the newest alert in the last 12 hours
    recent_alert_start: str | None = None
    clock_offset_s: int = 0
    time: str | None = None
    trend: int = UNKNOWN
    trend_words: str = WORDS[UNKNOWN]
    confidence: float | None = None
    change: float | None = None
    next_trend: int = UNKNOWN
    next_trend_words: str = WORDS[UNKNOWN]
    next_confidence: float | None = None
    value: float | None = None
    value_low: float | None = None
    value_high: float | None = None
    alert: str = "unknown"
    drivers: tuple[str, ...] = ()


def natural_order(name: str) -> tuple[str, str]:
    """A sort key that puts cz2 before cz10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name.casefold()), name


def place_in_list(summary: Summary) -> tuple[object, ...]:
    """A sort key: the most urgent first and test furnaces last, and then by name."""
    urgency = CONCERNS.index(summary.attention) if summary.attention else len(CONCERNS)
    return summary.test, urgency, natural_order(summary.furnace)


class Furnace:
    """Follows one furnace's `trend` and `status` topics.

    A result is current while the runtime is heard and its heartbeat agrees with the result. Silence is timed on
    this computer's steady clock, so no wrong stamp can keep an old result on the page.
    """

    def __init__(self, name: str, now: Now) -> None:
        self.name = name
        self.listed = False  # results on `fleet` alone do not put a furnace on the page
        self.model = ""
        self.heard_ms: int | None = None  # the last sign of life, by this computer's clock
        self.offset_ms: int | None = None  # the furnace's clock minus this computer's, once known
        self.start_listening(now)

    def start_listening(self, now: Now) -> None:
        """Forget the live state, since messages may have been missed until now."""
        self.heartbeat: Heartbeat | None = None
        self.result: Result | None = None
        self._unreadable = ""
        self._received_s = self.heard_s = now.steady_s
        self.is_heard = False  # a sign of life has come
        self._confirmed = False  # the result came live, or a heartbeat has confirmed it
        self._disagreements = 0
        self._pc_ahead_ms = 0  # the clock of the runtime's PC minus this computer's

    @property
    def is_test(self) -> bool:
        """Whether `cztrend rehearse` publishes under this name."""
        return self.model == REHEARSAL_MODEL

    @property
    def has_conflict(self) -> bool:
        """Whether two runtimes publish under this name."""
        return self.heartbeat is not None and "conflict" in self.heartbeat.errors

    def clock_ms(self, now: Now) -> int:
        """The present time by the furnace's clock, which is the end of its charts."""
        newest_ms = self.result.time_ms if self.result and self._confirmed and not self.result.is_notice else 0
        return max(now.wall_ms + (self.offset_ms or 0), newest_ms)

    def take_result(self, result: Result, now: Now, *, retained: bool) -> None:
        """Take a message from `trend`. A retained one may be of any age, and is no sign of life."""
        self.result, self._unreadable, self.listed = result, "", True
        self._received_s, self._confirmed, self._disagreements = now.steady_s, False, 0
        self.model = result.model or self.model
        # A bridge between brokers passes an old retained result on as a new message. Only its stamp gives it away.
        runtime_is_heard = self.is_heard and not self._is_silent(now)
        if not retained and (runtime_is_heard or not self._is_overdue(result, now)):
            self._hear(now)
            self._confirm(result, now)

    def take_unreadable(self, why: str) -> None:
        """Note that the message on `trend` cannot be read. It has replaced the result before it all the same."""
        self.result, self._unreadable = None, why

    def take_heartbeat(self, beat: Heartbeat, now: Now) -> None:
        """Take a message from `status`."""
        self._hear(now)
        self.heartbeat, self.model, self.listed = beat, beat.model or self.model, True
        self._pc_ahead_ms = beat.time_ms - now.wall_ms if beat.time else 0
        if beat.online and self._notice() in _LAST_WORDS:
            self.result, self._received_s = None, now.steady_s
        if self.result is None:
            return
        if not self._confirms(beat, self.result):
            self._disagreements += 1
            return
        self._disagreements = 0
        if not self._confirmed:
            self._confirm(self.result, now)

    def summarize(self, now: Now, *, broker_up: bool) -> Summary:
        """Say what may be shown at this moment."""
        status, reason, current = self._judge(now) if broker_up else (NO_BROKER, "", None)
        summary = Summary(
            furnace=self.name,
            test=self.is_test,
            status=status,
            reason=clean(reason, MAX_TEXT_LENGTH),
            model=self.model,
            clock_offset_s=(self.offset_ms or 0) // 1000,
        )
        if status == SILENT and self.heard_ms:
            summary.silent_since = to_the_second(self.heard_ms)
        if self.heartbeat and status not in (SILENT, NO_BROKER):
            summary.errors, summary.shadow_model = self.heartbeat.errors, self.heartbeat.shadow_model
        if current:
            _fill_in(summary, current)
        if not summary.test:
            applies = {status: True, ALERT: summary.alert in ALERTS_ON, RUNTIME_ERROR: bool(summary.errors)}
            summary.attention = next((concern for concern in CONCERNS if applies.get(concern)), None)
        return summary

    def _hear(self, now: Now) -> None:
        self.is_heard, self.heard_s, self.heard_ms = True, now.steady_s, now.wall_ms

    def _is_silent(self, now: Now) -> bool:
        return now.steady_s - self.heard_s > SILENT_AFTER_S

    def _is_overdue(self, result: Result, now: Now) -> bool:
        return result.valid_until is not None and result.valid_until_ms <= now.wall_ms + self._pc_ahead_ms

    def _notice(self) -> str:
        """What the runtime has said about itself in the place of a result, or ""."""
        result = self.result
        return result.lasting_reason if result and result.is_notice and result.status == Status.failure.name else ""

    def _confirm(self, result: Result, now: Now) -> None:
        self._confirmed = True
        if result.is_notice or self._is_overdue(result, now):  # its age would be taken for an error of the clock
            return
        offset_ms = result.time_ms - now.wall_ms
        self.offset_ms = offset_ms if abs(offset_ms) > CLOCK_TOLERANCE_MS else 0

    def _confirms(self, beat: Heartbeat, result: Result) -> bool:
        """Whether the heartbeat says that this result is the runtime's present one."""
        if beat.stream and result.stream and beat.stream != result.stream:
            return False
        if beat.status and beat.status != result.status:
            return False
        if beat.seq is not None and result.seq is not None:
            return beat.seq == result.seq
        # Without a number, the result could be one that the runtime is not allowed to replace.
        return "publish" not in beat.errors

    def _judge(self, now: Now) -> tuple[str, str, Result | None]:
        """The state, its reason, and the result if it is current. The first rule that applies wins."""
        result, failure = self.result, Status.failure.name
        # After a broker's outage, the retained last will may be that of a runtime that is about to connect again.
        notice = self._notice() if self._confirmed or self._notice() == reasons.WAS_STOPPED else ""
        if self.heartbeat and not self.heartbeat.online and not notice:
            notice = reasons.WAS_STOPPED
        if self._is_silent(now):
            return SILENT, notice if notice in _LAST_WORDS else NO_ANSWER, None
        if self._unreadable:
            return failure, f"its newest result cannot be read: {self._unreadable}", None
        if self.has_conflict:
            return failure, "two runtimes publish under this name, so a trend could be another furnace's", None
        is_starting = notice in reasons.WHILE_STARTING or (notice and self.heartbeat and self.heartbeat.starting)
        if is_starting and notice not in _LAST_WORDS and now.steady_s - self._received_s < _LONGEST_START_S:
            return STARTING, "waiting for its first result", None
        if notice:
            return failure, notice, None
        if result is None and self.is_heard and now.steady_s - self._received_s > SILENT_AFTER_S:
            return failure, "the runtime answers, but none of its results arrive", None
        if self._disagreements > _DISAGREEMENTS_ALLOWED:
            return failure, "the runtime answers, but its newest result has not arrived", None
        if result is None or not self._confirmed:
            return WAITING, "", None
        if result.status not in Status.__members__:
            return failure, f"this page does not know the status {result.status}; upgrade it", None
        return result.status, result.lasting_reason, result


def _fill_in(summary: Summary, result: Result) -> None:
    summary.time = format_stamp(result.time_ms)
    summary.trend_words, summary.next_trend_words = WORDS[result.trend], WORDS[result.next_trend]
    for key in (*NUMBERS, "alert", "drivers"):
        setattr(summary, key, getattr(result, key))
    if result.last_reading_ms:
        summary.source_silent_since = to_the_second(result.last_reading_ms)
