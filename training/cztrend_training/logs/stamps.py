"""Give each row of a table its time in milliseconds, or say which option would settle it."""

from dataclasses import replace

import numpy as np
import polars as pl

from cztrend.core.cells import RUN_GAP_MS
from cztrend.notation.stamps import split_stamp
from cztrend.times import DAY_MS, HOUR_MS, YEAR_MS
from cztrend_training.logs.cells import MARKER, sample
from cztrend_training.logs.clocks import find_time_columns, refuse_unread_time
from cztrend_training.logs.counts import read_count, stated_start, user_origin
from cztrend_training.logs.dates import holds_dates, holds_times_of_day, read_stamps
from cztrend_training.logs.local_time import to_utc, with_offsets
from cztrend_training.logs.options import LogOptions
from cztrend_training.logs.pace import MAX_LONE_ROWS, STEP, put_in_order, refuse_far_times
from cztrend_training.logs.tables import LINE, TIME, Table

_HALF_DAY_MS = 12 * HOUR_MS


def add_times(table: Table, options: LogOptions, *, is_target: bool, is_long: bool) -> str:
    """Add TIME to a table, oldest row first, and remove the columns that it came from. Returns the kind of clock.

    A target that is joined by something else may have no time at all, and an elapsed time then stays one.
    """
    needs_dates = not is_target or options.join == "time"
    groups = find_time_columns(table, options, is_long=is_long)
    if not groups:
        if needs_dates:
            refuse_unread_time(table, options)
        rows = pl.int_range(pl.len())
        table.put(TIME, table.by_series(rows) * options.interval if options.interval else rows)
        return "elapsed" if options.interval else "none"

    frames, clocks = [], set()
    for source, members in groups.items():
        frame = table.frame[[LINE, source, *members]]
        part = replace(table, frame=frame, keys=[key for key in table.keys if key in members], remarks=[*table.remarks])
        stamps, clock = _read(part, with_offsets(part, frame[source]), options)
        if clock == "elapsed" and needs_dates and (start := stated_start(part, options, needs_clock=True)):
            stamps, clock = stamps + start.ms, "zoned" if start.zoned else "naive"
        part.put(TIME, stamps.cast(pl.Int64, strict=False))
        _drop_unstamped(part, part.frame.drop_in_place(source))
        put_in_order(part, YEAR_MS if is_target else options.max_gap or RUN_GAP_MS)  # solves may be days apart
        refuse_far_times(part)
        clocks.add(to_utc(part, source, options) if clock == "naive" else clock)
        frames.append(part.frame)
        table.form = part.form
    if len(clocks) > 1:
        raise table.error(f"its time columns ({', '.join(groups)}) are not alike; name one with --time-column")
    table.frame = frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal").sort(TIME, maintain_order=True)
    table.form += f", time from {source}" if len(frames) == 1 else f", a time column for each of {len(frames)} tags"
    return clocks.pop()


def _read(table: Table, cells: pl.Series, options: LogOptions) -> tuple[pl.Series, str]:
    """One column's milliseconds, with null for a cell that is no time, and the kind of clock."""
    if not (has_dates := holds_dates(cells, options.time_format)) and not holds_times_of_day(cells):
        return read_count(table, cells, options)
    wall_ms, offset_ms = read_stamps(table, cells, options, has_dates=has_dates)
    stamps = _on_a_24_hour_clock(table, wall_ms, cells, options)
    if not has_dates:  # a step of more than half a day, either way, has passed midnight
        days = table.by_series(
            ((STEP.median().clip(0, HOUR_MS) - STEP) / DAY_MS).round().cum_sum(), stamps.forward_fill()
        )
        stamps += (days - days.min()) * DAY_MS
        if stamps.min() == 0 and not options.time_origin:  # a stopwatch
            return stamps, "elapsed"
        if not (origin := user_origin(options) or stated_start(table, options, needs_clock=False)):
            problem = f"{cells.name} holds times of day without a date, such as {cells.drop_nulls()[0]!r}"
            raise table.error(f"{problem}; give the first day, such as --time-origin 2026-03-17")
        stamps += origin.ms // DAY_MS * DAY_MS
    return (stamps, "naive") if offset_ms is None else (stamps - offset_ms, "zoned")


def _on_a_24_hour_clock(table: Table, wall_ms: pl.Series, cells: pl.Series, options: LogOptions) -> pl.Series:
    """Mend a 12-hour clock without AM or PM. It shows where 1:00 follows 12:59, or 12:00 starts a new date."""
    known_ms = wall_ms.drop_nulls().to_numpy()
    if len(known_ms) < 2 or (options.half_day is None and np.ptp(known_ms) < _HALF_DAY_MS - HOUR_MS):
        return wall_ms
    hours = known_ms // HOUR_MS % 24
    if hours.min() == 0 or hours.max() > 12 or "%p" in (options.time_format or ""):
        return wall_ms
    if (first := split_stamp(sample(cells, 1)[0])) and first.has_half_day:
        return wall_ms
    steps = table.by_series(STEP, wall_ms).to_numpy()
    if options.half_day is None:
        usual_ms = np.median(np.abs(steps))
        on_dial = np.abs((steps + _HALF_DAY_MS / 2) % _HALF_DAY_MS - _HALF_DAY_MS / 2)
        is_long = (np.abs(steps) >= _HALF_DAY_MS - HOUR_MS) & (np.abs(steps) <= DAY_MS + HOUR_MS)
        jumps = steps * (is_long & (on_dial <= max(3 * usual_ms, 60_000)))
        # A lone row with a wrong date jumps back again at once.
        rows = [int(row) for row in np.flatnonzero(jumps) if abs(jumps[max(row - 10, 0) : row + 11].sum()) > HOUR_MS]
        is_steady = usual_ms < HOUR_MS and len(steps) > 45  # an ingot's few solves may well lie half a day apart
        if is_steady and rows:
            problem = f"the time jumps to {str(cells[rows[0]])!r}, as on a 12-hour clock without AM or PM"
            advice = "say when the log starts, with --half-day am or --half-day pm"
            raise table.error(f"{problem}; {advice}", rows[0])
        return wall_ms

    # Within one date, each time that the dial starts again begins the next half day.
    folded_ms = wall_ms // DAY_MS * DAY_MS + wall_ms % _HALF_DAY_MS  # 12:40 is 0:40 of its half day
    order = slice(None, None, -1 if np.median(steps) < 0 else 1)
    date, restarts = pl.col(TIME) // DAY_MS, (STEP < -_HALF_DAY_MS / 2).cum_sum()
    half_days = restarts.over([date, *table.keys]) + ((date == date.min()) & (options.half_day == "pm"))
    counted = table.frame.with_columns(folded_ms.alias(TIME))[order].select(half_days.cast(pl.Int64))[TIME][order]
    if ((counted > 1) & (folded_ms >= DAY_MS)).any():
        raise table.error("one date has more than two half days; check --half-day and the rows' order")
    return folded_ms + counted * _HALF_DAY_MS


def _drop_unstamped(table: Table, cells: pl.Series) -> None:
    """Drop the rows without a time, unless they are many or words: those could be a header that changes the columns."""
    unread = table.frame[TIME].is_null()
    if not unread.any():
        return
    has_values = table.frame.select(pl.any_horizontal(pl.exclude(LINE).is_not_null())).to_series()
    texts, is_above_footer = cells.cast(pl.String), (~unread).cum_sum(reverse=True) > 0
    is_a_row = has_values & (is_above_footer | texts.str.contains(r"\d:\d\d"))
    wrong = (unread & texts.is_not_null() & is_a_row).arg_true()
    most = max(1, len(cells) // 100, min(MAX_LONE_ROWS, len(cells) // 10))
    if unread.all() or len(wrong) > most or not texts.gather(wrong).str.contains(rf"{MARKER}|\d").all():
        row, advice = wrong[0] if len(wrong) else 0, "mend or remove that row, or check --date-order and --time-format"
        raise table.error(f"{cells[row]!r} is not a time; {advice}", row)
    table.drop_rows(unread, "rows without a time")
