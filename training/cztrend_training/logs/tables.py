"""A table: named columns, as they stood in a file or a frame."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from cztrend.errors import CztrendError
from cztrend.payloads.headings import find_name, is_named, name_key
from cztrend.units import split_name
from cztrend_training.logs.cells import PLAIN_NUMBER, sample, trim

MAX_FILE_BYTES = 2 * 2**30
MAX_COLUMNS = 2000
MAX_VALUES = 500_000_000

# The reader's own columns have names that no file can give.
LINE = "\0line"  # each row's line in the file, for messages
TIME = "\0time"  # milliseconds


@dataclass
class Table:
    """One table of a file, on its way to becoming runs. The steps of reading change it in place.

    Attributes:
        source: The file.
        frame: The columns, with LINE and later TIME. Words are trimmed, and an empty cell is null.
        form: How the file was understood, for `profile`.
        sheet, part: Which sheet it is, and which table there, in brackets. Each is "" if there is only one.
        decimal: The decimal mark, or "" if it is in doubt.
        keys: The columns that tell interleaved series apart: the furnace, the ingot and the tag.
        units: The unit of each column that states one.
        header_line: The line of the names, or 0.
        settings: The rows above the names, without their empty cells.
        remarks: All other text around the table, a line each. It may state the zone.
        zones: What the file has said of its time zone so far. Its tables share the list.
        left_out: The columns that are no measurements, each with the reason.
        notes: Whatever was skipped or assumed.
    """

    source: str
    frame: pl.DataFrame
    form: str
    sheet: str = ""
    part: str = ""
    decimal: str = "."
    keys: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    header_line: int = 0
    settings: list[list[str]] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    zones: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.source + self.sheet + self.part

    @property
    def columns(self) -> list[str]:
        """The names of the file's own columns."""
        return [name for name in self.frame.columns if name[0] != "\0"]

    def find(self, wanted: str) -> str | None:
        """The table's own spelling of a column's name, if it has that column."""
        return find_name(wanted, self.columns)

    def require(self, wanted: str, role: str) -> str:
        """Like `find`, but raises an error that says what the column was wanted for."""
        if found := self.find(wanted):
            return found
        raise self.error(f"it has no column {wanted} for {role}; it has {', '.join(self.columns)}")

    def named_like(self, pattern: str) -> list[str]:
        """The columns whose names match a pattern of `headings`."""
        return [name for name in self.columns if is_named(name, pattern)]

    def put(self, name: str, cells: pl.Series | pl.Expr) -> None:
        """Replace a column, or add one."""
        self.frame = self.frame.with_columns(cells.alias(name))

    def by_series(self, expression: pl.Expr, times: pl.Series | None = None) -> pl.Series:
        """Work an expression out for each series. `times` stand in for TIME."""
        frame = self.frame if times is None else self.frame.with_columns(times.alias(TIME))
        return frame.select(expression.over(self.keys) if self.keys else expression).to_series()

    def series_rows(self) -> list[np.ndarray]:
        """The positions of each series' rows."""
        if not self.keys:
            return [np.arange(self.frame.height)]
        numbered = self.frame[self.keys].with_row_index(LINE)
        return [part[LINE].to_numpy().astype(int) for part in numbered.partition_by(self.keys)]

    def put_units_in_cells(self, values: str, units: str) -> None:
        """Write each row's unit after its number, where `parse_numbers` will read and convert it."""
        cells = trim(self.frame[values])
        has_unit = cells.str.contains(r"\d$") & self.frame[units].is_not_null()
        self.put(values, (cells + " " + self.frame[units].cast(pl.String)).zip_with(has_unit.fill_null(False), cells))

    def error(self, problem: str, row: int | None = None) -> CztrendError:
        """An error that names this table, and the line of the row at this position."""
        return CztrendError(f"{self.name}: {'' if row is None else f'line {self.frame[LINE][int(row)]}: '}{problem}")

    def drop_rows(self, unwanted: pl.Series, what: str) -> None:
        """Remove the rows that are marked true, and note how many of `what` they were."""
        if len(lines := self.frame[LINE].filter(unwanted)):
            self.notes.append(f"skipped {len(lines)} {what}, the first on line {lines[0]}")
            self.frame = self.frame.filter(~unwanted)


def column_name(text: str) -> str:
    """A name that Polars will not take for a pattern, as it would "*" or "^a$". Spaces do not count in a name."""
    return f"{text} " if text == "*" or text.startswith("^") else text


def is_nameless(name: str) -> bool:
    """Whether `make_table` made this name up."""
    return re.fullmatch(r"column_\d+", name) is not None


def require_size(name: str, n_bytes: int) -> None:
    """Refuse a file that is past the limit."""
    if n_bytes > MAX_FILE_BYTES:
        raise CztrendError(f"{name} holds more than {MAX_FILE_BYTES >> 30} GiB; split it into a file for each run")


def require_shape(name: object, rows: int, columns: int) -> None:
    """Refuse a table that is past the limits."""
    if columns > MAX_COLUMNS:
        raise CztrendError(f"{name} has {columns} columns and the limit is {MAX_COLUMNS}; export fewer tags")
    if rows * columns > MAX_VALUES:
        raise CztrendError(f"{name} has more than {MAX_VALUES:,} values; split it into a file for each run")


def make_table(
    source: str,
    columns: Sequence[pl.Series],
    names: Sequence[str],
    form: str,
    lines: np.ndarray | None = None,
    units: Sequence[str] = (),
) -> Table:
    """Name the columns, trim their words, and drop blank rows and columns.

    `names` and `units` go with `columns` by position, and may be "". `lines` are the rows' numbers in the file.
    """
    labels = [column_name(" ".join(name.replace("\0", "").split())) or f"column_{i}" for i, name in enumerate(names, 1)]
    repeats = Counter(map(name_key, labels))
    table = Table(source, pl.DataFrame(), form)
    kept: dict[str, pl.Series] = {}
    for i, (label, cells) in enumerate(zip(labels, columns, strict=True)):
        kind, cells = cells.dtype, cells.alias(label)
        if kind.is_nested() or kind in (pl.Binary, pl.Object):
            table.notes.append(f"skipped the column {label}, which holds neither numbers nor text")
            continue
        # Numbers are many, and are trimmed only if they cannot be read as they are.
        is_words = kind == pl.String and not PLAIN_NUMBER.fullmatch("".join(sample(cells, 1)))
        cells = trim(cells) if is_words or kind in (pl.Categorical, pl.Enum) else cells
        if not names[i] and not cells.count():
            continue
        unit = split_name(label)[1] or (units[i] if units else "")
        if repeats[name_key(label)] > 1:  # no twin may pass for the one that a model asks for
            table.notes.append(f"column {i + 1} shares the name {label}, and is read as {label} #{i + 1}")
            label = f"{label} #{i + 1}"
        kept[label] = cells
        table.units |= {label: unit} if unit else {}
    if kept:
        table.frame = pl.DataFrame({LINE: np.arange(len(cells)) + 1 if lines is None else lines} | kept)
        if all(cells.has_nulls() for cells in kept.values()):
            table.frame = table.frame.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))
    return table
