"""Choose the names and the units among the rows that stand above a table's data.

A table's `shape` is the usual `Kind` of each of its columns, shape (n_columns,).
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cztrend.payloads.headings import TAG_NAME, TIME_NAME, UNIT_NAME, VALUE_NAME, is_named, name_key
from cztrend.units import is_unit
from cztrend_training.logs.cells import Kind

_LIKE_A_UNIT = re.compile(r"[\[(].{1,12}[\])]|-|\w{0,3}[°%]\w{0,3}")


class Row(NamedTuple):
    """One row of a file, with the text and the kind of each cell."""

    line: int
    cells: list[str]
    kinds: list[Kind]


class Header(NamedTuple):
    """What stands above a table. `names` and `units` go with the columns, and may be ""."""

    line: int  # of the names, or 0 if there are none
    names: list[str]
    units: list[str]
    settings: list[list[str]]  # the rows above the names, without their empty cells

    @property
    def title(self) -> str:
        """What a short row just above the names calls the table: "heater" for `Tag: heater`, and "" for `Page 2`."""
        row = self.settings[-1] if self.settings else []
        if not 0 < len(row) <= 2 or re.search(r"(?i)\b(page|seite)\b|页|\d:\d\d", " ".join(row)):
            return ""
        return re.sub(rf"(?i)^({TAG_NAME}) ?[:=] ?", "", row[-1])

    def repeats(self, earlier: "Header") -> bool:
        """Whether it only says again what an earlier header said, as on each page of a report."""
        is_alike = (self.names, self.title) == (earlier.names, earlier.title)
        return is_alike and (self.units == earlier.units or not any(self.units))

    def names_by_title(self) -> list[str]:
        """Of several tables with the columns "Time" and "Value", each holds the tag that its title names."""
        values = [name for name in self.names if is_named(name, VALUE_NAME)]
        if len(values) != 1 or not self.title or any(is_named(name, TAG_NAME) for name in self.names):
            return self.names
        return [self.title if name in values else name for name in self.names]


def find_header(above: Sequence[Row], shape: np.ndarray, named_line: int | None) -> Header:
    """Choose the row of names, unless the user gave its line, and a row of units."""
    blank = [""] * len(shape)
    candidates = [row for row in above if row.line == named_line] or [row for row in above if _could_name(row, shape)]
    if not candidates:
        return Header(0, blank, blank, [])
    names = max(candidates, key=lambda row: _rank(row, above, shape))
    unit_rows = [row for row in above if row is not names and _unit_share(row, shape) > 0.5]
    units = [cell.strip("[]() -") for cell in unit_rows[-1].cells] if unit_rows else blank
    higher = [row for row in above if row.line < names.line]
    return Header(names.line, _with_tags(names, higher), units, [list(filter(None, row.cells)) for row in higher])


def _could_name(row: Row, shape: np.ndarray) -> bool:
    filled = np.array(row.kinds, bool)
    # A title has a single cell, and so has the header of a single column.
    names_one_column = (filled == (shape == Kind.NUMBER)).all() and (shape[0] == Kind.STAMP or filled[0])
    covers_values = 2 * filled[shape >= Kind.NUMBER].sum() >= max((shape >= Kind.NUMBER).sum(), 1)
    return bool(covers_values and (len({*row.cells} - {""}) > 1 or names_one_column))


def _rank(row: Row, above: Sequence[Row], shape: np.ndarray) -> tuple[float, ...]:
    """How much a row looks like the names. The earlier criteria decide; of equal rows the first counts."""
    used, kinds = np.flatnonzero(shape), np.array(row.kinds)
    names = {name_key(row.cells[i]) for i in np.flatnonzero((shape == Kind.NUMBER) & (kinds < Kind.NUMBER))} - {""}
    unit_share = _unit_share(row, shape)
    n_labels = is_named(row.cells[0], TAG_NAME) + 2 * any(is_named(cell, TIME_NAME) for cell in row.cells)
    # Settings lie further up, parted from the table by blank or short rows.
    rows_below = sum(other.line > row.line and any(other.cells[i] for i in used[1:]) for other in above)
    adjoins_data = rows_below == above[-1].line - row.line
    n_values, n_spare = (kinds[used] >= Kind.NUMBER).sum(), np.count_nonzero(kinds[shape == Kind.EMPTY])
    # A logger that is set up anew writes its names again, with some in other columns.
    below = (pair for other in above if other.line > row.line for pair in zip(row.cells, other.cells, strict=True))
    is_current = not any(name_key(new) in names and name_key(new) != name_key(old) for old, new in below)
    return unit_share <= 0.5, is_current, len(names), -n_values, n_labels, -unit_share, adjoins_data, -int(n_spare)


def _unit_share(row: Row, shape: np.ndarray) -> float:
    """The share of the cells above numbers that look like units. It is 1 for a row that is labelled "Unit"."""
    if is_named(row.cells[0].strip("#: "), UNIT_NAME) and not any(is_named(cell, TIME_NAME) for cell in row.cells):
        return 1
    cells = [row.cells[i] for i in np.flatnonzero(shape == Kind.NUMBER) if row.cells[i]]
    return sum(is_unit(cell) or bool(_LIKE_A_UNIT.fullmatch(cell)) for cell in cells) / max(len(cells), 1)


def _with_tags(names: Row, higher: Sequence[Row]) -> list[str]:
    """The names, where each of several columns called "Value" takes the tag that stands above it or to its left."""
    generic = [i for i, cell in enumerate(names.cells) if is_named(cell, VALUE_NAME)]
    for row in reversed(higher if len(generic) > 1 else []):
        tags = {i: next(filter(None, reversed(row.cells[: i + 1])), "") for i in generic}
        if len({*tags.values()} - {""}) == len(tags):
            return [tags.get(i, cell) for i, cell in enumerate(names.cells)]
    return names.cells
