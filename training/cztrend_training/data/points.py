"""Find the real points of a target among failed solves, and among values that an export or a user has filled in.

Filled-in values make false bends, and a score against them is false too.
"""

from collections.abc import Sequence

import numpy as np

from cztrend_training.logs.runs import Series, usual_step

SD_PER_MEDIAN_DEVIATION = 1.4826
# A gap parts two sets of values if it is over half their level, and this many spreads. A 0 is what a failed solve or
# an empty cell gives, so beside it a narrower gap will do.
_GAP_SPREADS, _ZERO_GAP_SPREADS = 20.0, 3.0
# In a held target, at least this share of the steps is larger than the last digit.
_MIN_LARGE_STEPS = 0.25
# Rounding leaves an RMS error of 0.29 of the last digit. An unrounded value errs by a share of the window's swing.
_ROUNDING_ERROR, _ARITHMETIC_ERROR = 0.35, 1e-5
_MOVING_DIGITS, _MIN_SPREAD_DIGITS = 2, 3
# With knots a window and a half apart, a third of the windows hold none.
_MIN_SMOOTH_SHARE = 1 / 3

# Fewer corners than this in all the logs may well be the target's own.
_MIN_KNOTS = 40
_MIN_ROWS_BETWEEN_KNOTS = 5
# A knot's difference stands out from the rounding by this factor.
_KNOT_FACTOR = 1.5
# The fill must be reproduced to this share of the usual change between two knots.
_FILL_TOLERANCE = 0.05
_LINEAR, _CUBIC = 1, 3


def level_and_spread(values: np.ndarray) -> tuple[float, float]:
    """Return the median and a robust standard deviation. A value that fills many rows counts once."""
    distinct = np.unique(values)
    level = float(np.median(distinct))
    return level, SD_PER_MEDIAN_DEVIATION * float(np.median(np.abs(distinct - level)))


def main_range(values: np.ndarray) -> tuple[float, float]:
    """Return the lowest and highest of the values that hang together. A wide, empty gap parts any others from them."""
    distinct, (level, spread) = np.unique(values), level_and_spread(values)
    beside_zero = (distinct[:-1] == 0) | (distinct[1:] == 0)
    widest = np.maximum(np.where(beside_zero, _ZERO_GAP_SPREADS, _GAP_SPREADS) * spread, abs(level) / 2)
    group = np.append(0, np.cumsum(np.diff(distinct) > widest))
    main = distinct[group == group[len(group) // 2]]
    return float(main[0]), float(main[-1])


def without_repeats(series: Series, log_start_ms: int) -> Series:
    """Return the points of a target that was held from each point to the next. Any other series stays as it is.

    A dense target that was rounded is flat too, but it steps by its last digit.
    """
    times, values = series
    steps = np.abs(np.diff(values))
    changed = np.flatnonzero(steps) + 1
    if not 2 <= len(changed) <= len(steps) / 2:
        return series
    if np.mean(steps[changed - 1] > 1.5 * last_digit(values)) < _MIN_LARGE_STEPS:
        return series
    # A value that is there from the log's first row may be from any time before, unless the schedule says otherwise.
    if times[0] > log_start_ms or changed[0] == np.median(np.diff(changed)):
        changed = np.append(0, changed)
    return times[changed], values[changed]


def is_smooth(series: Sequence[Series], window_ms: int) -> bool:
    """Whether a cubic gives the target to its last digit in many of the windows in which it moves.

    That holds between the knots of lines, splines and PCHIP. It also holds for a real target that is calm. One with so
    few digits that its rounding hides every bend is not judged.
    """
    exact = []
    for times, values in series:
        length = round(window_ms / usual_step(times))
        windows = values[: len(values) // length * length].reshape(-1, length)
        digit = _resolution(values)
        if values.std() < _MIN_SPREAD_DIGITS * digit:
            continue
        moving = (windows - windows[:, :1])[np.ptp(windows, axis=1) >= _MOVING_DIGITS * digit]
        cubics = np.linalg.qr(np.vander(np.linspace(-1, 1, length), _CUBIC + 1))[0]
        misses = np.sqrt(((moving - moving @ cubics @ cubics.T) ** 2).sum(axis=1) / max(length - _CUBIC - 1, 1))
        exact += (misses < _ROUNDING_ERROR * digit + _ARITHMETIC_ERROR * np.ptp(moving, axis=1)).tolist()
    return bool(exact) and float(np.mean(exact)) > _MIN_SMOOTH_SHARE


def without_interpolation(series: Sequence[Series], least_knots: int = _MIN_KNOTS) -> list[Series] | None:
    """Return the knots of each run's target if it was filled in by lines or cubics, and None if it was not."""
    for degree in (_LINEAR, _CUBIC):
        knots = [_knots(one, degree) for one in series]
        if sum(len(rows) for rows in knots if rows is not None) >= least_knots:
            pairs = zip(series, knots, strict=True)
            return [one if rows is None else (one[0][rows], one[1][rows]) for one, rows in pairs]
    return None


def last_digit(values: np.ndarray) -> float:
    """Return the smallest difference between two of the values. Unlike decimals, it survives a change of unit."""
    return float(np.diff(np.unique(values)).min())


def _resolution(values: np.ndarray) -> float:
    """Return the step to which the values were rounded when they were saved."""
    size = float(np.abs(values).max())
    for decimals in range(13):
        if np.abs(values - values.round(decimals)).max() <= 1e-15 * size:
            return 10.0**-decimals
    is_float32 = (values.astype(np.float32) == values).all()
    return size * (1.2e-7 if is_float32 else 1e-15)


def _knots(series: Series, degree: int) -> np.ndarray | None:
    """Return the rows between which the series is a polynomial of this degree, or None if it is not made so."""
    times, values = series
    if len(values) < 4 * _MIN_ROWS_BETWEEN_KNOTS:
        return None
    # Within a piece the next higher difference is only rounding. At a knot it peaks.
    order = degree + 1
    bends = np.pad(np.abs(np.diff(values, order)), order // 2)
    stands_out = bends > _KNOT_FACTOR * 2 ** (order - 1) * _resolution(values)
    is_peak = stands_out[1:-1] & (bends[1:-1] > bends[:-2]) & (bends[1:-1] >= bends[2:])
    rows = np.flatnonzero(is_peak) + 1
    if stands_out.mean() > 0.6 or len(rows) < 4 or np.median(np.diff(rows)) < _MIN_ROWS_BETWEEN_KNOTS:
        return None
    from scipy.interpolate import make_interp_spline  # slow to import, and seldom needed

    inner, elapsed = slice(rows[0], rows[-1] + 1), times - times[0]
    filled = make_interp_spline(elapsed[rows], values[rows], degree)(elapsed[inner])
    usual_change = np.median(np.abs(np.diff(values[rows])))
    if not np.quantile(np.abs(filled - values[inner]), 0.6) < _FILL_TOLERANCE * usual_change:
        return None
    return np.concatenate(([0], rows))
