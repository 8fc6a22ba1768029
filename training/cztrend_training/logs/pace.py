"""Time runs forward at a steady pace, and a lone row that says otherwise is wrong.

A series is cut into stretches wherever its time goes back or leaps. The long stretches are believed. A short one is
lone if its times do not lie between those of its neighbours.
"""

import numpy as np
import polars as pl

from cztrend.core.cells import RUN_GAP_MS
from cztrend.times import DAY_MS, HOUR_MS, YEAR_MS
from cztrend_training.logs.runs import usual_step
from cztrend_training.logs.tables import LINE, TIME, Table

# The time since the row before. 0 for the first.
STEP = pl.col(TIME).diff().fill_null(0)
# Up to so many successive rows are short. At an even pace, so is up to half an hour: too little for a run.
MAX_LONE_ROWS, _MAX_LONE_MS = 10, HOUR_MS / 2
_MAX_YEARS_FROM_MEDIAN = 10


def put_in_order(table: Table, far_ms: float) -> None:
    """Turn a table that is newest first, and mend or drop its lone rows.

    A lone row that is just one day off is mended. It is dropped if it lies more than `far_ms` from all other rows, or
    if it is misplaced. Any other only came late, and is sorted in.
    """
    times = table.frame[TIME].to_numpy()
    steps = np.diff(times)
    if ((steps >= 0) & (steps < min(far_ms, DAY_MS / 2))).all():
        return
    steps = table.by_series(STEP).to_numpy() if table.keys else steps
    if (steps < 0).sum() > 2 * (steps > 0).sum():
        table.frame, times = table.frame.reverse(), times[::-1]
        table.form += ", newest first"
    mended, is_lone = times.astype(float), np.zeros(len(times), bool)
    for rows in table.series_rows():
        mended[rows], is_lone[rows] = _judge(times[rows])
    if not is_lone.any():
        return
    far_ms = far_ms if 10 * usual_step(times) < far_ms else YEAR_MS  # sparse points may well lie days apart
    mended[is_lone & (_distance(mended, times[~is_lone]) > far_ms)] = np.nan
    if len(moved := table.frame[LINE].filter(np.abs(mended - times) > 0)):
        table.notes.append(f"mended the date of {len(moved)} rows that were a day off, the first on line {moved[0]}")
    table.put(TIME, pl.Series(mended, nan_to_null=True).cast(pl.Int64))
    table.drop_rows(table.frame[TIME].is_null(), "rows whose time does not fit the rows around them")


def _judge(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One series' times, mended or NaN where they are wrong, and which of them are lone. All have shape (n_rows,)."""
    steps, step = np.diff(times), max(usual_step(times), 1)
    is_even = int(np.sum(np.abs(steps - step) <= step / 10)) > 0.9 * len(steps)
    sizes, is_steady = _stretches(steps, step, is_even)
    if is_steady.all():
        return times, ~is_steady

    # Each row should lie between the steady rows around it. Beyond the ends, the pace gives two more.
    steady = np.flatnonzero(is_steady)
    rows = np.r_[-1, steady, len(times)]
    known = np.pad(times[steady] - step * steady, 1, "edge") + step * rows
    following = rows.searchsorted(np.arange(len(times)))
    before, after = known[following - 1], known[following]
    slack = 0 if is_even else 10 * step  # at an uneven pace, a row near its place shows nothing
    is_lone = ~is_steady & (before <= after) & ((times < before - slack) | (times > after + slack))

    by_a_day = times + np.sign(before - times) * DAY_MS
    is_a_day_off = is_lone & (before < by_a_day) & (by_a_day < after) & (after < before + RUN_GAP_MS)
    # A row that came late fills a hole elsewhere. One with a wrong time leaves its own place empty, or is ahead.
    distance = _distance(times, times[~is_lone])
    fills_a_hole = (0.75 * step < distance) & (distance < (sizes + 0.5) * step)
    has_place = ((np.diff(rows)[following - 1] - 0.5) * step < after - before) & (after - before < 2 * HOUR_MS)
    is_inside = (following > 1) & (following < len(rows) - 1)
    is_lone &= has_place | (sizes <= MAX_LONE_ROWS)
    is_wrong = is_lone & is_inside & (has_place | (is_even & (times > after))) & ~fills_a_hole
    return np.select([is_a_day_off, is_wrong], [by_a_day, np.nan], times), is_lone


def _stretches(steps: np.ndarray, step: float, is_even: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the number of rows in its stretch, and whether that stretch is believed."""
    breaks = (steps < 0) | (steps > min(10 * step, DAY_MS / 2))
    if is_even:  # then even a small leap tells, beside a step back
        breaks |= (steps > 1.5 * step) & (np.convolve(steps < 0, [1, 1, 1])[1:-1] > 0)
    stretch = np.r_[0, breaks.cumsum()]
    sizes = np.bincount(stretch)
    if not breaks.any() or (usual_size := np.median(sizes[stretch])) < 5:  # it keeps to its pace, or has none
        return sizes[stretch], np.ones(len(stretch), bool)
    is_long = sizes > min(max(MAX_LONE_ROWS, is_even * _MAX_LONE_MS / step), len(stretch) / 10, usual_size / 2)
    # Several rows at an end may be the edge of another pull, if the pause toward the middle is no odd one.
    pauses = np.insert(steps[breaks] - step, is_long.argmax(), 0)
    is_at_an_end = (is_long.cumsum() == 0) | (is_long[::-1].cumsum()[::-1] == 0)
    is_a_pause = (pauses > 0) & (pauses < 7 * DAY_MS) & (np.abs(pauses - DAY_MS) > step)
    return sizes[stretch], (is_long | (is_at_an_end & is_a_pause & (sizes > 1)))[stretch]


def _distance(times: np.ndarray, others: np.ndarray) -> np.ndarray:
    """How far each time lies from the nearest of some others."""
    ordered = np.sort(others)
    place = ordered.searchsorted(times)
    return np.abs(ordered.take([place - 1, place], mode="clip") - times).min(axis=0)


def refuse_far_times(table: Table) -> None:
    """Rows that are years apart, and too many to be lone, are of a clock that was not set."""
    times = table.frame[TIME].to_numpy()
    far = np.abs(times - np.median(times[:: len(times) // 1000 + 1])) > _MAX_YEARS_FROM_MEDIAN * YEAR_MS
    if (far := far | (times < -DAY_MS) | (times > 200 * YEAR_MS)).any():
        problem = f"its time is more than {_MAX_YEARS_FROM_MEDIAN} years from the other rows, or before 1970"
        raise table.error(f"{problem}; mend or remove those rows", far.argmax())
