"""In a text file only its place in the row ties a value to its name. So the rows must be as wide as their header."""

import csv
from collections.abc import Callable

import polars as pl

from cztrend.errors import CztrendError
from cztrend.payloads.headings import is_named
from cztrend_training.logs.cells import Kind, column_kind, trim
from cztrend_training.logs.pace import MAX_LONE_ROWS
from cztrend_training.logs.tables import LINE, Table

# The columns that a logger leaves off its rows until it has something to say.
_REMARK_NAME = (
    r"((user|operator)[ _])?(comment|kommentar|remark|bemerkung|note|event|alarm|message|mark(er)?|end of file|备注)"
    r"s?([ (].*)?"
)
_UNDIVIDED_ROW = r":\d\d(\.\d+)?Z?[;,|\t] ?-?\d+[.,;]\d"


def check_widths(name: str, tables: list[Table], cells: pl.DataFrame, content: bytes, delimiter: str) -> None:
    """Drop the rows that were cut off, and raise an error if values may stand under the wrong names.

    `cells` and `content` are those of the whole file. A row may omit empty cells at its end.
    """
    n_delimiters = cells.height * (cells.width - 1)
    if not cells[:, -1].has_nulls() or (b'"' not in content and content.count(delimiter.encode()) == n_delimiters):
        return  # every row has every field
    if len(undivided := cells[:, 0].str.contains(_UNDIVIDED_ROW).arg_true()) > MAX_LONE_ROWS:
        raise CztrendError(f"{name}: line {undivided[0] + 1} has another delimiter than most; split the file there")
    texts = content.removesuffix(b"\n").split(b"\n")

    def n_fields(line: int) -> int:
        # Counted from the nearer end, as a cell with a line break lies on several lines.
        text = texts[line - 1 if 2 * line < len(cells) else line - 1 - len(cells)].decode().rstrip("\r")
        filled = [i for i, cell in enumerate(cells.row(line - 1), 1) if cell]
        return max([len(next(csv.reader([text], delimiter=delimiter))), *filled])

    for table in tables:
        if table.frame.height > 1:
            _drop_cut_rows(table, cells, n_fields, is_open_ended=not content.endswith(b"\n"))
        if table.frame.height and (table is tables[-1] or Kind.STAMP in map(column_kind, table.frame)):
            _refuse_shifts(table, cells, n_fields)  # settings may be ragged


def _drop_cut_rows(table: Table, cells: pl.DataFrame, n_fields: Callable[[int], int], *, is_open_ended: bool) -> None:
    """A short row was cut off if the file ends in it, or if it is lone and its last cell has lost digits."""
    lines, cut = table.frame[LINE], []
    short = table.frame[1:, -1].is_null().arg_true().to_list()
    for row in short if len(short) <= MAX_LONE_ROWS else short[-1:]:
        above, line = lines[row : row + 2]
        if 0 < (width := n_fields(line)) < n_fields(above):
            whole, last = (cells[i - 1, width - 1] or "" for i in (above, line))
            has_lost_digits = len(short) <= MAX_LONE_ROWS and last.strip("-.").isdigit() and len(last) + 1 < len(whole)
            cut += [line] if has_lost_digits or (is_open_ended and line == len(cells)) else []
    if cut:
        table.drop_rows(lines.is_in(cut), "rows that are cut off")


def _refuse_shifts(table: Table, cells: pl.DataFrame, n_fields: Callable[[int], int]) -> None:
    lines = table.frame[LINE]
    first, last = lines[0], lines[-1]
    rows = cells[lines - 1] if last - first >= len(lines) else cells[first - 1 : last]
    names = cells.row(table.header_line - 1) if table.header_line else ()

    width = n_fields(table.header_line or first)
    surplus = [row for column in rows.get_columns()[width:] for row in trim(column).is_not_null().arg_true()[:1]]
    if surplus:
        advice = "mend it, export with quoted values, or give the line of the names with --header-row"
        raise table.error(f"line {lines[min(surplus)]} has more fields than the header; {advice}")
    widest = max(n_fields(first), n_fields(last), *(i for i, column in enumerate(rows, 1) if column.count()))
    if unused := [name for name in names[widest:] if name and name.strip() and not is_named(name, _REMARK_NAME)]:
        raise table.error(
            f"no row reaches the column {unused[0].strip()}, so the names on line {table.header_line} may be shifted; "
            "put a name that holds the delimiter in quotes, or remove the one that has no column"
        )
    if n_fields(last) < n_fields(first):
        _refuse_lost_column(table)


def _refuse_lost_column(table: Table) -> None:
    """The rows grow shorter. That is no empty cell if the last column's values go on in its neighbour."""
    row = table.frame[:, -1].is_not_null().arg_true().max()
    if isinstance(row, int) and row + 1 < table.frame.height:
        texts = table.frame[row : row + 2, -2:].select(pl.all().cast(pl.String).str.replace(",", "."))
        (neighbour, last), (next_neighbour, _) = texts.cast(pl.Float64, strict=False).to_numpy()
        if 10 * abs(next_neighbour - last) < abs(next_neighbour - neighbour):
            raise table.error("a column is missing from here on; put a line with the new names above it", row + 1)
