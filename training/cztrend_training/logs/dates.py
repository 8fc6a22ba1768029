"""Read a column of stamps that are written as text."""

import re
from collections.abc import Callable

import polars as pl

from cztrend.notation.stamps import Stamp, day_number, likely_orders, split_stamp
from cztrend.times import DAY_MS, HOUR_MS
from cztrend_training.logs.cells import sample
from cztrend_training.logs.options import LogOptions
from cztrend_training.logs.tables import Table

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?P<separator>[T ])\d\d:\d\d:\d\d(?P<fraction>\.\d+)?(?P<utc>Z?)")
# The minutes and seconds of a stamp: after the hour's colon, or else after the ten digits of the date and the hour.
_WITHIN_THE_HOUR = (
    r"(?P<before>(?:^|\D)\d\d?[:时時])(?P<minute>\d\d?)分?(?::?(?P<second>\d\d?)(?:[.,:;](?P<fraction>\d+))?秒?)?",
    r"(?P<before>^(?:\D?\d){10}\D?)(?P<minute>\d\d)[-_.]?(?P<second>\d\d)(?:[-_.,]?(?P<fraction>\d{3,9}))?",
)
_NUMBER = re.compile(r"\d{1,11}|\d{13}|\d{15,16}|\d{18,}|\d{1,3}([. ]\d{3})+|\d+[.,]\d+")
_SAMPLE_ROWS = 20

# Stamps as the clock showed them, counted as if UTC and null if unread, and their offsets from UTC if they state any.
Written = tuple[pl.Series, pl.Series | int | None]


def holds_dates(cells: pl.Series, time_format: str | None = None) -> bool:
    """Whether a column holds dates, with or without a time of day."""
    if cells.dtype != pl.String:
        return cells.dtype in (pl.Datetime, pl.Date) and cells.count() > 0
    in_format = _by_format(cells.drop_nulls().head(_SAMPLE_ROWS), time_format)[0] if time_format else cells.clear()
    return 2 * in_format.count() > len(in_format) or _mostly(cells, lambda stamp: sum(map(str.isdigit, stamp.date)) > 2)


def holds_times_of_day(cells: pl.Series) -> bool:
    """Whether a column of text holds times of day without dates."""
    return cells.dtype == pl.String and _mostly(cells, lambda stamp: not stamp.date)


def _mostly(cells: pl.Series, test: Callable[[Stamp], bool]) -> bool:
    texts = sample(cells, _SAMPLE_ROWS)
    stamps = [split_stamp(text) for text in texts if not _NUMBER.fullmatch(text.lstrip("-"))]
    return 2 * sum(map(test, filter(None, stamps))) > len(texts)


def read_stamps(table: Table, cells: pl.Series, options: LogOptions, *, has_dates: bool) -> Written:
    """Read dates with their times of day, or bare times. Raises an error if the date order or the zone is in doubt."""
    if cells.dtype != pl.String:
        return cells.dt.epoch("ms"), 0 if getattr(cells.dtype, "time_zone", None) else None
    (first,) = sample(cells, 1)
    if has_dates and options.time_format and (written := _by_format(cells, options.time_format))[0].count():
        return written
    if iso := _ISO.fullmatch(first):  # the usual spelling, which Polars reads several times as fast
        iso_format = f"%Y-%m-%d{iso['separator']}%H:%M:%S{'.%f' if iso['fraction'] else ''}{iso['utc']}"
        wall_ms, _ = _by_format(cells, iso_format)
        if wall_ms.null_count() == cells.null_count():
            return wall_ms, 0 if iso["utc"] else None

    # A long log has few distinct hours, so only those are read one at a time, by the rules of the live sources.
    hours, within_hour_ms = _cut_at_the_hour(cells, first)
    stamps = {text: split_stamp(text) for text in hours.drop_nulls().unique(maintain_order=True)}
    read = {text: stamp for text, stamp in stamps.items() if stamp and bool(stamp.date) == has_dates}

    def for_each_row(values: list[int | None]) -> pl.Series:
        return hours.replace_strict(list(read), values, default=None, return_dtype=pl.Int64)

    clock_ms = for_each_row([stamp.clock_ms for stamp in read.values()]) + within_hour_ms
    dates = [stamp.date for stamp in read.values()]
    orders = likely_orders(dict.fromkeys(dates), options.date_order) if has_dates else []
    by_order = {
        order: for_each_row([day_number(date, order) for date in dates]) * DAY_MS + clock_ms for order in orders
    }
    offsets = _offsets(table, cells.name, list(read.values()))
    wall_ms = _by_likeliest_order(table, by_order, dates) if by_order else clock_ms
    return wall_ms, for_each_row(offsets) if offsets else None


def _by_format(cells: pl.Series, time_format: str) -> Written:
    """Read with a format of `strptime`. Polars spells a fraction of a second differently."""
    digits = re.findall(r"\d+", "".join(sample(cells, 1))) or [""]
    chrono_format = time_format.replace(".%f", "%.f").replace("%f", "%6f" if len(digits[-1]) == 6 else "%3f")
    if "%p" not in chrono_format:  # a 12-hour clock without its marks is dealt with later
        chrono_format = chrono_format.replace("%I", "%H")
    try:
        stamps = cells.str.to_datetime(chrono_format, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError:
        return pl.Series([None] * len(cells), dtype=pl.Int64), None
    return (stamps.to_physical() + 500) // 1000, 0 if getattr(stamps.dtype, "time_zone", None) else None


def _cut_at_the_hour(cells: pl.Series, example: str) -> tuple[pl.Series, pl.Series | int]:
    """Part each stamp into that of its whole hour, and the milliseconds since then."""
    example = " ".join(example.split())
    minute_at = (stamp := split_stamp(example)) and stamp.minute_at
    for pattern in _WITHIN_THE_HOUR:
        if (found := re.search(pattern, example)) and found.start("minute") == minute_at:
            minute, second = (pl.col(name).cast(pl.Int64, strict=False).fill_null(0) for name in ("minute", "second"))
            fraction = ("0." + pl.col("fraction")).cast(pl.Float64, strict=False).fill_null(0)
            within_ms = pl.when(minute < 60, second <= 60).then((1000 * (60 * minute + second + fraction)).round())
            parts = cells.str.extract_groups(pattern).struct.unnest()
            return cells.str.replace(pattern, "${before}00"), parts.select(within_ms.cast(pl.Int64)).to_series()
    return cells, 0


def _offsets(table: Table, name: str, stamps: list[Stamp]) -> list[int | None]:
    """Each stamp's offset from UTC, or [] if they state none. A zone's name that gives none becomes a remark."""
    unplaced = [stamp for stamp in stamps if stamp.offset_ms is None and stamp.minute_at >= 0]
    if zone_names := {stamp.zone_name for stamp in unplaced} - {""}:
        table.remarks.append(f"time zone {min(zone_names) if len(zone_names) == 1 else 'mixed'}")
    if zone_names or all(stamp.offset_ms is None for stamp in stamps):
        return []
    if len(unplaced) > 1:  # those of one hour may be of a clock that was not yet set
        raise table.error(f"only some stamps in {name} have a UTC offset; export them all alike")
    return [stamp.offset_ms if stamp.minute_at >= 0 else 0 for stamp in stamps]


def _by_likeliest_order(table: Table, by_order: dict[str, pl.Series], dates: list[str]) -> pl.Series:
    """Of several orders of day and month, a log that runs through midnight shows which one it has."""
    if len(by_order) == 1:
        return next(iter(by_order.values()))
    unbroken = [
        order for order, ms in by_order.items() if ((ms.diff().abs() <= HOUR_MS) & ((ms // DAY_MS).diff() != 0)).any()
    ]
    if len(unbroken) != 1:
        choices = " or ".join(f"--date-order {order}" for order in by_order)
        raise table.error(f"the date {dates[0]} could be day or month first; pass {choices}")
    table.form += f", dates {unbroken[0]} (it runs through midnight)"
    return by_order[unbroken[0]]
