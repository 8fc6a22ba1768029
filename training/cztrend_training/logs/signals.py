"""Give each signal one name and one unit in all the files of a log: the model's, or else those of most files."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from statistics import mode

import numpy as np
import polars as pl

from cztrend.payloads.headings import find_name, name_key, signal_key
from cztrend.units import Conversion, UnitError, conversion, is_unit
from cztrend_training.logs.tables import Table
from cztrend_training.logs.tagmap import TagMap


def plant_column(table: Table, name: str, tags: TagMap | None) -> str | None:
    """The column of a table that holds a signal: under the plant's tag, if `--tags` has one."""
    wanted = tags.tags[name].columns(name) if tags and name in tags.tags else [name]
    return next(filter(None, map(table.find, wanted)), None)


def rename_tags(table: Table, tags: TagMap | None) -> dict[str, Conversion]:
    """Give the plant's tags their signals' names. Returns the scale and offset that the map declares for them."""
    found = {name: column for name in (tags.tags if tags else ()) if (column := plant_column(table, name, tags))}
    if not tags or not found:
        return {}
    namesakes = set(map(table.find, found))
    renamed: dict[str, pl.Series] = {}
    for cells in table.frame:
        own_name = [] if cells.name in namesakes else [cells.name]  # a namesake is not the signal that is meant
        renamed |= dict.fromkeys([name for name in found if found[name] == cells.name] or own_name, cells)
    table.frame = pl.DataFrame(renamed)
    table.units |= {name: table.units.get(column, "") for name, column in found.items()}
    table.form += f", {len(found)} tags by --tags"
    declared = {name: Conversion(tags.tags[name].scale, tags.tags[name].offset) for name in found}
    return {name: change for name, change in declared.items() if change != Conversion()}


class Signals:
    """The signals that are known so far.

    Attributes:
        units: The unit of each signal for which one is stated.
    """

    def __init__(self, model_units: Mapping[str, str], usual_units: Mapping[str, str]) -> None:
        """A signal that neither of these names takes the name and the unit that come first."""
        known = {**model_units, **usual_units}
        self._model_names, self._names = set(model_units), list(known)
        self.units = {name: unit for name, unit in known.items() if unit}
        self._stated = defaultdict[str, list[tuple[str, str]]](list)  # by signal: each table's column and its unit

    def outvoted(self) -> dict[str, str]:
        """Return the column and the unit that most tables have, for each signal that came first in another unit."""
        usual = {name: mode(stated) for name, stated in self._stated.items() if name not in self._model_names}
        return dict(pair for name, pair in usual.items() if pair[1] != self.units[name])

    def adopt(
        self, table: Table, columns: dict[str, np.ndarray], declared: Mapping[str, Conversion]
    ) -> dict[str, np.ndarray]:
        """Return a table's columns, each of shape (n_rows,), under the known names and in the known units.

        A column with a `declared` scale or offset is in the right unit after that, whatever unit it states.
        """
        adopted = {}
        for column, values in columns.items():
            unit = "" if column in declared else table.units.get(column, "")
            name = self._known_name(column.strip(), unit, table)
            change = declared.get(column) or self._conversion(name, unit, table)
            if unit:
                self._stated[name].append((column.strip(), unit))
            if change != Conversion():
                values = np.where(np.isinf(values), values, change.apply(values))  # BAD stays as it is
            adopted[name] = values
        return adopted

    def _known_name(self, column: str, unit: str, table: Table) -> str:
        """The column "Power (W)" is the known "power [kW]", but "heater (V)" is not "heater (A)"."""
        alike = [name for name in self._names if signal_key(name) == signal_key(column)]
        name = find_name(column, alike)
        if name and name_key(name) == name_key(column):
            return name
        if name and table.find(name) == column:
            with suppress(UnitError):  # a model's input in a wrong unit is refused later, by name
                conversion(unit, "" if name in self._model_names else self.units.get(name, ""))
                return name
        self._names.append(column)
        return column

    def _conversion(self, name: str, unit: str, table: Table) -> Conversion:
        wanted = self.units.setdefault(name, unit) if unit else ""
        try:
            change = conversion(unit, wanted, name)
        except UnitError as error:
            whose = "the model's" if name in self._model_names else "that of another file"
            if name in self._model_names or (is_unit(unit) and is_unit(wanted)):
                advice = "check that it is the right tag, or give it a scale with --tags"
                raise UnitError(f"{table.name}: {error}, {whose}; {advice}") from error
            table.notes.append(f"{error}, {whose}; check that they agree")
            return Conversion()
        if change != Conversion():
            table.notes.append(f"{name} is converted from {unit} to {wanted}")
        return change
