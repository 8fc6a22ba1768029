"""Find the column, or the columns, that hold a table's time."""

import re
from itertools import pairwise, takewhile

import numpy as np
import polars as pl

from cztrend.core.result import RESULT_PREFIX
from cztrend.errors import CztrendError
from cztrend.notation.zones import stated_zone
from cztrend.payloads.headings import TIME_NAME, is_named
from cztrend_training.logs.cells import Kind, column_kind, sample
from cztrend_training.logs.counts import epoch_scale, named_scale
from cztrend_training.logs.dates import holds_dates, holds_times_of_day
from cztrend_training.logs.numbers import parse_numbers
from cztrend_training.logs.options import LogOptions, is_none
from cztrend_training.logs.tables import Table

_SAMPLE_ROWS = 5000
_PARTS = ("year|jahr|年", "month|monat|月", "day|tag|日", "hour|stunde|时", "min(ute)?|分", "sec(ond)?|sekunde|秒")


class NoTimeError(CztrendError):
    """A table has no time, so it may be one of settings or limits."""


def find_time_columns(table: Table, options: LogOptions, *, is_long: bool) -> dict[str, list[str]]:
    """Each time column with the columns that go with it: one for all of them, or one for each tag, or none.

    A date and its time of day become one column. A table that `is_long` has a row for each tag, and so one time.
    """
    if is_none(options.time_column):
        return {}
    _stamps_as_text(table)
    _join_parts(table, options)
    named = options.time_column and table.require(options.time_column, "--time-column")
    joined = _join_dates_and_times(table, options)
    names = [name for name in table.columns if not name.startswith(RESULT_PREFIX) and name not in table.keys]
    found = [joined.get(named, named)] if named else _likeliest(table, names, options)
    samples = {name: table.frame[name].drop_nulls().head(_SAMPLE_ROWS) for name in found if len(found) > 1}
    moving = [name for name, cells in samples.items() if 2 * cells.n_unique() > len(cells)]
    if len(moving) > 1 and not is_long and (groups := _columns_by_clock(table.columns, moving)):
        return groups
    # A column such as the ingot's start date stands still. Of local time and UTC, the one that states its zone is sure.
    found.sort(key=lambda name: (-samples[name].n_unique(), stated_zone(name) is None) if samples else ())
    return {source: [name for name in table.columns if name != source] for source in found[:1]}


def _likeliest(table: Table, names: list[str], options: LogOptions) -> list[str]:
    """Those of `names` that hold dates, or else counts, or else times of day, or else what may be a time."""
    usual = [name for name in names if name == names[0] or is_named(name, TIME_NAME)]
    return (
        [name for name in names if holds_dates(table.frame[name], options.time_format)]
        or [name for name in usual if _is_count(table, name, options)]
        or [name for name in names if holds_times_of_day(table.frame[name])]
        or [name for name in names if not options.interval and _is_count(table, name, options)]
        or [name for name in names if _looks_like_stamps(table, name)]
    )


def _columns_by_clock(names: list[str], clocks: list[str]) -> dict[str, list[str]]:
    """For a table with a time column for each tag, the columns that go with each. Otherwise {}."""
    places = list(map(names.index, clocks))
    # Where each tag takes the same number of columns, the last one shows how many of them stand before the time.
    widths = set(np.diff(places).tolist())
    n_before = widths.pop() - (len(names) - places[-1]) if len(widths) == 1 else 0
    n_before = n_before if 0 < n_before <= places[0] else 0
    edges = [0, *(place - n_before for place in places[1:]), len(names)]
    groups = {
        clock: [name for name in names[start:stop] if name != clock]
        for clock, (start, stop) in zip(clocks, pairwise(edges), strict=True)
    }
    # Two times side by side are two ways to write one moment, such as local time and UTC.
    return groups if min(np.diff(places)) > 1 and all(groups.values()) else {}


def _stamps_as_text(table: Table) -> None:
    """Write typed times of day and numbers such as 20260317 as a text file would, and durations as numbers."""
    for cells in table.frame:
        if cells.dtype == pl.Time:
            table.put(cells.name, cells.cast(pl.String))
        elif cells.dtype == pl.Duration:
            table.put(cells.name, cells.dt.total_milliseconds())
            table.units[cells.name] = "ms"
        elif cells.dtype.is_numeric() and is_named(cells.name, TIME_NAME):
            is_compact = cells.is_between(1.9e13, 2.1e13).all() or cells.is_between(1.9e7, 2.1e7).all()
            table.put(cells.name, cells.cast(pl.Int64).cast(pl.String) if is_compact else cells)


def _join_parts(table: Table, options: LogOptions) -> None:
    """Make one column of the year, the month, the day and so on, unless the table has another time."""
    names = [found[0] for found in takewhile(bool, map(table.named_like, _PARTS))]
    others = (holds_dates(table.frame[name]) or _is_count(table, name, options) for name in table.columns)
    if len(names) >= 3 and not (options.interval or options.time_column or any(others)):
        parts = [pl.col(name).cast(pl.String).str.strip_suffix(".0") for name in names]
        stamps = pl.format("{}-{}-{} {}:{}:{}", *parts, *[pl.lit("00")] * (len(_PARTS) - len(parts)))
        table.frame = table.frame.with_columns(stamps.alias(names[0])).drop(names[1:])


def _join_dates_and_times(table: Table, options: LogOptions) -> dict[str, str]:
    """Join each column of times of day to the nearest with which it makes a stamp. Returns that column for each."""
    joined = {}
    for clock in [name for name in table.columns if holds_times_of_day(table.frame[name])]:
        names = [cells.name for cells in table.frame if not cells.dtype.is_numeric()]
        for name in sorted(names, key=lambda name: abs(table.columns.index(name) - table.columns.index(clock))):
            # A workbook gives a date the time of midnight, and a report may write it only where it changes.
            days = table.frame[name].cast(pl.String).str.replace(r" 00:00:00(\.0+)?$", "").forward_fill()
            if name not in table.keys and holds_dates(stamps := days + " " + table.frame[clock], options.time_format):
                table.put(name, stamps)
                table.frame.drop_in_place(clock)
                table.units[name] = f"{clock} {table.units.get(clock, '')}"  # either may state the zone
                joined[clock] = name
                break
    return joined


def _finite_numbers(table: Table, name: str) -> np.ndarray:
    values = parse_numbers(table, table.frame[name])
    return np.empty(0) if values is None else values[np.isfinite(values)]


def _is_count(table: Table, name: str, options: LogOptions) -> bool:
    """Whether a column's numbers run one way, and have the size or the unit of a time. "T" may be a temperature."""
    if not len(values := _finite_numbers(table, name)):
        return False
    steps, is_first, is_epoch = np.diff(values), name == table.columns[0], epoch_scale(values) is not None
    one_way = max((steps >= 0).mean(), (steps <= 0).mean()) if len(steps) else 1
    if not is_named(name, TIME_NAME):
        has_unit = is_first and table.units.get(name) in ("ms", "s", "min", "h")
        return bool(steps.any() and one_way > 0.95 and (has_unit or is_epoch))
    return is_epoch or bool(one_way >= 0.8 and (steps.any() or is_first) and named_scale(table, name, values, options))


def refuse_unread_time(table: Table, options: LogOptions) -> None:
    """For a table in which no time was found: raise an error, unless `--interval` gives its rows the right times."""
    problem = (
        "no column holds dates and times. Name one with --time-column, or the line of the names with --header-row. "
        "If the file has no times and its rows are evenly spaced, give that --interval (such as 1min)"
    )
    for name in [] if is_none(options.time_column) else table.named_like(TIME_NAME):
        if len(steps := np.diff(_finite_numbers(table, name))) and (steps > 0).mean() > 0.8:
            example = f"{name} holds numbers such as {sample(table.frame[name], 2)[1]}, with no unit"
            problem = f"{example}. If they are elapsed time, give their --time-unit; if they count rows, its --interval"
            if not np.allclose(steps[steps > 0], np.median(steps[steps > 0]), rtol=0.05):
                advice = "give their --time-unit, or pass --time-column none if they are no times"
                raise NoTimeError(f"{table.name}: {example}, and in uneven steps; {advice}")
    if not options.interval:
        raise NoTimeError(f"{table.name}: {problem}")


def _looks_like_stamps(table: Table, name: str) -> bool:
    cells = sample(table.frame[name], 50) if table.frame[name].dtype == pl.String else []
    fewest_numbers = min((len(re.findall(r"\d+", cell)) for cell in cells), default=0)
    if is_named(name, TIME_NAME):
        return fewest_numbers > 0 and not len(_finite_numbers(table, name))
    return len(set(cells)) > 1 and (fewest_numbers >= 4 or column_kind(table.frame[name]) == Kind.STAMP)
