"""Convert cells into results: check the inputs, run the model, decide the status and follow the alert."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from msgspec import Struct

from cztrend.core.alert import Alert, AlertRule
from cztrend.core.cells import Cells, RawCells
from cztrend.core.drivers import Drivers
from cztrend.core.findings import Decisions, Finding, Kind
from cztrend.core.health import Health
from cztrend.core.residuals import Outcome, ResidualMonitor
from cztrend.core.stretch import Stretch
from cztrend.core.valuer import Valuer
from cztrend.model.session import Model, Outputs
from cztrend.model.trends import CLASSES, DIRECTIONS

_DIGITS = 6
# An input that is this many times over its limit, and cannot be set aside, leaves nothing of the trend.
_GROSS_DISAGREEMENT = 5.0
# With this much doubt, the trend without the input is no comfort either.
_GRAVE_DOUBT = 3.0


class AssessorState(Struct):
    """What an assessor remembers for longer than its `memory_cells`. It holds only for the same model and rule."""

    digest: str
    alert: Alert
    counts: list[list[float]] = []  # of cells, for each input


def _directions(probabilities: np.ndarray) -> np.ndarray:
    return np.take(DIRECTIONS, probabilities[:, 0].argmax(axis=1) + 1)


class Assessor:
    """Follows one series of cells. A result depends on the newest `memory_cells` cells, and on `state`.

    Args:
        model: The model to run.
        rule: When to raise the alert.
        phase_tag: If given, the raw cells have one more column, which is 1 within the phase.
        lasts_ms: How long after its time a result is valid.
        chunk_values: Cells are judged in chunks whose windows hold about this many values.
    """

    def __init__(self, model: Model, rule: AlertRule, *, phase_tag: str, lasts_ms: int, chunk_values: int) -> None:
        self._model, self._lasts_ms, card = model, lasts_ms, model.card
        self._health, self._alert = Health(card, phase_tag), Alert(rule)
        self._drivers, self._valuer = Drivers(card), Valuer(card)
        self._monitor = card.cross_check and ResidualMonitor(card.cross_check, card.history_cells)
        self.memory_cells = self._health.memory_cells + (self._monitor.memory_cells if self._monitor else 0)
        self._chunk_cells = max(chunk_values // (len(card.inputs) * card.history_cells), 1)
        self._dispensable = frozenset(spec.name for spec in card.inputs if spec.dispensable) - {phase_tag}
        # An input that the model needs often decides the direction by right, so it takes twice the doubt.
        self._doubt_weights = np.array([bool(spec.confirmed) / (1 if spec.dispensable else 2) for spec in card.inputs])
        self._names, self._numbers = card.names, np.arange(1, len(card.inputs) + 1)
        self._witnesses = np.array([card.names.index(s.witness) + 1 if s.witness else -1 for s in card.inputs])
        self._is_fit = np.array([verdict.fit for verdict in card.verdicts])
        self._unfit = None if self._is_fit[0] else Finding(Kind.unfit, detail=card.verdicts[0].reason)
        self._change_decimals = _DIGITS - 1 - math.floor(math.log10(card.alert_limit or 1e-10))

    def state(self) -> AssessorState:
        """Give what the cells alone cannot rebuild."""
        counts = [count.tolist() for count in self._lasting_counts()]
        return AssessorState(self._model.digest, self._alert, counts)

    def resume(self, state: AssessorState) -> None:
        """Take up a `state`, after the cells that led to it."""
        if state.digest == self._model.digest:
            if state.alert.rule == self._alert.rule:
                self._alert = state.alert
            for count, kept in zip(self._lasting_counts(), state.counts, strict=False):
                count[:] = kept

    def _lasting_counts(self) -> list[np.ndarray]:
        watch = [self._monitor.watch] if self._monitor else []
        return [self._health.since_moved.newest, self._health.since_swapped.newest, *watch]

    def assess(self, cells: Cells) -> Iterator[Stretch]:
        """Judge the next cells. They are cut wherever an input's history begins, since that changes its past."""
        if cells.raw.restart:
            self._alert = Alert(self._alert.rule)
        beginnings, n_cells = (cells.age == 1).nonzero()[0].tolist(), len(cells.times)
        for start, stop in pairwise(sorted({*range(0, n_cells, self._chunk_cells), *beginnings, n_cells})):
            raw = RawCells(cells.times[start:stop], cells.raw.values[start:stop], cells.raw.marks[start:stop])
            yield self._assess(cells if stop - start == n_cells else Cells(raw, *(a[start:stop] for a in cells[1:])))

    def _assess(self, cells: Cells) -> Stretch:
        findings, windows, worst_known, is_still = self._health.check(cells)
        decided = Decisions(findings, self._names, self._dispensable)
        if self._unfit:
            decided.add(dict.fromkeys(range(len(findings)), self._unfit))
        has_trend, dead = decided.has_trend, decided.dead  # `add` keeps both up to date
        outputs = self._model.run(windows, dead) if has_trend.any() else _no_outputs(*windows.shape[:2])
        # The history of an input that is left out does not count.
        depths = np.where(self._numbers == dead[:, None], cells.age.max(), cells.age).min(axis=1)

        disagreement = np.full(cells.age.shape, np.nan)
        if self._monitor:
            is_checked = has_trend & ((dead == 0) | self._monitor.settings.allows_dead)
            # A still input may be dead and sent on change. And the limits assume that every witness is there.
            may_hide = is_still | (dead > 0)[:, None]
            outcome = self._monitor.push(is_checked[:, None, None] * outputs.residuals, worst_known, depths, may_hide)
            disagreement, was_dead = outcome.disagreement, dead.copy()
            decided.add(self._unconfirmed(outcome, outputs, windows) | self._suspects(outcome, has_trend, dead))
            if (changed := dead != was_dead).any():
                again = self._model.run(windows[changed], dead[changed])
                outputs.probabilities[changed], outputs.change[changed], outputs.influence[changed] = again[:3]

        is_given = has_trend[:, None] & self._is_fit
        trends = (outputs.probabilities.argmax(axis=2) + 1) * is_given
        probabilities = outputs.probabilities.astype(float).round(_DIGITS) * is_given[..., None]
        change = outputs.change.astype(float).round(self._change_decimals) * is_given
        drivers = self._drivers(trends[:, 0], outputs.influence * has_trend[:, None], windows)
        witnessed = self._witnessed(change[:, 0], outputs.influence, decided) if dead.any() else change[:, 0]
        alerts = list(map(self._alert.update, trends[:, 0].tolist(), witnessed.tolist(), decided.is_partial))
        values = self._valuer(decided.statuses, decided.reasons, outputs.levels, depths)
        answers = decided.statuses, decided.reasons, alerts, trends, probabilities, change, drivers, values
        return Stretch(self._model, self._lasts_ms, cells, findings, disagreement, *answers, outputs.levels)

    def _suspects(self, outcome: Outcome, has_trend: np.ndarray, dead: np.ndarray) -> dict[int, Finding]:
        """Give the inputs that disagree with the others, by row."""
        findings = {}
        for row, suspect in outcome.suspects.items():
            if has_trend[row] and suspect != dead[row] - 1:
                # The model cannot do without a second input, so a suspect would reach the trend and the alert.
                is_gross = dead[row] or outcome.disagreement[row, suspect] > _GROSS_DISAGREEMENT
                findings[row] = Finding(Kind.disagrees_grossly if is_gross else Kind.disagrees, self._names[suspect])
        return findings

    def _witnessed(self, change: np.ndarray, influence: np.ndarray, decided: Decisions) -> np.ndarray:
        """Give the (n_cells,) change less the push of any input that only the dead one could confirm.

        A fault of such an input looks like a real move, so it raises no alert. Where it would have, it is named.
        """
        pushes = (np.sign(change)[:, None] * influence).clip(0) * (self._witnesses == decided.dead[:, None])
        size, limit = (np.abs(change) - pushes.sum(axis=1)).clip(0), self._alert.rule.limit
        rows = np.flatnonzero((size < limit) & (np.abs(change) >= limit)).tolist()
        decided.add({row: Finding(Kind.unwitnessed, self._names[pushes[row].argmax()]) for row in rows})
        return np.sign(change) * size

    def _unconfirmed(self, outcome: Outcome, outputs: Outputs, windows: np.ndarray) -> dict[int, Finding]:
        """Give the inputs in doubt that may have decided the direction, by row."""
        doubt = outcome.doubt * self._doubt_weights
        rows = [row for row in (doubt.max(axis=1) > 1).nonzero()[0].tolist() if row not in outcome.suspects]
        if not rows:
            return {}
        doubted = doubt[rows].argmax(axis=1)
        without = self._model.run(windows[rows], doubted + 1)
        differs = _directions(without.probabilities) != _directions(outputs.probabilities[rows])
        differs |= outcome.doubt[rows, doubted] > _GRAVE_DOUBT
        return {rows[i]: Finding(Kind.unconfirmed, self._names[doubted[i]]) for i in np.flatnonzero(differs)}


def _no_outputs(n_cells: int, n_inputs: int) -> Outputs:
    shapes = (2, CLASSES), (2,), (n_inputs,), (3, n_inputs)
    return Outputs(*(np.zeros((n_cells, *shape), np.float32) for shape in shapes))
