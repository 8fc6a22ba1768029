"""Audit the target's points before anything is learnt or scored from them.

Solves are copied by hand from another program, so they come with the wrong hour, in the wrong unit, with a 0 for one
that failed, or filled in to look dense. What is surely no real point is left out, with a note. What only the user can
put right is a problem, which stops the command unless it is confirmed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec import Struct

from cztrend.errors import CztrendError
from cztrend.model.card import Card
from cztrend.times import format_duration, format_stamp
from cztrend_training.data import points as real
from cztrend_training.data.folds import MIN_INGOTS
from cztrend_training.data.labels import Timing
from cztrend_training.data.sensor_fit import HeldOut, SensorFit
from cztrend_training.data.target import is_dense
from cztrend_training.logs.inputs import choose_inputs
from cztrend_training.logs.join import Joined, has_target_log, join_target
from cztrend_training.logs.options import LogOptions
from cztrend_training.logs.reader import Log
from cztrend_training.logs.runs import Run, usual_step
from cztrend_training.logs.zones import shift_option

# Fewer points than this fit some shift by chance, so the sensors are not asked. For one ingot of several, half do.
_MIN_POINTS = 24
# Two ingots are in different units if their levels are a power of ten apart, to within this share of a decade.
_DECADE_TOLERANCE = 0.1
# More strays than this share of the points are no slips, but a second series.
_MAX_STRAY_SHARE = 0.2
# The sensors explain next to nothing if their error is over this share of the target's spread.
_NO_FIT = 0.8


class IngotPoints(Struct, kw_only=True):
    """One run's real points of the target."""

    run: str
    source: str  # the file or ingot of --target-log that gave them, or "" for the log itself
    points: int
    low: float | None
    high: float | None
    unit: str
    spacing_ms: int  # the usual time between two points
    outliers: int  # values that were left out as failed or mistyped
    error: float | None = None  # how far the points usually are from what the sensors say; None if that was not checked


@dataclass
class Audit:
    """What the audit found.

    Attributes:
        target: The target's name as the files spell it.
        runs: The runs that came with any value of the target, in the order of `ingots`.
        stamps: What the sensors said of the stamps, in words.
        problems: Each with its cause and its remedy.
        outliers: By the run's position in `runs`: the stamps of the values that were left out.
        held_out: By that position: the points beside what the sensors say.
    """

    target: str
    runs: list[Run]
    ingots: list[IngotPoints] = field(default_factory=list)
    stamps: str = "not checked: the points are too few, or the sensors explain too little of them"
    problems: list[str] = field(default_factory=list)
    outliers: dict[int, np.ndarray] = field(default_factory=dict)
    held_out: dict[int, HeldOut] = field(default_factory=dict)


def audit_target(log: Log, target: str, options: LogOptions, basis: Card | Timing, *, stop: bool = True) -> Audit:
    """Join the target to the runs, and leave only its real points in `Run.readings`. Notes go to `log.notes`.

    Args:
        log: The logs.
        target: The target's name.
        options: Where the target is, and what the user has confirmed.
        basis: The model that the points are for, whose inputs and usual value they are checked against. Or else the
            grid and the window, and then the inputs are those that `train` would take.
        stop: Raise CztrendError for the first problem.
    """
    card, timing = (basis, Timing.of(basis)) if isinstance(basis, Card) else (None, basis)
    joined = join_target(log, target, options)
    audit = Audit(joined.name, [run for run in log.runs if len(run.readings(joined.name)[0])])
    auditor = _Auditor(audit, log, options, timing)
    if audit.runs:
        auditor.check_units(card.value_model.usual_value if card and card.value_model else None)
        auditor.keep_real_points()
    if audit.runs and not audit.problems:
        names = filter(None, map(log.find, card.names)) if card else choose_inputs(log, target=joined.name)[0]
        auditor.check_against_sensors(list(names), joined.doubt)
    audit.ingots = [_describe(audit, i, joined, log.units.get(joined.name, "")) for i in range(len(audit.runs))]
    if stop and audit.problems:
        raise CztrendError(audit.problems[0])
    return audit


class _Auditor:
    """The checks, in the order in which they run."""

    def __init__(self, audit: Audit, log: Log, options: LogOptions, timing: Timing) -> None:
        self.audit, self._notes, self._options, self._timing = audit, log.notes, options, timing
        self._name, self._runs = audit.target, audit.runs

    def _problem(self, kind: str, text: str, unless: str) -> None:
        """Record a problem, unless the user has passed `--confirm` with this kind."""
        if kind not in self._options.confirm:
            self.audit.problems.append(f"{text}. If {unless}, pass --confirm {kind}")

    def check_units(self, usual: float | None) -> None:
        """Compare each ingot's level with the model's, or else with the middle ingot's."""
        levels = [real.level_and_spread(run.readings(self._name)[1]) for run in self._runs]
        steady = [(level, run) for (level, spread), run in zip(levels, self._runs, strict=True) if spread < level / 10]
        if not steady:
            return
        middle, middle_run = sorted(steady, key=lambda pair: pair[0])[(len(steady) - 1) // 2]
        reference, where = (usual, "the model's training") if usual and usual > 0 else (middle, middle_run.name)
        decades = np.log10([level / reference for level, _ in steady])
        if np.abs(decades - decades.round()).max() < _DECADE_TOLERANCE and decades.round().any():
            level, run = steady[np.abs(decades).argmax()]
            self._problem(
                "values",
                f"{self._name} is about {level:.4g} in {run.name} and {reference:.4g} in {where}, as if in another "
                f'unit. Convert it, or state the unit in every file, like "{self._name} [K/cm]"',
                "the values are right",
            )

    def keep_real_points(self) -> None:
        """Leave out failed solves, and the values that were held or interpolated between the real ones."""
        if not self.audit.problems and "values" not in self._options.confirm:
            self._leave_out_strays(np.concatenate([run.readings(self._name)[1] for run in self._runs]))
            self._leave_out_constants()
        name, series = self._name, [run.readings(self._name) for run in self._runs]
        changes = [real.without_repeats(one, run.times[0]) for one, run in zip(series, self._runs, strict=True)]
        knots = None if "dense" in self._options.confirm else real.without_interpolation(changes)
        for run, points in zip(self._runs, knots or changes, strict=True):
            run.joined[name] = points
        if (count := sum(len(times) for times, _ in knots or changes)) < sum(len(times) for times, _ in series):
            how = "interpolated" if knots else "held in steps"
            self._notes.append(f"{name} was {how}, so only its {count:,} real points are used")

    def _leave_out_strays(self, values: np.ndarray) -> None:
        low, high = real.main_range(values)
        distinct = np.unique(values[values != 0])
        if len(strays := distinct[(distinct < low) | (distinct > high)]) > max(_MAX_STRAY_SHARE * len(distinct), 1):
            self._problem(
                "values",
                f"{self._name} has two sets of values: most from {low:.4g} to {high:.4g}, and {len(strays)} others "
                f"such as {strays[0]:.4g}. Give all in one unit, and leave a failed solve's cell empty",
                "all are right",
            )
            return
        for position, run in enumerate(self._runs):
            own = run.readings(self._name)[1]
            self._leave_out(position, (own < low) | (own > high), f"far from the others ({low:.4g} to {high:.4g})")

    def _leave_out_constants(self) -> None:
        """A dense target that changes at most once in a run is a nominal value, or was held from an unknown time."""
        for position, run in enumerate(self._runs):
            times, values = run.readings(self._name)
            is_long = is_dense(usual_step(times), self._timing) and times[-1] - times[0] >= self._timing.window_ms
            if is_long and np.count_nonzero(np.diff(values)) <= 1:
                self._leave_out(position, np.diff(values, prepend=values[0]) == 0, "they stand still")

    def _leave_out(self, position: int, which: np.ndarray, why: str) -> None:
        run = self._runs[position]
        times, values = run.readings(self._name)
        if which.any():
            run.joined[self._name] = times[~which], values[~which]
            self.audit.outliers[position] = np.append(self.audit.outliers.get(position, []), times[which])
            self._notes.append(
                f"{run.name}: left out {which.sum():,} of {len(which):,} values of {self._name} as {why}; the first is "
                f"{values[which][0]:.6g} at {format_stamp(int(times[which][0]))}"
            )

    def check_against_sensors(self, inputs: Sequence[str], doubt: str) -> None:
        """Ask the sensors about the stamps, the ingots and the points. The join's `doubt` stands if they can't tell."""
        series = {i: points for i, run in enumerate(self._runs) if len((points := run.readings(self._name))[0])}
        dense = [points for points in series.values() if is_dense(usual_step(points[0]), self._timing)]
        may_be_filled = real.is_smooth(dense, self._timing.window_ms)
        may_be_shifted = len(dense) < len(series) or has_target_log(self._options) or self._options.target_shift
        has_enough = inputs and sum(len(times) for times, _ in series.values()) >= _MIN_POINTS
        shift = None
        if not may_be_shifted:
            self.audit.stamps = "not checked: the target was logged with the sensors, on their clock"
        if has_enough and (may_be_filled or may_be_shifted):
            fit = SensorFit([self._runs[i] for i in series], inputs, self._name, self._timing)
            if may_be_shifted and "values" not in self._options.confirm:
                for (i, (times, _)), outliers in zip(series.items(), fit.drop_outliers(), strict=True):
                    self._leave_out(i, np.isin(times, outliers), "far from what the sensors show")
            self.audit.held_out = dict(zip(series, fit.held_out(), strict=True))
            shift = fit.true_shift() if may_be_shifted else None
            has_knots = may_be_filled and real.without_interpolation(dense, least_knots=1) is not None
            if may_be_filled and all(fit.misses_the_bends(ms, has_knots=has_knots) for ms in {0, shift or 0}):
                self._problem(
                    "dense",
                    f"{self._name} looks filled in between a few real points: it is smooth to its last digit, and does "
                    "not bend when the inputs do. Give only the solves, and leave the rows between them empty",
                    "every value is real",
                )
            elif may_be_shifted:
                self._check_stamps(shift)
                self._check_points(fit)
        if doubt and shift is None and not self.audit.problems:
            self.audit.problems.append(doubt)
        elif self.audit.stamps == Audit.stamps:
            self._notes.append(f"the stamps of {self._name} were {self.audit.stamps}")

    def _check_stamps(self, shift_ms: int | None) -> None:
        given_ms = self._options.target_shift
        if "stamps" in self._options.confirm or given_ms == 0:
            self.audit.stamps = "confirmed by the user"
            return
        for position, held_out in self.audit.held_out.items():
            # If all the stamps are off, one ingot's own shift is mostly noise around the common one.
            if abs(held_out.shift_ms) > abs(shift_ms or 0) / 2 and held_out.shift_ms != shift_ms:
                self._problem(
                    "stamps",
                    f"the stamps of {self._name} in {self._runs[position].name} are {_off(held_out.shift_ms)} beside "
                    "those of the other ingots, by what the sensors show. Correct them; summer time is a common cause",
                    "they are right",
                )
        if shift_ms:
            remedy = f"Pass {shift_option(shift_ms + (given_ms or 0))}" if self._options.join == "time" else ""
            self._problem(
                "stamps",
                f"the stamps of {self._name} are {'still ' if given_ms else ''}{_off(shift_ms)}, by what the sensors "
                f"show. {remedy or f'Check where {self._options.join} counts from in each file'}",
                "they are right" + (", and the process has such a dead time" if shift_ms < 0 else ""),
            )
        if self.audit.problems:
            self.audit.stamps = "do not fit the sensors"
        elif shift_ms == 0:
            self.audit.stamps = "fit the sensors; an error of up to half an hour may not show"

    def _check_points(self, fit: SensorFit) -> None:
        """Where the sensors explain the other points well, they show another ingot's solves."""
        held_out = self.audit.held_out
        if len(held_out) < MIN_INGOTS or self.audit.problems:
            return
        worst = max(held_out, key=lambda i: held_out[i].error * (len(held_out[i].values) >= _MIN_POINTS / 2))
        is_unexplained = held_out[worst].error > _NO_FIT * real.level_and_spread(held_out[worst].values)[1]
        if is_unexplained and fit.is_spoilt_by(list(held_out).index(worst)):
            self._problem(
                "values",
                f"the points of {self._name} in {self._runs[worst].name} do not follow its sensors, as those of the "
                "other ingots do. Check that they are this ingot's, and their stamps",
                "they are right",
            )


def _off(shift_ms: int) -> str:
    """Say how stamps are off that need `shift_ms` added."""
    return f"about {format_duration(abs(shift_ms))} {'late' if shift_ms < 0 else 'early'}"


def _describe(audit: Audit, position: int, joined: Joined, unit: str) -> IngotPoints:
    run, held_out = audit.runs[position], audit.held_out.get(position)
    times, values = run.readings(audit.target)
    return IngotPoints(
        run=run.name,
        source=joined.sources.get(run.name, ""),
        points=len(values),
        low=float(values.min()) if len(values) else None,
        high=float(values.max()) if len(values) else None,
        unit=unit,
        spacing_ms=round(usual_step(times)),
        outliers=len(audit.outliers.get(position, ())),
        error=held_out.error if held_out and len(audit.held_out) > 1 and len(held_out.values) > 2 else None,
    )
