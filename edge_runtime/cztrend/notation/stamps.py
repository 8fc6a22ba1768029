"""Read a time stamp."""

import re
from collections.abc import Collection
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import NamedTuple

from cztrend.notation.zones import OFFSET, ZONE_HOURS, offset_hours
from cztrend.times import DAY_MS, EPOCH, HOUR_MS

_MONTH = "[A-Za-zä]{3,9}"
_NTH = "(?:st|nd|rd|th)?"
_DATE = (
    rf"(?:\d{{1,4}}{_NTH}[-/._年년 ]+(?:\d\d?|{_MONTH})[-/._,月월 ]+\d{{1,4}}[日일.]?"  # 2026-03-17, 17. Mär 2026
    rf"|\d\d?{_MONTH}\d{{4}}"  # 17MAR2026
    rf"|{_MONTH}[-/. ]+\d\d?{_NTH}(?:[-/, ]+\d{{4}}|[-/]\d\d)?"  # March 17th, 2026
    r"|\d{8})"  # 20260317
)
# A PLC's type, as in DT#2026-03-17-12:40:00, or the day of the week.
_PREFIX = r"(?:L?DTL?#|(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_AFTERNOON = r"(?i)p|下午|午後|오후"
_HALF = r"(?:[AaPp]\.? ?[Mm]\.?|上午|下午|午前|午後|오전|오후)"
# 12:40, 12:40:00.250, 12时40分, 12:40 PM
_CLOCK = (
    rf"(?P<half_before>{_HALF})? *(?P<hour>\d\d?)[:时時](?P<minute>\d\d?)"
    rf"(?:[:分](?P<second>\d\d?)(?:[.,:;](?P<fraction>\d+))?秒?|分)? *(?P<half>{_HALF})?"
)
# 124000, 12-40-00, 12h40
_CLOCK_WITHOUT_COLONS = (
    r"(?P<hour>\d\d)[-_.h]?(?P<minute>\d\d)(?:[-_.m]?(?P<second>\d\d)s?(?:[-_.,]?(?P<fraction>\d{3,9}))?)?"
)
# Z, +08:00 or (UTC+8); and then a name, such as CET or [Europe/Berlin]
_ZONE = (
    rf" *\(?(?P<utc>Z|UTC|GMT)?(?: ?{OFFSET})?\)?"
    r"(?: ?(?P<zone_name>[A-Z]{2,4}T|UTC|MSK|MES?Z|[A-Z]\w+/[\w/]+|\[[\w/]+\]|\([A-Za-z ]+\)))?"
)
# The first that matches counts.
_STAMPS = (
    # 12:40:00
    rf"{_CLOCK}{_ZONE}",
    # 2026-03-17 12:40:00, a bare date, and the C library's Tue Mar 17 12:40:00 2026
    rf"{_PREFIX}(?P<date>{_DATE})(?:(?:[-T_:,]|,? +(?:at |- |@ )?){_CLOCK}{_ZONE}(?P<year> \d{{4}})?)?",
    # 2026-03-17-12-40-00
    rf"(?P<date>\d{{1,4}}[-/._]\d\d?[-/._](?:\d{{4}}|\d\d?))[-_T .]{_CLOCK_WITHOUT_COLONS}{_ZONE}",
    # 20260317T124000Z
    rf"(?P<date>(?:19|20)\d{{6}})[-_T ]?{_CLOCK_WITHOUT_COLONS}{_ZONE}",
    # 12:40:00 17/03/2026
    rf"{_CLOCK}{_ZONE},? +(?P<date>{_DATE})",
)
# A spreadsheet counts days from 1899-12-30. These are of the years 1982 to 2119.
SPREADSHEET_ORIGIN_MS, DAY_NUMBERS = -25_569 * DAY_MS, range(30_000, 80_000)
DATE_ORDERS = ("dmy", "mdy", "ymd")
_GERMAN_MONTHS = {"mär": "mar", "mrz": "mar", "mai": "may", "okt": "oct", "dez": "dec"}


class Stamp(NamedTuple):
    """The parts of a time stamp as it stands in a file."""

    date: str  # as written, or "" for a bare time of day
    clock_ms: int  # since that date's midnight
    offset_ms: int | None  # from UTC, if it is stated or follows from `zone_name`
    zone_name: str
    has_half_day: bool  # it says AM or PM
    minute_at: int  # where its minutes stand in the text, or -1 for a bare date


class WrittenStamp(NamedTuple):
    """The moment that a time stamp gives."""

    ms: int  # since 1970 UTC if `zoned`; otherwise the wall clock, counted as if it were UTC
    zoned: bool


@lru_cache(maxsize=128)  # the log reader asks several questions of the same sample
def split_stamp(text: str) -> Stamp | None:
    """Part a date, a time of day, or both. None if the text is none of them."""
    text = " ".join(text.split())
    match = next(filter(None, (re.fullmatch(pattern, text) for pattern in _STAMPS)), None)
    if match is None:
        return None
    parts = match.groupdict("")
    written_date = parts.get("date", "") + parts.get("year", "")
    hour, minute, second = (int(parts[name] or 0) for name in ("hour", "minute", "second"))
    if (written_date and hour > 24) or minute > 59 or second > 60:
        return None
    if half := parts.get("half") or parts.get("half_before"):
        hour = hour % 12 + (12 if re.match(_AFTERNOON, half) else 0)
    clock_ms = round(1000 * ((hour * 60 + minute) * 60 + second + float(f"0.{parts['fraction']}")))
    hours = offset_hours(match) if parts["sign"] else 0 if parts["utc"] else ZONE_HOURS.get(parts["zone_name"])
    offset_ms = None if hours is None else round(hours * HOUR_MS)
    return Stamp(written_date, clock_ms, offset_ms, parts["zone_name"], bool(half), match.start("minute"))


def parse_written_stamp(text: str, date_order: str | None = None, time_format: str | None = None) -> WrittenStamp:
    """Read a date with its time of day.

    `date_order` is one of DATE_ORDERS, and `time_format` is a format of `strptime` for any other spelling.
    Raises ValueError if the text is no stamp, or if it could be several and there is no `date_order`.
    """
    if time_format:
        moment = datetime.strptime(" ".join(text.split()), time_format)
        since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH
        return WrittenStamp(round(since_epoch.total_seconds() * 1000), moment.tzinfo is not None)
    stamp = split_stamp(text)
    orders = stamp and likely_orders([stamp.date], date_order)
    if not stamp or not orders or (day := day_number(stamp.date, orders[0])) is None:
        raise ValueError(f"{text!r} is not a time")
    if len(orders) > 1:
        raise ValueError(f"{text!r} could be day or month first")
    return WrittenStamp(day * DAY_MS + stamp.clock_ms - (stamp.offset_ms or 0), stamp.offset_ms is not None)


def likely_orders(dates: Collection[str], given: str | None = None) -> list[str]:
    """The orders of day, month and year under which the most dates can be read. Those that agree count as one."""
    is_german = all(re.fullmatch(r"\d\d?\.\d\d?\.\d{4}", text) for text in dates)  # no locale writes month.day.year
    orders = [given] if given else ["dmy"] if is_german else DATE_ORDERS
    by_days = {tuple(day_number(text, order) for text in dates): order for order in reversed(orders)}
    fewest_unread = min(days.count(None) for days in by_days)
    return [order for days, order in reversed(by_days.items()) if days.count(None) == fewest_unread]


@lru_cache(maxsize=1024)
def day_number(written_date: str, order: str) -> int | None:
    """Days since 1970, or None if the text is no date in this order. A date that shows its own order ignores it."""
    if written_date.isdigit():
        fields = [written_date[:4], written_date[4:6], written_date[6:]]
    else:
        fields = re.findall(r"[0-9]+|[a-zä]{3,}", written_date.lower())
    if len(fields) != 3:
        return None
    if fields[0].isalpha():
        order = "mdy"
    elif len(fields[0]) == 4:
        order = "ymd"
    elif fields[1].isalpha():
        order = "dmy"
    year, month, day = (fields[order.index(letter)] for letter in "ymd")
    year_format, month_format = "%y" if len(year) == 2 else "%Y", "%b" if month.isalpha() else "%m"
    month = _GERMAN_MONTHS.get(month[:3], month[:3]) if month.isalpha() else month
    try:
        moment = datetime.strptime(f"{year} {month} {day}", f"{year_format} {month_format} %d")
    except ValueError:
        return None
    return (moment.date() - date(1970, 1, 1)).days
