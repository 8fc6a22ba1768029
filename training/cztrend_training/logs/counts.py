"""Read a time that is a number: an epoch count, a spreadsheet's day number, or the time since a start."""

import re
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from cztrend.errors import CztrendError
from cztrend.notation.stamps import DAY_NUMBERS, SPREADSHEET_ORIGIN_MS, WrittenStamp, parse_written_stamp, split_stamp
from cztrend.payloads.headings import name_key
from cztrend.times import DAY_MS, YEAR_MS, format_stamp
from cztrend.units import UnitError, conversion
from cztrend_training.logs.numbers import parse_numbers
from cztrend_training.logs.options import LogOptions
from cztrend_training.logs.tables import Table


class Scale(NamedTuple):
    """What a count means: the size of its unit, and the moment that 0 stands for."""

    unit_ms: float
    origin_ms: int = 0
    clock: str = "zoned"  # as in `Run`


# The counts that their size gives away.
_EPOCHS = (
    Scale(1e-4, -11_644_473_600_000),  # Windows' file times, since 1601
    Scale(1e-4, -62_135_596_800_000, "naive"),  # .NET's ticks, since the year 1
    *map(Scale, (1000, 1, 1e-3, 1e-6)),
)
# A count since 1970 lies between 1986 and 2050. One since 1900 or 1904 looks like a later year.
_EARLIEST_MS, _LATEST_MS, _LATEST_1900_MS = 16 * YEAR_MS, 80 * YEAR_MS, 160 * YEAR_MS
_START_LABEL = (
    r"((log(ging)?|record(ing)?|measurement) )?((start|begin|trigger)(ed)?[ _]?)?(date|time|date ?[&/]? ?time|at)?"
)


def user_origin(options: LogOptions) -> WrittenStamp | None:
    """The moment that `--time-origin` gives."""
    try:
        return parse_written_stamp(datetime.fromisoformat(text).isoformat()) if (text := options.time_origin) else None
    except ValueError as error:
        raise CztrendError(f"--time-origin {options.time_origin} is no date; write it like 2026-03-17") from error


def epoch_scale(values: np.ndarray) -> Scale | None:
    """The scale under which finite numbers are moments of our time."""
    middle = np.median(values)
    return next((one for one in _EPOCHS if _EARLIEST_MS < middle * one.unit_ms + one.origin_ms < _LATEST_1900_MS), None)


def named_scale(table: Table, name: str, values: np.ndarray, options: LogOptions) -> Scale | None:
    """The scale of a column of times: by its unit, as in "elapsed_min", by the user's, or as a spreadsheet's days."""
    is_labview = name.startswith("X_Value") and any(row[:2] == ["X_Dimension", "Time"] for row in table.settings)
    last_word = re.search(r"[ _(\[/](\w\w+|[sh秒])[)\]]?( #\d+)?$", name_key(name).replace("_", " "))
    units = ("s" if is_labview else "", table.units.get(name), last_word and last_word[1], options.time_unit)
    for unit in filter(None, units):
        with suppress(UnitError):
            return Scale(conversion(unit, "ms").scale, clock="elapsed")
    early, middle, late = np.quantile(values, [0.1, 0.5, 0.9])
    is_days = int(middle) in DAY_NUMBERS and late - early < 3650 and (values % 1 != 0).mean() > 0.5
    return Scale(DAY_MS, SPREADSHEET_ORIGIN_MS, "naive") if is_days else None


def read_count(table: Table, cells: pl.Series, options: LogOptions) -> tuple[pl.Series, str]:
    """Tell a column's meaning by the options, its size or its unit. Returns milliseconds, and the kind of clock."""
    values = parse_numbers(table, cells)
    example = f"{cells.name} holds {cells.drop_nulls().first()!r}"
    if values is None or not len(finite := values[np.isfinite(values)]):
        fault = "does not fit --time-format" if options.time_format else "is in a spelling that is not known"
        advice = "describe it like --time-format '%d.%m.%Y %H:%M:%S', or pass --time-column none if it is no time"
        raise table.error(f"{example}, which {fault}; {advice}")
    epoch = epoch_scale(finite)
    if not (scale := epoch or named_scale(table, cells.name, finite, options)):
        raise table.error(f"{example}, which is no date; if it counts elapsed time, give its --time-unit")
    if origin := user_origin(options):
        scale = Scale(scale.unit_ms, origin.ms, "zoned" if epoch or origin.zoned else "naive")
    elif epoch and (middle_ms := np.median(finite) * epoch.unit_ms + epoch.origin_ms) > _LATEST_MS:
        raise table.error(
            f"{example}, which is the year {format_stamp(round(middle_ms))[:4]} if it counts from 1970. "
            "Say where it starts: --time-origin 1904-01-01 for LabVIEW, or 1900-01-01 for NTP"
        )
    grain = 1000 if scale.unit_ms == DAY_MS else 1  # a day number is seldom saved precisely enough to tell milliseconds
    stamps = np.round((values * scale.unit_ms + scale.origin_ms) / grain) * grain
    return pl.Series(stamps, nan_to_null=True), scale.clock


def stated_start(table: Table, options: LogOptions, *, needs_clock: bool) -> WrittenStamp | None:
    """The start of recording in the settings above a table: one stamp, or a date and a time in two cells or rows."""
    day = clock = ""
    for row in filter(None, table.settings):
        label, *cells = row if len(row) > 1 else re.split(r"[:=] *", row[0], maxsplit=1)
        for cell in cells[:2] if re.fullmatch(_START_LABEL, name_key(label).strip("#: ")) else []:
            if stamp := split_stamp(cell):
                day, clock = (cell, clock if stamp.minute_at < 0 else " ") if stamp.date else (day, cell)
    if day and (clock or not needs_clock):
        with suppress(ValueError):
            start = parse_written_stamp(f"{day} {clock}", options.date_order)
            table.form += f", from {day} {clock} above the table"
            return start
    return None
