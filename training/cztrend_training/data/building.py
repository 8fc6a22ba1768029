"""Build a dataset from runs: put the inputs on the grid, describe them, and attach the target."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import asdict, replace
from numpy.lib.stride_tricks import sliding_window_view

from cztrend.core.cells import Known, carry_down
from cztrend.core.gate import sound_range
from cztrend.core.health import NOISE_SWING
from cztrend.errors import CztrendError
from cztrend.model.card import Input, Signal
from cztrend.model.limits import level_limits
from cztrend.model.trends import NAMES
from cztrend.times import format_duration
from cztrend_training.data import compression
from cztrend_training.data.cells import RunCells, run_cells
from cztrend_training.data.dataset import Dataset
from cztrend_training.data.domain import find_domain
from cztrend_training.data.dynamics import MIN_CHANGES
from cztrend_training.data.labels import MIN_POINTS, Timing
from cztrend_training.data.reconstruction import reconstruct_truth
from cztrend_training.data.signals import describe_column
from cztrend_training.data.target import Target
from cztrend_training.data.truth import NOW, SCORED_AFTER_WINDOWS, Points, Truth, label_runs, require_small_grid
from cztrend_training.logs.runs import Run
from cztrend_training.logs.spans import spans

# Five folds with gaps between them need about this many windows' length of labelled data.
_MIN_WINDOW_LENGTHS = 15
# An input is stuck once it has shown only noise for this many times the longest in training, and for three windows.
# That holds only if the logs are many times as long as that.
_STUCK_FACTOR, _STUCK_WINDOWS, _STUCK_EVIDENCE = 1.25, 3, 10
# In cells of fewer readings, noise alone would pass for movement, and a denser feed would then seem stuck.
_STUCK_READINGS = 5


def build_dataset(
    runs: Sequence[Run], names: Sequence[str], target_name: str, timing: Timing, deadband: float | None
) -> Dataset:
    """Build the dataset of the inputs `names`. Raises CztrendError if it is too little to learn from."""
    require_small_grid(runs, timing.step_ms)
    target = Target(runs, target_name, timing)
    domain = find_domain(runs, names, target.points, timing)
    dataset = _grid_runs(domain.runs, names, target, timing, deadband)
    dataset.phase_delay_cells = domain.delay_cells
    dataset.notes += target.notes
    for spec in dataset.inputs:
        if limits := domain.ranges.get(spec.name):
            spec.limits.phase = limits
            dataset.notes.append(
                f"{target_name} covers only a part of the runs, so the model applies while {spec.name} is from "
                f"{limits[0]:.6g} to {limits[1]:.6g}"
            )
    if _usable_windows(dataset) < _MIN_WINDOW_LENGTHS * timing.window_cells and target.solves:
        if (changes := int((np.diff(dataset.points.stretch) == 0).sum())) < MIN_CHANGES:
            raise CztrendError(
                f"too little data: {target_name} has {changes} changes between neighbouring points with unbroken "
                f"inputs, and at least {MIN_CHANGES} are needed; add points, or --exclude inputs that have holes"
            )
        dataset.truth = reconstruct_truth(dataset, deadband)
    elif target.solves:
        dataset.notes.append(
            f"{target_name} is dense in {sum(target.dense)} of the runs, and the trend is learnt and scored there. "
            f"The {target.solves:,} solves of the other runs are used for the value"
        )
    _require_enough(dataset, target_name)
    return dataset


def _grid_runs(
    runs: Sequence[Run], names: Sequence[str], target: Target, timing: Timing, deadband: float | None
) -> Dataset:
    """Put the runs on the grid, with labels wherever the target is dense."""
    truth = label_runs(runs, target, timing, deadband)
    signals = [describe_column(runs, name, timing.step_ms, timing.window_ms) for name in names]
    # The limits on an input's level come from its cells, and then have their say in making the cells.
    first = _joined([run_cells(run, signals, timing.step_ms) for run in runs])
    measured = np.where((first.known < Known.BRIDGED) & first.in_phase[:, None], first.values, np.nan)
    inputs = [_with_levels(signal, cells) for signal, cells in zip(signals, measured.T, strict=True)]
    values, age = input_cells(runs, inputs, timing.step_ms)
    for spec, cells in zip(inputs, values.T, strict=True):
        _measure_swings(spec, cells, age, timing)

    dataset = Dataset(
        timing=timing,
        inputs=inputs,
        truth=truth,
        points=_place_points(target, truth, age, signals, timing),
        cells=values,
        age=age,
        runs=runs,
    )
    if any(map(compression.is_compressed, runs)):
        dataset.notes.append(compression.NOTE)
    return dataset


def input_cells(runs: Sequence[Run], inputs: Sequence[Input], step_ms: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `cells` and the `age` that a `Dataset` of these runs has."""
    cells = _joined([run_cells(run, inputs, step_ms) for run in runs])
    means = np.array([spec.mean for spec in inputs])
    return carry_down(means, cells.values, cells.known != Known.ABSENT)[1:], cells.age.min(axis=1)


def _joined(runs: Sequence[RunCells]) -> RunCells:
    return RunCells(*map(np.concatenate, zip(*runs, strict=True)))


def _with_levels(signal: Signal, cells: np.ndarray) -> Input:
    lowest, highest = sound_range(cells[np.isfinite(cells)])
    sound = cells[(cells >= lowest) & (cells <= highest)]
    if not len(sound):
        sound = np.zeros(1)  # no window is whole then, which `_require_enough` reports
    low, high, sd = float(sound.min()), float(sound.max()), float(sound.std())
    signal = replace(signal, low=low, high=high, limits=level_limits(low, high, sd, swings=None))
    return Input(**asdict(signal), mean=float(sound.mean()), sd=sd, min_swing=0.0, max_swing=0.0)


def _measure_swings(spec: Input, cells: np.ndarray, age: np.ndarray, timing: Timing) -> None:
    n = timing.window_cells
    if len(cells) < n or not (unbroken := age[n - 1 :] >= n).any():
        return
    swings = np.ptp(sliding_window_view(np.ascontiguousarray(cells), n).T, axis=0)
    spec.min_swing, spec.max_swing = float(swings[unbroken].min()), float(swings[unbroken].max())
    spells = [spell.stop - spell.start for spell in spans(unbroken & (swings <= NOISE_SWING * spec.noise))]
    stuck_cells = max(round(_STUCK_FACTOR * max(spells, default=0)), _STUCK_WINDOWS * n)
    is_dense = spec.kind == "measurement" and _STUCK_READINGS * spec.interval_ms <= timing.step_ms
    if is_dense and unbroken.sum() >= _STUCK_EVIDENCE * stuck_cells:
        spec.stuck_cells = stuck_cells


def _place_points(target: Target, truth: Truth, age: np.ndarray, signals: Sequence[Signal], timing: Timing) -> Points:
    """Return the target's points among the rows. Of a dense target they are its cells."""
    step = timing.step_ms
    # A cell is a mean of held readings, so it shows the furnace as it was this long before the cell's end.
    delay_ms = (step + min(float(np.median([signal.interval_ms for signal in signals])), step)) / 2
    rows_by_run, values_by_run = [], []
    for position, (times, values) in enumerate(target.points):
        run = truth.rows(position)
        if target.dense[position]:
            rows = np.flatnonzero(np.isfinite(truth.target[run])) + run.start
            values = truth.target[rows]
        else:
            rows = run.start + (times + delay_ms - truth.times[run.start]) / step
        nearest = rows.clip(run.start, run.stop - 1)
        rows_by_run.append(nearest[np.abs(nearest - rows) <= 1].astype(float))
        values_by_run.append(values[np.abs(nearest - rows) <= 1])
    rows, values = np.concatenate(rows_by_run), np.concatenate(values_by_run)

    stretch_of = np.where(age > 0, (age == 1).cumsum() - 1, -1)
    stretch = stretch_of[rows.astype(int)]
    usable = (stretch >= 0) & (stretch == stretch_of[np.ceil(rows).astype(int)])
    points = Points(rows, values, stretch).take(usable)
    # Closer points would add little but the inputs' noise.
    points = points.take(np.diff(points.rows // max(timing.window_cells // MIN_POINTS, 1), prepend=-1) > 0)
    return points.take(np.bincount(points.stretch)[points.stretch] > 1)


def _usable_windows(dataset: Dataset) -> int:
    return int((dataset.whole & dataset.truth.scored).sum())


def _require_enough(dataset: Dataset, target: str) -> None:
    timing, truth = dataset.timing, dataset.truth
    usable, needed = _usable_windows(dataset), _MIN_WINDOW_LENGTHS * timing.window_cells
    if usable < needed:
        holed = int(truth.scored.sum()) - usable
        cause = "add logs, or take a shorter --window"
        if usable + holed >= needed:
            cause = f"inputs have holes in the other {holed}; see `cztrend profile`, and --exclude them"
        history, window = format_duration(SCORED_AFTER_WINDOWS * timing.window_ms), format_duration(timing.window_ms)
        raise CztrendError(
            f"too little data: {usable} windows have {history} of every input behind them and {window} of {target} "
            f"ahead, and training needs {needed}; {cause}"
        )
    classes = np.unique(truth.trends[dataset.labelled, NOW])
    if len(classes) < 2:
        raise CztrendError(
            f"there is only one class to learn: every window of {target} is {NAMES[classes[0]]} at a dead band of "
            f"{truth.deadband:g}; choose another --deadband (`cztrend profile --target` shows the balance), "
            "or other logs"
        )
