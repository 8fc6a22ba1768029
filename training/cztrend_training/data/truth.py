"""The true trends of a log's runs, cell by cell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cztrend.core.cells import cells_since
from cztrend.core.conditioner import Conditioner, phase_signal
from cztrend.core.grid import Block
from cztrend.errors import CztrendError
from cztrend.times import format_duration
from cztrend_training.data.cells import cell_ends
from cztrend_training.data.labels import Shapes, Timing, fit_windows, median_swing
from cztrend_training.data.target import Target
from cztrend_training.logs.runs import Run

MAX_CELLS = 20_000_000
# A cell is scored once it has this many windows behind it, whatever the model's own warm-up.
SCORED_AFTER_WINDOWS = 3
# Positions along the horizons' axis, and along that of a shape.
NOW, NEXT = range(2)
SLOPE, CURVATURE = range(2)


class Points(NamedTuple):
    """Real values of the target, in the order of the rows. Each array is (n_points,)."""

    rows: np.ndarray  # fractional: a point lies between two cells
    values: np.ndarray
    stretch: np.ndarray  # points with the same number have unbroken inputs between them

    def take(self, which: np.ndarray) -> "Points":
        """Return the points that a mask or an index selects."""
        return Points(self.rows[which], self.values[which], self.stretch[which])

    @property
    def nearest_rows(self) -> np.ndarray:
        """The row of the cell nearest to each point."""
        return self.rows.round().astype(int)


class Truth(NamedTuple):
    """The cells of all runs, one after another."""

    run: np.ndarray  # (n_cells,): the run's position in the log
    times: np.ndarray  # (n_cells,): the cells' ends
    target: np.ndarray  # (n_cells,), NaN where it is unknown
    trends: np.ndarray  # (n_cells, 2 horizons); 0 for no label
    shapes: np.ndarray  # (n_cells, 2 horizons, slope and curvature)
    scored: np.ndarray  # (n_cells,): has a history behind it and both labels, so that no trend here is a wrong one
    deadband: float
    timing: Timing
    # Set if the target's real points are too far apart to label a window. Then only they are evidence: `trends` and
    # `shapes` are empty, or a random draw for training's calibration.
    solves: Points | None = None

    def rows(self, position: int) -> slice:
        """Return the rows of one run."""
        return slice(*np.searchsorted(self.run, [position, position + 1]).tolist())

    def without(self, cells: np.ndarray) -> "Truth":
        """Return the truth in which the cells of an (n_cells,) mask are not scored, and hold no solve."""
        solves = self.solves and self.solves.take(~cells[self.solves.nearest_rows])
        return self._replace(scored=self.scored & ~cells, solves=solves)


def require_small_grid(runs: Sequence[Run], step_ms: int) -> None:
    """Raise CztrendError if the runs make more cells than the stated limit."""
    if sum(run.duration_ms // step_ms + 1 for run in runs) > MAX_CELLS:
        raise CztrendError(
            f"at a step of {format_duration(step_ms)} the logs make more than {MAX_CELLS:,} cells; "
            "take a longer --step or fewer logs, and look for stamps that are far off"
        )


def find_truth(
    runs: Sequence[Run], name: str, timing: Timing, deadband: float | None, notes: list[str] | None = None
) -> Truth:
    """Label every window of the target `name`. Without a `deadband`, it is the median change.

    What is left out of the target is added to `notes`.
    """
    require_small_grid(runs, timing.step_ms)
    target = Target(runs, name, timing)
    target.require_dense()
    if notes is not None:
        notes += target.notes
    return label_runs(runs, target, timing, deadband)


def label_runs(runs: Sequence[Run], target: Target, timing: Timing, deadband: float | None) -> Truth:
    """Label the windows of the runs in which the target is dense. The other runs get cells without labels."""
    n, step = timing.window_cells, timing.step_ms
    stamps = [cell_ends(run, step) for run in runs]
    ages = [_cells_in_phase(run, times, step) for run, times in zip(runs, stamps, strict=True)]
    cells = [np.where(ages[i] > 0, target.cells(i, stamps[i]), np.nan) for i in range(len(runs))]
    fits = [fit_windows(values, n) for values in cells]
    deadband = median_swing(fits) if deadband is None else deadband
    trends, shapes = (
        np.concatenate(parts) for parts in zip(*(both_horizons(fit, deadband, n) for fit in fits), strict=True)
    )
    return Truth(
        run=np.repeat(np.arange(len(runs)), [len(times) for times in stamps]),
        times=np.concatenate(stamps),
        target=np.concatenate(cells),
        trends=trends,
        shapes=shapes,
        scored=(np.concatenate(ages) >= SCORED_AFTER_WINDOWS * n) & trends.all(axis=1),
        deadband=deadband,
        timing=timing,
    )


def with_solves(truth: Truth, runs: Sequence[Run], target: Target, timing: Timing) -> Truth:
    """Return the truth with the target's points in place of labels. The cells among a run's points are scored."""
    step, parts, scored = timing.step_ms, [], np.zeros(len(truth.times), bool)
    for position, (times, values) in enumerate(target.points):
        run = truth.rows(position)
        rows = (times + step / 2 - truth.times[run.start]) / step  # a cell shows the furnace at its middle
        age = _cells_in_phase(runs[position], truth.times[run], step)
        inside = (rows >= 0) & (rows <= len(age) - 1)
        if inside.any():
            first, last = rows[inside][[0, -1]].round().astype(int)
            scored[run][first : last + 1] = age[first : last + 1] >= SCORED_AFTER_WINDOWS * timing.window_cells
        parts.append((run.start + rows[inside], values[inside], np.full(inside.sum(), position)))
    solves = Points(*map(np.concatenate, zip(*parts, strict=True)))
    return truth._replace(trends=np.zeros_like(truth.trends), scored=scored, solves=solves)


def both_horizons(fit: Shapes, deadband: float, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n_cells, 2) trends and (n_cells, 2, 2) shapes of each cell's window and of the one after it."""
    codes, coefficients = fit.trends(deadband), np.column_stack((fit.slope, fit.curvature))
    trends, shapes = np.zeros((len(codes), 2), np.int8), np.full((len(codes), 2, 2), np.nan)
    trends[:, NOW], trends[:-n, NEXT] = codes, codes[n:]
    shapes[:, NOW], shapes[:-n, NEXT] = coefficients, coefficients[n:]
    return trends, shapes


def _cells_in_phase(run: Run, stamps: np.ndarray, step_ms: int) -> np.ndarray:
    """Return (n_cells,) for how many cells the run has been within its phase."""
    if run.phase is None:
        return np.arange(len(stamps)) + 1
    block = Block(run.times, run.phase[:, None], until=int(stamps[-1]))
    phase = Conditioner([phase_signal("phase", step_ms)], step_ms).measure(block).values[:, 0]
    return cells_since(phase != 1, np.array(0))
