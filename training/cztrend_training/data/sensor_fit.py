"""Check a target's points against the sensors, by a ridge regression on the inputs' filtered levels.

The furnace answers its inputs, and never foretells them. So the regression is good at the true moment of each point,
and much worse half an hour earlier. A later moment fits nearly as well, since filters can rebuild the past.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from cztrend_training.data.cells import cells_of, without_holes
from cztrend_training.data.dataset import thin
from cztrend_training.data.dynamics import filter_bank
from cztrend_training.data.labels import Timing
from cztrend_training.data.points import SD_PER_MEDIAN_DEVIATION, last_digit, level_and_spread
from cztrend_training.data.screening import screen_inputs
from cztrend_training.data.target import is_dense
from cztrend_training.logs.runs import Run, usual_step
from cztrend_training.logs.zones import ZONE_SHIFTS_MS

_FILTER_WINDOWS = np.array([0.05, 0.2, 0.6, 1.5])
_PENALTIES = 10.0 ** np.arange(-5, 3.1, 0.5)  # per point; the last leaves no regression at all
# The errors of two points have this much in common, and less by a factor of e for each so many windows between them.
_MAX_CORRELATION, _CORRELATION_WINDOWS = 0.98, 6
_MAX_INPUTS, _MAX_POINTS, _LEAST_POINTS_A_RUN = 16, 1500, 15
# One fit is clearly better than another if its error is smaller by this factor, and the points are enough to make it
# e to this power times as likely. Right stamps on two simulated pullers set both; see docs/benchmarks/audit.md.
_CLEAR_FACTOR, _CLEAR_EVIDENCE = 1.2, 12.0
# A finding about one run, or about a quarter hour, comes by chance more easily and needs this factor.
_STRICT_FACTOR = 1.4
# The sensors cut the error of a real target's bends by a factor of 1.7 or more, and of a filled one's by about 1.1.
_BENDS_IN_A_WINDOW, _BENDS_FACTOR, _MIN_BENDS = 4, 1.3, 100
# If it spreads over fewer than 20 of its last digits, only longer bends show: by 1.16 or more, against at most 1.09.
_FINE_DIGITS, _COARSE_BENDS = 20, (2, 1.12)
# An outlier misses by this many standard errors, and by this share of the target's spread. Right points reach 5.4, 0.6.
_OUTLIER_ERRORS, _OUTLIER_SPREADS = 7.0, 0.75
# The other points must usually miss by under this share of the spread, and nine in ten by under this many errors.
_GOOD_FIT, _LIGHT_TAIL = 1 / 3, 3.0
_QUARTER_MS = 900_000
_UNSHIFTED = len(ZONE_SHIFTS_MS) // 2


class HeldOut(NamedTuple):
    """One run's points beside a regression that saw only the other runs. A constant error is not counted."""

    times: np.ndarray  # (n_points,)
    values: np.ndarray  # (n_points,)
    expected: np.ndarray  # (n_points,)
    shift_ms: int  # what to add to this run's stamps, if that makes them fit clearly better

    @property
    def error(self) -> float:
        """A robust standard deviation of the points around what is expected."""
        return SD_PER_MEDIAN_DEVIATION * float(np.median(np.abs(self.values - self.expected)))


class SensorFit:
    """The regression of `target` on the `inputs`, for every shift of its stamps that a time zone could have made."""

    def __init__(self, runs: Sequence[Run], inputs: Sequence[str], target: str, timing: Timing) -> None:
        self._runs, self._target, self._timing = runs, target, timing
        most = max(_MAX_POINTS // len(runs), _LEAST_POINTS_A_RUN)
        points = [self._spaced(*run.readings(target), most) for run in runs]
        self._times = [times for times, _ in points]
        self._values = np.concatenate([values for _, values in points])
        self._run = np.repeat(np.arange(len(runs)), [len(times) for times in self._times])
        self._whitening = _whitening(self._times, timing)

        self._cells = [without_holes(cells.values) for cells in cells_of(runs, inputs, timing.step_ms)]
        if len(inputs) > _MAX_INPUTS:
            levels = self._levels(np.zeros(1, int))[0].reshape(len(self._values), len(inputs), -1)
            kept = screen_inputs(levels, self._values[:, None], _MAX_INPUTS)
            self._cells = [cells[:, kept] for cells in self._cells]
        self._designs = self._levels(ZONE_SHIFTS_MS)

    def drop_outliers(self) -> list[list[int]]:
        """Forget the solves that neither the sensors nor their neighbours explain, worst first, as one spoils the fit.

        Returns each run's stamps of them. There are none if the other points fit badly too, as a spiky target's do.
        """
        dropped: list[list[int]] = [[] for _ in self._runs]
        is_sparse = np.array([not is_dense(usual_step(r.readings(self._target)[0]), self._timing) for r in self._runs])
        while True:
            misses, errors = self._leave_one_out()
            is_candidate = (is_sparse & (np.bincount(self._run) > 1))[self._run] & (misses > _OUTLIER_SPREADS)
            worst = (errors * is_candidate).argmax()
            if not (is_candidate[worst] and errors[worst] > _OUTLIER_ERRORS):
                break
            position = self._run[worst]
            dropped[position].append(np.concatenate(self._times)[worst])
            self._times[position] = np.setdiff1d(self._times[position], dropped[position])
            self._values, self._run = np.delete(self._values, worst), np.delete(self._run, worst)
            self._designs = np.delete(self._designs, worst, axis=1)
            self._whitening = _whitening(self._times, self._timing)
        others_fit = np.median(misses) < _GOOD_FIT and np.quantile(errors, 0.9) < _LIGHT_TAIL
        return dropped if others_fit else [[] for _ in dropped]

    def _leave_one_out(self) -> tuple[np.ndarray, np.ndarray]:
        """Return (n_points,) how far each point is from what all others say: in spreads, and in standard errors."""
        table = np.column_stack((self._designs[_UNSHIFTED], self._values))
        table = self._whitening @ (table - table.mean(axis=0))
        levels, values = table[:, :-1], table[:, -1]
        inverse = np.linalg.inv(levels.T @ levels + _ridge(table)[1] * np.eye(levels.shape[1]))
        # Leaving a point out is the same as giving it a column of its own, which is its column of the whitening.
        shared = self._whitening.T @ levels
        precision = self._whitening.power(2).sum(axis=0) - (shared @ inverse * shared).sum(axis=1)
        pull = np.abs(self._whitening.T @ values - shared @ inverse @ (levels.T @ values))
        errors, spread = pull / np.sqrt(precision), level_and_spread(self._values)[1]
        return pull / precision / (spread or np.inf), errors / (SD_PER_MEDIAN_DEVIATION * np.median(errors) or np.inf)

    def true_shift(self) -> int | None:
        """Return what to add to all the stamps, in milliseconds, or None if the sensors cannot tell."""
        shift = self._zone_shift()
        if shift or not 0 < usual_step(max(self._times, key=len)) < _QUARTER_MS:
            return shift
        # Points this close show a quarter hour too: the error must fall most in the last one before the stamps.
        first, second, last = (self._fit(design)[0] for design in self._levels(_QUARTER_MS * np.arange(-2, 1)))
        gain = first / second / max(second / last, 1)
        return -_QUARTER_MS if gain >= _STRICT_FACTOR and self._is_clear(gain) else shift

    def _zone_shift(self) -> int | None:
        errors = np.array([self._fit(design)[0] for design in self._designs])
        best = int(errors.argmin())
        if best < 2 or not self._is_clear(self._fit(np.zeros((len(self._values), 1)))[0] / errors[best]):
            return None
        # The true moment is where the error falls most steeply: at the best fit, or one step before it.
        fall = np.append(1, errors[:-1] / errors[1:]).clip(min=1)
        if best == _UNSHIFTED and self._is_clear(fall[best]):
            return 0
        whole_hour, half_hour = sorted((best - 1, best), key=lambda i: (i - _UNSHIFTED) % 2)
        # A target may lead its sensors by minutes, so "half an hour early" needs more points than any other finding.
        n_points = len(self._values) * 2 // 3 if half_hour == _UNSHIFTED + 1 else None
        true = half_hour if self._is_clear(fall[half_hour] / fall[whole_hour], n_points) else whole_hour
        if true == _UNSHIFTED:
            return 0 if self._is_clear(fall[true]) else None
        is_off = self._is_clear(fall[true] / fall[_UNSHIFTED]) or self._is_clear(errors[_UNSHIFTED] / errors[true])
        return int(ZONE_SHIFTS_MS[true]) if is_off else None

    def is_spoilt_by(self, position: int) -> bool:
        """Whether the regression is clearly better without one of the runs."""
        design = self._designs[_UNSHIFTED]
        return self._fit(design)[0] / self._fit(design, self._run != position)[0] >= _STRICT_FACTOR

    def misses_the_bends(self, shift_ms: int, *, has_knots: bool) -> bool:
        """Whether a dense target, with its stamps so shifted, clearly does not bend when the inputs do.

        A target that was filled in bends where its few real points happen to lie. If it `has_knots`, between which it
        is exactly a line or a cubic, even a short log is enough to tell.
        """
        is_coarse = self._values.std() < _FINE_DIGITS * last_digit(self._values)
        in_a_window, factor = _COARSE_BENDS if is_coarse else (_BENDS_IN_A_WINDOW, _BENDS_FACTOR)
        span_ms = self._timing.window_ms // in_a_window
        offsets = span_ms * np.array([-1, 0, 1])
        # The target's mean over each span takes out most of its rounding.
        around = offsets[:, None, None] + span_ms * np.linspace(-0.4, 0.4, 5)[:, None]
        pairs = zip(self._runs, self._times, strict=True)
        target = [np.interp(times + around, *run.readings(self._target)).mean(axis=1) for run, times in pairs]
        table = np.diff(np.dstack((self._levels(shift_ms + offsets), np.hstack(target))), 2, axis=0)[0]
        table /= np.maximum(table.std(axis=0), 1e-9)
        return (has_knots or len(table) >= _MIN_BENDS) and _ridge(table)[0] > 1 / factor

    def held_out(self) -> list[HeldOut]:
        """Return each run's points as the other runs would have them. A lone run gets the fit to its own points."""
        design, penalty = self._designs[_UNSHIFTED], self._fit(self._designs[_UNSHIFTED])[1]
        table = self._whitening @ np.column_stack((design, self._values - self._values.mean()))
        gram, found = table.T @ table, []
        for position, times in enumerate(self._times):
            own = self._run == position
            whitening = _whitening([times], self._timing)
            others = gram if own.all() else gram - table[own].T @ table[own]
            weights = np.linalg.solve(others[:-1, :-1] + penalty * np.eye(len(gram) - 1), others[:-1, -1])
            misses = self._values[own] - self._designs[:, own] @ weights  # (n_shifts, n_points)
            misses -= np.median(misses, axis=1, keepdims=True)
            sizes = np.abs(whitening @ misses.T).mean(axis=0) + 1e-300
            best = sizes.argmin()
            # The best shift must beat the stamps as they are, and also having no sensors at all.
            deviations = whitening @ (self._values[own] - np.median(self._values[own]))
            gain = min(sizes[_UNSHIFTED], np.abs(deviations).mean()) / sizes[best]
            is_off = not own.all() and gain >= _STRICT_FACTOR and self._is_clear(gain, int(own.sum()))
            expected = self._values[own] - misses[_UNSHIFTED]
            found.append(HeldOut(times, self._values[own], expected, int(ZONE_SHIFTS_MS[best]) if is_off else 0))
        return found

    def _is_clear(self, factor: float, n_points: int | None = None) -> bool:
        return factor >= _CLEAR_FACTOR and (n_points or len(self._values)) * np.log(factor) >= _CLEAR_EVIDENCE

    def _spaced(self, times: np.ndarray, values: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Keep at most `most` points, and at most one in each third of a window."""
        kept = thin(np.flatnonzero(np.diff(times // (self._timing.window_ms // 3), prepend=-np.inf)), most)
        return times[kept], values[kept]

    def _levels(self, shifts_ms: np.ndarray) -> np.ndarray:
        """Return (n_shifts, n_points, n_inputs * n_filters) standardised levels at the shifted stamps.

        A stamp beyond its run gets the nearest cell, and so fits badly.
        """
        step, by_run = self._timing.step_ms, []
        for run, times, cells in zip(self._runs, self._times, self._cells, strict=True):
            filtered = filter_bank(cells, _FILTER_WINDOWS * self._timing.window_cells)
            rows = ((times + shifts_ms[:, None]) // step - run.times[0] // step).clip(0, len(cells) - 1)
            by_run.append(filtered.reshape(len(cells), -1)[rows])
        levels = np.concatenate(by_run, axis=1)
        levels -= np.ma.masked_invalid(levels).mean(axis=(0, 1)).filled(0)
        np.nan_to_num(levels, copy=False)  # a run that lacks an input gets its mean
        # Far shifts may reach other phases of the pull, whose levels must not set the scale.
        spread = np.maximum(levels[len(levels) // 2].std(axis=0), levels.std(axis=(0, 1)) / 20)
        return levels / np.maximum(spread, 1e-9)

    def _fit(self, design: np.ndarray, which: np.ndarray | slice = slice(None)) -> tuple[float, float]:
        """Regress the points, or those of some runs, on a (n_points, n_columns) design; see `_ridge`."""
        table = np.column_stack((design, self._values))
        return _ridge((self._whitening @ (table - table[which].mean(axis=0)))[which])


def _whitening(stamps: Sequence[np.ndarray], timing: Timing) -> csr_array:
    """Return the (n_points, n_points) matrix that takes from each point what it shares with the one before."""
    gaps = np.concatenate([np.diff(times, prepend=-np.inf) for times in stamps])
    shared = _MAX_CORRELATION * np.exp(-gaps / (_CORRELATION_WINDOWS * timing.window_ms))
    scale = 1 / np.sqrt(1 - shared**2)
    return diags_array([scale, -(shared * scale)[1:]], offsets=[0, -1], format="csr")


def _ridge(table: np.ndarray) -> tuple[float, float]:
    """Regress a table's last column on the others. Return the error to expect in a new row, and the best penalty.

    Both come from the marginal likelihood, which needs no held-out rows.
    """
    gram, n_points = table.T @ table, len(table) - 1  # one is spent on the mean
    sizes, directions = np.linalg.eigh(gram[:-1, :-1])
    sizes, penalties = sizes.clip(min=0), n_points * _PENALTIES[:, None]
    unexplained = gram[-1, -1] - ((gram[-1, :-1] @ directions) ** 2 / (sizes + penalties)).sum(axis=1)
    freedom = np.log1p(sizes / penalties).sum(axis=1) / n_points
    errors = np.sqrt(unexplained.clip(min=1e-300) / n_points * np.exp(freedom))
    return float(errors.min()), float(penalties[errors.argmin(), 0])
