"""The rule that a value which the signal could not have reached is no reading.

- A jump that is larger than usual needs a second reading, so a lone spike counts as the reading before it.
- A value outside the signal's sound range is rejected.
- So are the readings after a jump that the signal cannot make. Once the history has restarted, readings that are
  usual and vary are believed: the sensor has a new level, as after a recalibration.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cztrend.core.cells import BRIDGE_CELLS
from cztrend.model.card import Signal
from cztrend.model.limits import FAR_WIDTHS, absurd_margin, widened

# Stands in a table of values for a reading that is rejected.
REJECTED = -np.inf
# However long nobody looked, a signal moves by at most this many widths of its training range.
_FURTHEST_WIDTHS = 3
# Without a card, a signal is taken to reach what it reaches in steps of up to this many times its upper quartile.
_PLAUSIBLE_STEPS = 20
# Ranges are judged without this share at each end, so that dropouts in the logs do not widen them.
_TRIM = 0.005


class Jump(NamedTuple):
    """A jump that has not been confirmed."""

    before: float
    before_ms: float
    after: float
    after_ms: float
    is_impossible: bool


class Gate:
    """Applies the rule to the columns that `signals` describe. A jump waits one step for a second reading."""

    def __init__(self, signals: Sequence[Signal], step_ms: int) -> None:
        self._signals, self._wait, self._restart_ms = signals, step_ms, (BRIDGE_CELLS + 2) * step_ms
        self._max_jump = np.array([signal.max_jump or np.inf for signal in signals])
        self._lowest, self._highest = np.array([signal.limits.sound for signal in signals]).T

    def apply(
        self, times: np.ndarray, newest: np.ndarray, stamps: np.ndarray, steps: np.ndarray, jumps: dict[str, Jump]
    ) -> np.ndarray:
        """Give the (n_rows, n_columns) value in force from each row on, or REJECTED.

        Args:
            times: (n_rows,).
            newest: (1 + n_rows, n_columns) each column's newest good reading before the first row, and up to each row.
            stamps: The stamps of `newest`.
            steps: (n_rows, n_columns) how far `newest` moves with each row.
            jumps: The open jumps, by the signal's name. It is updated.
        """
        values, is_jump = newest[1:].copy(), steps > self._max_jump
        if jumps or is_jump.any():
            for column, signal in enumerate(self._signals):
                jump_rows = np.flatnonzero(is_jump[:, column])
                if len(jump_rows) or signal.name in jumps:
                    values[:, column] = self._follow(
                        signal, times, newest[:, column], stamps[:, column], jump_rows, jumps
                    )
        values[(values < self._lowest) | (values > self._highest)] = REJECTED
        return values

    def _follow(
        self,
        signal: Signal,
        times: np.ndarray,
        newest: np.ndarray,
        stamps: np.ndarray,
        jump_rows: np.ndarray,
        jumps: dict[str, Jump],
    ) -> np.ndarray:
        """Give one column's values. It goes row by row from each jump until that is settled."""
        values = newest[1:].copy()
        jump, row = jumps.pop(signal.name, None), 0
        while row < len(times):
            if jump is None:
                following = jump_rows.searchsorted(row)
                if following == len(jump_rows):
                    break
                row = int(jump_rows[following])
            readings = newest.item(row), stamps.item(row), newest.item(row + 1), stamps.item(row + 1)
            jump = self._next_jump(signal, jump, Jump(*readings, is_impossible=False), times.item(row))
            if jump:
                is_first = jump.after_ms == stamps.item(row + 1) and times.item(row) - jump.after_ms < self._wait
                values[row] = jump.before if is_first else REJECTED
            row += 1
        if jump:
            jumps[signal.name] = jump
        return values

    def _next_jump(self, signal: Signal, jump: Jump | None, move: Jump, now: int) -> Jump | None:
        """Give the jump that is open after a row at `now`, in which the newest reading has made this `move`."""
        if jump and jump.is_impossible:
            reach = min(_reach(signal, now - jump.before_ms), abs(jump.after - jump.before) / 2)
            low, high = signal.limits.usual
            is_measuring = low <= move.after <= high and move.after != jump.after
            is_new_level = is_measuring and now - jump.after_ms >= self._restart_ms
            return None if abs(move.after - jump.before) <= reach or is_new_level else jump
        if jump and move.after_ms == jump.after_ms:
            return jump if now - jump.after_ms < self._wait else None
        pause_ms = move.after_ms - move.before_ms
        size, reach = abs(move.after - move.before), _reach(signal, pause_ms)
        limit = min((signal.max_jump or 0) * _intervals(signal, pause_ms), reach)
        if size <= limit or (jump and abs(move.after - jump.before) <= limit):
            return None
        lowest, highest = signal.limits.sound  # a jump from outside ends a fault, or an idle time
        return move._replace(is_impossible=size > reach and lowest <= move.before <= highest)


def _intervals(signal: Signal, pause_ms: float) -> float:
    """A measurement may move further the longer nobody looked. A set point steps at any time."""
    return max(pause_ms / signal.interval_ms, 1) if signal.kind == "measurement" else 1


def _reach(signal: Signal, pause_ms: float) -> float:
    if signal.max_step is None:
        return np.inf
    furthest = signal.max_step + _FURTHEST_WIDTHS * (signal.high - signal.low)
    return min(signal.max_step * _intervals(signal, pause_ms), furthest)


def sound_range(values: np.ndarray) -> tuple[float, float]:
    """Give the range outside which one of these finite values is a fault of the sensor, not of the process."""
    low, high = np.quantile(values, [_TRIM, 1 - _TRIM], method="nearest") if len(values) else (0, 0)
    return widened(low, high, absurd_margin(low, high) if high > low else np.inf)


def impossible_readings(values: np.ndarray, suspects: np.ndarray | None = None) -> np.ndarray:
    """Apply the rule to a signal that no card describes. Gives a mask of its (n_readings,) finite `values`.

    A value is impossible if it is not sound, or lies a whole width beyond the range that was reached in plausible
    steps. Given a mask of `suspects`, such as -9999, only those are judged, by the range of all the others.
    """
    if suspects is not None:
        return suspects & _lie_beyond(values, values[~suspects], FAR_WIDTHS)
    steps = np.abs(np.diff(values))
    if not steps.any():
        return np.zeros(len(values), bool)
    is_plausible = (steps > 0) & (steps <= _PLAUSIBLE_STEPS * np.quantile(steps[steps > 0], 0.75, method="lower"))
    reached = np.concatenate((values[:-1][is_plausible], values[1:][is_plausible]))
    lowest, highest = sound_range(values)
    return (values < lowest) | (values > highest) | _lie_beyond(values, _main_level(np.sort(reached), values), 1)


def _main_level(reached: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of the sorted `reached` values, leave out a far level that is only visited, as by an open probe's noise."""
    gaps = np.diff(reached)
    minor, main = sorted(np.split(reached, [gaps.argmax() + 1]), key=len)
    is_apart = gaps.max() > _PLAUSIBLE_STEPS * max(np.ptp(main), np.ptp(minor)) and 3 * len(minor) < len(reached)
    return main if is_apart and np.ptp(main) and not _lie_beyond(values[[0, -1]], main, 1).any() else reached


def _lie_beyond(values: np.ndarray, reached: np.ndarray, widths: float) -> np.ndarray:
    low, high = reached.min(initial=np.inf), reached.max(initial=-np.inf)
    lowest, highest = widened(low, high, widths * max(high - low, 0))
    return (values < lowest) | (values > highest)
