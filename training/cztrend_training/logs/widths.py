"""In a text file only its place in the row ties a value to its name. So the rows must be as wide as their header."""

from collections.abc import Callable

import polars as pl

from cztrend.errors import CztrendError
from cztrend.payloads.headings import is_named
from cztrend_training.logs.cells import trim
from cztrend_training.logs.pace import MAX_LONE_ROWS
from cztrend_training.logs.tables import LINE, Table

# The columns that a logger leaves off its rows until it has something to say.
_REMARK_NAME = r".*(comment|kommentar|remark|bemerkung|note|event|alarm|error|message|mark|end of file|备注).*"
_UNDIVIDED_ROW = r":\d\d(\.\d+)?Z?[;,|\t] ?-?\d+[.,;]\d"


def refuse_other_delimiter(name: str, cells: pl.DataFrame) -> None:
    """Raise an error if many rows of a file have their time and their values all in the first cell."""
    if (
        cells[:, -1].has_nulls()
        and len(undivided := cells[:, 0].str.contains(_UNDIVIDED_ROW).arg_true()) > MAX_LONE_ROWS
    ):
        raise CztrendError(f"{name}: line {undivided[0] + 1} has another delimiter than most; split the file there")


def check_widths(table: Table, cells: pl.DataFrame, n_fields: Callable[[int], int]) -> None:
    """Raise an error if a table's values may stand under the wrong names. A row may omit empty cells at its end.

    `cells` are those of the whole file, and `n_fields` counts the fields on one of its lines.
    """
    lines = table.frame[LINE]
    first, last = lines[0], lines[-1]
    rows = cells[lines - 1] if last - first >= len(lines) else cells[first - 1 : last]
    names = cells.row(table.header_line - 1) if table.header_line else ()
    if not rows.to_series(-1).has_nulls() and names and names[-1]:
        return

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
