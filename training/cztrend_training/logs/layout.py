"""Find the tables among a file's cells by their data rows, whatever stands above, below and between them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from cztrend.errors import CztrendError
from cztrend.payloads.headings import TIME_NAME, is_named, name_key
from cztrend_training.logs.cells import Kind
from cztrend_training.logs.header import Header, find_header
from cztrend_training.logs.stretches import SortedRows, find_stretches, read_row, sort_rows
from cztrend_training.logs.tables import Table, make_table

_MAX_ROWS_ABOVE = 200


class _Block(NamedTuple):
    """Where one table lies. `pieces` has the rows under each repeat of its header."""

    shape: np.ndarray
    header: Header
    pieces: list[slice]


def find_tables(name: str, cells: pl.DataFrame, form: str, header_row: int | None) -> list[Table]:
    """Cut the tables out of a text file or a sheet, from top to bottom.

    `cells` are text, with a row for each line that the user's editor shows. `header_row` is the line of the first
    table's names, if the user gave it.
    """
    rows = sort_rows(cells)
    if header_row:
        if header_row - 1 not in rows.filled:
            raise CztrendError(f"{name}: line {header_row} is blank, so it cannot be the --header-row")
        rows = SortedRows(
            rows.filled[rows.filled >= header_row - 1], rows.values[rows.values >= header_row], rows.words
        )
    blocks = _find_blocks(cells, rows, header_row)
    below = rows.filled[rows.filled >= blocks[-1].pieces[-1].stop] if blocks else rows.filled
    tables: list[Table] = []
    for _, header, pieces in blocks:
        lines = np.concatenate([np.arange(piece.start, piece.stop) for piece in pieces]) + 1
        columns = pl.concat(cells[piece] for piece in pieces).get_columns()
        names = header.names_by_title() if len(blocks) > 1 else header.names
        table = make_table(name, columns, names, f"{form}, data from line {lines[0]}", lines, header.units)
        table.part = f"[line {lines[0]}]" if len(blocks) > 1 else ""
        table.header_line, table.settings = header.line, header.settings
        around = [*range(header.line or pieces[0].start, pieces[0].start), *below[-_MAX_ROWS_ABOVE:]]
        table.remarks = [" ".join(filter(None, row)) for row in (*header.settings, *map(cells.row, around))]
        if tables:  # what the file has stated holds until it states something else
            table.settings, table.zones = header.settings or tables[-1].settings, tables[-1].zones
        passed = rows.values[(rows.values >= header.line) & (rows.values < pieces[0].start)]
        if header.line and len(passed):
            table.notes.append(f"skipped {len(passed)} rows between the names and the data, from line {passed[0] + 1}")
        tables.append(table)
    if blocks and len(below):
        tables[-1].notes.append(f"skipped the rows below the table, from line {below[0] + 1}")
    return tables


def _find_blocks(cells: pl.DataFrame, rows: SortedRows, header_row: int | None) -> list[_Block]:
    """Give each stretch of data its header, and join those that are pieces of one table."""
    blocks: list[_Block] = []
    top = 0  # the first row after the stretch before
    for piece, shape in find_stretches(cells, rows):
        between = rows.filled[slice(*rows.filled.searchsorted([top, piece.start]))]
        above = [read_row(cells, position) for position in between[-_MAX_ROWS_ABOVE:]]
        block = _Block(shape, find_header(above, shape, header_row), [piece])
        if blocks and block.header.repeats(blocks[-1].header):
            blocks[-1].pieces.append(piece)
        elif not blocks or _starts_a_table(block, blocks[-1], after_blank_line=top not in between):
            blocks.append(block)
        else:  # the remark stays among the rows, and is judged as one of them
            blocks[-1].pieces.append(slice(top, piece.stop))
        top = piece.stop
    return blocks


def _starts_a_table(block: _Block, previous: _Block, *, after_blank_line: bool) -> bool:
    """Whether the words above a block are its header, and not a remark in the middle of the table before."""
    names, known = block.header.names, {name_key(name) for name in previous.header.names if name}
    changes = [{new, old} for new, old in zip(block.shape, previous.shape, strict=True) if new != old]
    has_other_columns = any(Kind.STAMP in change or Kind.EMPTY not in change for change in changes)
    has_known_name = any(name_key(name) in known or is_named(name, TIME_NAME) for name in names)
    names_every_number = all(names[i] for i in np.flatnonzero(block.shape == Kind.NUMBER))
    return has_other_columns or has_known_name or (after_blank_line and names_every_number)
