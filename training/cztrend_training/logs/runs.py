"""A run: one pull of one furnace, as sorted readings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cztrend.core.cells import RUN_GAP_MS

# A signal's own readings: stamps in milliseconds and values, both of shape (n_readings,).
Series = tuple[np.ndarray, np.ndarray]


@dataclass
class Run:
    """An unbroken stretch of one pull. No window spans two runs.

    Attributes:
        name: What the user sees.
        identity: The ingot's number, or else the file's name. A target file is matched by it.
        furnace: The furnace's name, or "".
        times: Milliseconds, rising and distinct, shape (n_rows,).
        columns: Each signal, shape (n_rows,). NaN where the row has no reading, and BAD for a bad one.
        clock: "zoned" for UTC, "naive" for stamps that state no zone, "elapsed" for the time since a start,
            or "none" for a target file without times.
        numbered: A column gave the identity.
        phase: 1 within the phase, 0 outside, NaN for no reading and BAD for a bad one, shape (n_rows,).
        group: Runs with the same group are of one ingot, or share readings. They belong in one fold.
        joined: A target that came from another file.
        units: The unit of each signal for which one is stated. All runs of a log share it.
    """

    name: str
    identity: str
    furnace: str
    times: np.ndarray
    columns: dict[str, np.ndarray]
    clock: str
    numbered: bool = False
    phase: np.ndarray | None = None
    group: str = ""
    joined: dict[str, Series] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """The named columns, and then the phase if there is one: (n_rows, n_names) or (n_rows, n_names + 1)."""
        absent = np.full(len(self.times), np.nan)
        columns = [self.columns.get(name, absent) for name in names]
        return np.column_stack(columns + ([] if self.phase is None else [self.phase]))

    def readings(self, name: str) -> Series:
        """The good readings of one signal within the phase, as they were logged: nothing is held or interpolated."""
        if name in self.joined:
            return self.joined[name]
        values = self.columns.get(name, np.full(len(self.times), np.nan))
        good = np.isfinite(values) & self.running
        return self.times[good], values[good]

    @cached_property
    def running(self) -> np.ndarray:
        """Which rows lie within the phase, shape (n_rows,). A phase holds until its next reading."""
        if self.phase is None:
            return np.ones(len(self.times), bool)
        last_reading = np.maximum.accumulate(np.where(np.isnan(self.phase), 0, np.arange(len(self.phase))))
        return self.phase[last_reading] == 1

    @property
    def duration_ms(self) -> int:
        """The time from the first row to the last."""
        return int(self.times[-1] - self.times[0])

    @property
    def is_dated(self) -> bool:
        """Whether the times are moments, which can be compared with those of other runs."""
        return self.clock in ("zoned", "naive")


def usual_step(times: np.ndarray) -> float:
    """The median time between distinct sorted stamps, or 0 for a single one."""
    steps = np.diff(times)
    steps = steps[steps > 0]
    ordered = np.sort(steps[:: len(steps) // 5000 | 1])  # on a short run np.median takes ten times as long
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2 if len(steps) else 0.0


def gap_limit(times: np.ndarray, max_gap: int | None) -> float:
    """A longer gap between these sorted stamps parts two runs. `max_gap` is the user's own limit."""
    return max_gap or max(RUN_GAP_MS, 10 * usual_step(times))


def keep_last_readings(run: Run) -> None:
    """Make a run's sorted stamps distinct. For one signal and stamp the last reading counts."""
    starts = np.flatnonzero(np.r_[True, np.diff(run.times) != 0])
    if len(starts) == len(run.times):
        return

    def last_of_each(values: np.ndarray) -> np.ndarray:
        newest = np.maximum.reduceat(np.where(np.isnan(values), -1, np.arange(len(values))), starts)
        return np.where(newest < 0, np.nan, values[newest])

    run.times = run.times[starts]
    run.columns = {name: last_of_each(values) for name, values in run.columns.items()}
    run.phase = None if run.phase is None else last_of_each(run.phase)
