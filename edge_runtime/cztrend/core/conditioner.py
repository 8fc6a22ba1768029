"""The one way from readings to cells, for training, for logs and for the live service.

It has two steps. `measure` makes raw cells of readings, and `bridge` decides how well each value is known. Both
carry their state from block to block, so the cells do not depend on how the readings were cut into blocks.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct, field

from cztrend.core.arrivals import HOLD_INTERVALS, Arrivals, Track
from cztrend.core.cells import BRIDGE_CELLS, Cells, CellsSince, Known, Mark, RawCells, carry_down
from cztrend.core.gate import REJECTED, Gate, Jump
from cztrend.core.grid import Block, blocks, cell_means
from cztrend.core.readings import BAD
from cztrend.model.card import Signal
from cztrend.model.limits import UNLIMITED

# By mark: how well a usable value is known.
_KNOWN = np.array([Known.READ, *[Known.HELD] * 2, *[Known.BRIDGED] * 3, Known.READ, *[Known.BRIDGED] * 2], np.uint8)


class FeedState(Struct):
    """What `Conditioner.measure` remembers. Tags go by name, so that another model can take it up."""

    end_ms: int | None = None  # of the newest cell
    last_reading: int | None = None  # the stamp of the newest sign of life
    jumps: dict[str, Jump] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)
    tracks: bytes = b""  # (len(Track), len(names)) of little-endian float64

    def track_of(self, names: list[str]) -> Track:
        """Give a track of (len(names),) arrays, which cannot be written to."""
        table = np.frombuffer(self.tracks, "<f8").reshape(len(Track._fields), -1)
        if names != self.names:
            table = np.array([table[:, self.names.index(n)] if n in self.names else Track() for n in names], float).T
        return Track(*table)

    def keep(self, names: list[str], track: Track | np.ndarray) -> None:
        """Remember a track of (len(names),) arrays, in the place of all that it held."""
        self.names, self.tracks = names, np.array(track, "<f8").tobytes()


def phase_signal(name: str, step_ms: int) -> Signal:
    """Describe the phase's column, which is 1 within the phase and 0 outside it."""
    return Signal(name=name, kind="phase", interval_ms=step_ms, max_hold_ms=None)


class Conditioner:
    """Makes the cells of one feed.

    Args:
        signals: The contract of each column. The phase, if there is one, comes last.
        step_ms: The length of a cell.
        state: What to go on from. It is kept up to date.
        silence_ms: A longer hole in all readings is a silence of the source. By default it is the shortest hold.
        ignore_repeats: The source sends a measurement's last value again while it has not changed.
        phase_delay_cells: The phase begins this long after the signals have entered their `limits.phase`.

    Attributes:
        shortest_hold_ms: Of the measurements.
        gap_ms: A longer gap between readings restarts the history.
    """

    def __init__(
        self,
        signals: Sequence[Signal],
        step_ms: int,
        *,
        state: FeedState | None = None,
        silence_ms: int = 0,
        ignore_repeats: bool = False,
        phase_delay_cells: int = 0,
    ) -> None:
        self.signals, self.step_ms, self._state = signals, step_ms, state or FeedState()
        self._names = [signal.name for signal in signals]
        self._is_measured = np.array([signal.kind == "measurement" for signal in signals])
        self._shows_life = self._is_measured | ~self._is_measured.any()
        self._ignores_repeats, self._phase_delay = ignore_repeats, phase_delay_cells
        self._gate, self._arrivals = Gate(signals, step_ms), Arrivals(signals, step_ms)
        holds = [s.max_hold_ms for s in signals if s.max_hold_ms and s.kind != "phase"] or [HOLD_INTERVALS * step_ms]
        self.shortest_hold_ms, self.gap_ms = min(holds), max(holds) + (BRIDGE_CELLS + 1) * step_ms
        self._silence_ms = max(silence_ms, self.shortest_hold_ms)
        inputs = [signal for signal in signals if signal.kind != "phase"]
        self._fresh_ms = max(step_ms, 1.5 * min((signal.interval_ms for signal in inputs), default=0))
        self._n_inputs = len(inputs)
        self._sound = np.array([signal.limits.sound for signal in inputs]).reshape(-1, 2).T
        self._phase_range = np.array([signal.limits.phase or UNLIMITED for signal in inputs]).reshape(-1, 2).T
        self._restart_bridging()

    def _restart_bridging(self) -> None:
        shape = (self._n_inputs,)
        self._last_usable = np.full(shape, np.nan)
        self._since_usable, self._since_break = CellsSince(shape), CellsSince(shape, 0)
        self._since_in_phase, self._since_left = CellsSince(()), CellsSince(())

    def run(self, times: np.ndarray, values: np.ndarray) -> Iterator[RawCells]:
        """Measure a whole log, in pieces of bounded size. The arguments are those of a `Block`."""
        return map(self.measure, blocks(times, values, step_ms=self.step_ms, gap_ms=self.gap_ms))

    def measure(self, block: Block) -> RawCells:
        """Give the cells from the end of the last block, or from the first reading after a restart, to `until`."""
        state, times, readings = self._state, block.times, block.values
        restart = block.restart or state.end_ms is None
        if restart:
            self._restart_measuring(int(times[0]))
        assert state.end_ms is not None
        edges, track = np.arange(state.end_ms, block.until + 1, self.step_ms), state.track_of(self._names)
        edge_rows = times.searchsorted(edges)

        is_good = is_read = np.isfinite(readings)
        newest = carry_down(track.newest, readings, is_good)
        steps = np.abs(newest[1:] - newest[:-1])
        if self._ignores_repeats:
            is_read = is_good & ~((steps == 0) & self._is_measured)
        stamps = carry_down(track.stamp, times[:, None].repeat(len(self._names), axis=1), is_read)
        gated = self._gate.apply(times, newest, stamps, steps, state.jumps)
        held = np.concatenate((track.value[None], gated))
        is_complete = is_read.all()
        if not is_complete:
            held[carry_down(track.value == BAD, readings == BAD, readings == readings)] = BAD

        kinds = np.array((is_read, is_read & (steps <= self._arrivals.no_news), is_read & (steps == 0)))
        track, marks, was_stale = self._arrivals.follow(track, edges[:-1], stamps[edge_rows], _counts(kinds, edge_rows))
        values, at_end = cell_means(times, held, stamps, edges, was_stale), held[edge_rows[1:]]
        if np.isinf(at_end).any():
            marks[at_end == BAD], marks[at_end == REJECTED] = Mark.BAD, Mark.REJECTED
            values = np.where(at_end == REJECTED, newest[edge_rows[1:]], values)
        alive = times if is_complete else times[self._signs_of_life(readings, is_read)]
        self._mark_silence(marks, edges[1:], alive, block.next_ms or block.until)

        state.end_ms = block.until
        state.keep(self._names, track._replace(value=held[-1], newest=newest[-1]))
        return RawCells(edges[1:], values, marks, restart)

    def bridge(self, raw: RawCells) -> Cells:
        """Fill the short holes in the next cells with the last usable value, and count each input's history."""
        if raw.restart:
            self._restart_bridging()
        shown, marks = raw.values[:, : self._n_inputs], raw.marks[:, : self._n_inputs]
        is_usable = (shown >= self._sound[0]) & (shown <= self._sound[1]) & (marks < Mark.FROZEN)
        hole = self._since_usable(is_usable)
        values, known = carry_down(self._last_usable, shown, is_usable)[1:], _KNOWN[marks]
        self._last_usable = values[-1]
        is_absent = (hole > BRIDGE_CELLS) | (marks == Mark.FROZEN)
        if hole.any():
            known[~is_usable], known[is_absent] = Known.BRIDGED, Known.ABSENT
            values = np.where(is_absent, np.nan, values)

        in_phase = ~((shown < self._phase_range[0]) | (shown > self._phase_range[1])).any(axis=1)
        if len(self._names) > self._n_inputs:  # below 1 the cell lay partly outside
            in_phase &= (raw.values[:, -1] == 1) & (raw.marks[:, -1] != Mark.BAD)
        # A few cells outside the phase are a glitch of its tag. They get no trend, but the history goes on.
        has_left = self._since_in_phase(in_phase) > BRIDGE_CELLS
        if self._phase_delay:
            has_left = self._since_left(has_left) <= self._phase_delay
        return Cells(raw, in_phase & ~has_left, values, known, hole, self._since_break(is_absent | has_left[:, None]))

    def is_news(self, name: str, stamp: int, value: float) -> bool:
        """Whether a measurement that may be sent on change is held at another value, read at `stamp` or before."""
        track, column = self._state.track_of(self._names), self._names.index(name)
        is_newest = stamp >= track.stamp[column] and value != track.value[column]
        return bool(is_newest and self._arrivals.is_on_change(track)[column])

    def reconnected(self, *, has_lost: bool) -> None:
        """Note that the source may send its values again. If it `has_lost` a change, no quiet value can be held."""
        track = self._state.track_of(self._names)
        on_change = self._arrivals.is_on_change(track)
        self._forget(on_change & self._is_measured & has_lost, track._replace(no_news=track.no_news * ~on_change))

    def _forget(self, columns: np.ndarray, track: Track) -> None:
        self._state.keep(self._names, np.where(columns, np.array(Track())[:, None], np.array(track)))

    def _restart_measuring(self, first_ms: int) -> None:
        """Only the phase and the set points outlast a restart. The clock may have stepped, so they get a new stamp."""
        state = self._state
        state.end_ms, state.last_reading, state.jumps = first_ms - first_ms % self.step_ms, first_ms, {}
        self._forget(self._is_measured, state.track_of(self._names)._replace(stamp=np.full(len(self._names), first_ms)))

    def _signs_of_life(self, readings: np.ndarray, is_read: np.ndarray) -> np.ndarray:
        """Give a mask of the rows that are empty or have a measurement. Other rows may have been put there later."""
        return (is_read | (readings == BAD))[:, self._shows_life].any(axis=1) | np.isnan(readings).all(axis=1)

    def _mark_silence(self, marks: np.ndarray, ends: np.ndarray, alive: np.ndarray, next_ms: int) -> None:
        """Mark the cells that have no fresh reading and lie in a long hole between the stamps `alive`."""
        before = self._state.last_reading or int(ends[0]) - self.step_ms
        self._state.last_reading = int(alive[-1]) if len(alive) else before
        if len(ends) == 1 and ends[0] - self._state.last_reading <= self._fresh_ms:
            return
        stamps, rows = np.concatenate(([before], alive, [next_ms])), alive.searchsorted(ends)
        is_silent = (ends - stamps[rows] > self._fresh_ms) & (stamps[rows + 1] - stamps[rows] > self._silence_ms)
        marks[is_silent[:, None] & self._shows_life] = Mark.SILENT


def _counts(masks: np.ndarray, edge_rows: np.ndarray) -> np.ndarray:
    """Count (n_masks, n_rows, n_columns) masks over each cell. `edge_rows` are the rows at the cells' boundaries."""
    closed = np.concatenate((masks, np.zeros((len(masks), 1, masks.shape[2]), bool)), axis=1)  # a row for the last edge
    has_rows = edge_rows[1:] > edge_rows[:-1]
    return np.add.reduceat(closed, edge_rows[:-1], axis=1, dtype=np.int32) * has_rows[:, None]
