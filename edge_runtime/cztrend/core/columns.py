"""The columns of a table of readings: a model's inputs in order, and then the phase if there is one."""

from collections.abc import Mapping
from typing import Any

from cztrend.core.readings import BAD, SENTINEL, to_number
from cztrend.errors import CztrendError
from cztrend.model.card import Card
from cztrend.model.phase import Phase
from cztrend.notation.numbers import parse_number
from cztrend.units import Quantity, UnitError, conversion, is_unit

# One reading: a value, or BAD, for some of the columns, by their keys.
Row = dict[str, float]


class Columns:
    """Converts raw values to the numbers that the model learnt. The phase's column is 1 within it and 0 outside.

    Attributes:
        phase: The phase in force, or None.
        phase_key: The key of its column, or "". It is the whole condition, so another condition is another column.
        keys: Of all columns, in order. An input's key is its name.
        names: The tags to read, each once. A compared phase's tag may be an input too.
        measured: The keys of the measurements.
        latched: The keys of the set points and the phase, which may be sent only on change.
        state_names: Their tags.
        interval_ms: The shortest usual time between two readings.
        refusals: By input, why its reading could not be used. The caller clears it.
    """

    def __init__(self, card: Card, phase: Phase | None = None) -> None:
        """`phase` takes the place of the one that the model was trained with."""
        self.phase = phase = phase or card.phase
        if phase and phase.tag in card.names and not phase.compares:
            raise CztrendError(f"the phase tag {phase.tag} is also a model input; name another in [phase]")
        self.phase_key = str(phase or "")
        self.keys = [*card.names, self.phase_key] if phase else card.names
        self.names = list(dict.fromkeys([*card.names, phase.tag] if phase else card.names))
        self.measured = [spec.name for spec in card.inputs if spec.kind == "measurement"]
        self.latched = frozenset(self.keys).difference(self.measured)
        self.state_names = frozenset(self.names).difference(self.measured)
        self.interval_ms = min(spec.interval_ms for spec in card.inputs)
        self.refusals: dict[str, str] = {}
        self._units = {spec.name: spec.unit for spec in card.inputs}
        self._last_phase: tuple[Any, float] = (None, BAD)

    def row(self, values: Mapping[str, Any]) -> Row:
        """Convert raw values by tag name to numbers by key."""
        row = {}
        for name in self._units:
            if name in values:
                raw = values[name]
                row[name] = raw if type(raw) is float and -SENTINEL < raw < SENTINEL else self._number(name, raw)
        if self.phase and (tag := self.phase.tag) in values:
            row[self.phase_key] = self.phase_value(row.get(tag, values[tag]))
        return row

    def has_only_latched(self, row: Row) -> bool:
        """Whether the row only sets the phase or set points. That is no sign that the measurements are coming."""
        return bool(row) and self.latched.issuperset(row) and bool(self.measured)

    def phase_value(self, raw: Any) -> float:
        """Give 1 if the phase tag's raw value is within the phase, 0 if it is outside, and BAD if it is no value."""
        last_raw, value = self._last_phase
        if raw != last_raw or type(raw) is not type(last_raw):
            assert self.phase is not None
            is_word = isinstance(raw, str) and bool(raw.strip()) and not self.phase.compares
            value = float(self.phase.covers(raw)) if is_word or to_number(raw) != BAD else BAD
            self._last_phase = (raw, value)
        return value

    def _number(self, name: str, raw: Any) -> float:
        """Convert one input's reading, which may state a unit, to the model's unit."""
        if isinstance(raw, str) and to_number(raw) == BAD:
            raw = parse_number(raw)
            if not (isinstance(raw, Quantity) and is_unit(raw.unit)):
                return BAD
        if not isinstance(raw, Quantity):
            return to_number(raw)
        try:
            return to_number(conversion(raw.unit, self._units[name], name).apply(to_number(raw)))
        except UnitError as error:
            self.refusals[name] = str(error)
            return BAD
