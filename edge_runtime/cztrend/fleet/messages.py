"""Decode what runtimes publish. A plant runs mixed versions, so most keys are optional and unknown ones are ignored."""

from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from cztrend.core import reasons
from cztrend.model.trends import CLASSES, UNKNOWN, Status
from cztrend.service import heartbeat
from cztrend.times import format_stamp

MAX_PAYLOAD_BYTES = 64 * 1024
MAX_NAME_LENGTH = 64
MAX_TEXT_LENGTH = 400
# A reason is cut to MAX_TEXT_LENGTH only after its causes have been read.
_MAX_REASON_LENGTH = 4000
_MAX_WORD_LENGTH = 100
_MAX_ERRORS = 8
_MAX_COUNT = 2**53

# `cztrend rehearse` gives this as its model. A real model's is a hash.
REHEARSAL_MODEL = "rehearsal"
ALERTS_ON = ("rising", "falling")
STATUSES_WITH_TREND = (Status.normal.name, Status.off_spec.name, Status.maintenance_required.name)
_BY_SEVERITY = [s.name for s in (Status.normal, Status.check_function, Status.maintenance_required, Status.off_spec)]
LOSS_COUNTERS = (*heartbeat.LOSS_COUNTERS, "late")  # a late reading is no fault of the runtime, but it is lost too

# Bounded, so that a chart's arithmetic cannot overflow.
Number = Annotated[float, Meta(ge=-1e39, le=1e39)]
Probability = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=0, le=_MAX_COUNT)]
Stamp = Annotated[datetime, Meta(tz=True)]


def clean(text: str, length: int = _MAX_WORD_LENGTH) -> str:
    """Cut text to `length` characters, and put a space in the place of each one that cannot be printed."""
    if len(text) > length:
        text = text[: length - 1] + "…"
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def severity(status: str) -> int:
    """0 for `normal`, up to 4 for `failure` or a status that this version does not know."""
    return _BY_SEVERITY.index(status) if status in _BY_SEVERITY else len(_BY_SEVERITY)


def milliseconds(stamp: datetime | None) -> int:
    """Since 1970, or 0 for None. Raises ValueError for a time that cannot be shown."""
    if stamp is None:
        return 0
    if not 1970 <= stamp.year < 5000:
        raise ValueError("the time is out of range")
    return round(stamp.timestamp() * 1000)


def to_the_second(ms: int) -> str:
    """A stamp without a fraction."""
    return format_stamp(ms - ms % 1000)


class Result(Struct, kw_only=True, omit_defaults=True, dict=True):
    """The keys of a result that the page uses. After decoding, a class is set only if it may be shown."""

    time: Stamp
    status: str
    valid_until: Stamp | None = None
    stream: str = ""
    seq: Count | None = None
    model: str = ""
    reason: str = ""
    valid: bool = True
    trend: int = UNKNOWN
    confidence: Probability | None = None
    change: Number | None = None
    next_trend: int = UNKNOWN
    next_confidence: Probability | None = None
    alert: str = "unknown"
    driver_1: str = ""
    driver_2: str = ""
    driver_3: str = ""
    value: Number | None = None
    value_low: Number | None = None
    value_high: Number | None = None
    value_valid: bool = False

    def __post_init__(self) -> None:
        self.time_ms = milliseconds(self.time)  # the end of its window, by the furnace's clock
        self.valid_until_ms = milliseconds(self.valid_until)
        self.is_notice = self.seq == 0  # word about the runtime, such as its last will, and no part of the history
        self.reason = clean(self.reason, _MAX_REASON_LENGTH)
        self.lasting_reason, silent_ms = reasons.split_silent_time(self.reason)
        self.last_reading_ms = 0 if silent_ms is None else max(self.time_ms - silent_ms, 0)  # of a silent source
        self.status, self.stream, self.model = map(clean, (self.status, self.stream, self.model))
        self.driver_1, self.driver_2, self.driver_3 = map(clean, (self.driver_1, self.driver_2, self.driver_3))
        usable = self.status in STATUSES_WITH_TREND
        if not (usable and self.valid and 1 <= self.trend <= CLASSES):
            self.trend, self.confidence, self.change = UNKNOWN, None, None
            self.driver_1 = self.driver_2 = self.driver_3 = ""
        if not (self.trend and 1 <= self.next_trend <= CLASSES):
            self.next_trend, self.next_confidence = UNKNOWN, None
        if not (self.trend and self.alert in (*ALERTS_ON, "none")):
            self.alert = "unknown"
        if not (usable and self.value_valid) or None in (self.value, self.value_low, self.value_high):
            self.value = self.value_low = self.value_high = None
        # Up to three texts like "melt_level falling".
        self.drivers = tuple(filter(None, (self.driver_1, self.driver_2, self.driver_3)))


class Heartbeat(Struct, kw_only=True, omit_defaults=True, dict=True):
    """The keys of a `status` message that the page uses."""

    online: bool
    time: Stamp | None = None  # by the clock of the runtime's PC
    uptime_s: Annotated[int, Meta(ge=0, le=10**9)] | None = None
    started: Stamp | None = None
    previous_stop: Stamp | None = None  # of the process before this one, if that was planned
    starting: bool = False
    version: str = ""
    host: str = ""
    config: str = ""
    stream: str = ""
    seq: Count | None = None  # of the result that the runtime now has on `trend`
    last_seq: Count | None = None  # of its newest stored result. A runtime that says so also answers on `resend`
    status: str = ""
    model: str = ""
    shadow_model: str = ""
    model_since: Stamp | None = None
    model_change: str = ""  # what made `model` live then: "install", "promote" or "rollback"
    previous_model: str = ""
    queued: Count | None = None
    errors: dict[str, str] = {}  # from the keys that end in `_error`: "source" -> its text
    losses: dict[str, int] = {}  # from LOSS_COUNTERS

    def __post_init__(self) -> None:
        self.time_ms, self.started_ms = milliseconds(self.time), milliseconds(self.started)
        self.previous_stop_ms, self.model_since_ms = milliseconds(self.previous_stop), milliseconds(self.model_since)
        # A runtime that gives no version has an older one. One that gives no `config` may have any.
        self.setup = {"version": self.version} | ({"config": self.config} if self.config else {})


def _decode(payload: bytes | bytearray, kind: Any) -> Any:
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise ValueError(f"it is over {MAX_PAYLOAD_BYTES // 1024} KiB")
    try:
        return msgspec.json.decode(payload, type=kind)
    except RecursionError as error:
        raise ValueError(str(error)) from error


def decode_result(payload: bytes | bytearray) -> Result:
    """Decode a message from `trend` or `fleet`, or raise ValueError."""
    return _decode(payload, Result)


def decode_heartbeat(payload: bytes | bytearray) -> Heartbeat:
    """Decode a message from `status`, or raise ValueError."""
    given = {key: value for key, value in _decode(payload, dict).items() if value != ""}
    texts = {key: text for key, text in given.items() if isinstance(text, str)}
    errors = [key for key in texts if key.endswith("_error")][:_MAX_ERRORS]
    counters = [key for key in LOSS_COUNTERS if type(given.get(key)) is int and 0 <= given[key] <= _MAX_COUNT]
    given |= {key: clean(text) for key, text in texts.items()}
    given["errors"] = {clean(key.removesuffix("_error")): clean(texts[key], MAX_TEXT_LENGTH) for key in errors}
    given["losses"] = {key: given[key] for key in counters}
    return msgspec.convert(given, Heartbeat)
