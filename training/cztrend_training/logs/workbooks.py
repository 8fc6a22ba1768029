"""Read the tables of an Excel or ODS workbook."""

import io
import logging
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import fastexcel
import polars as pl

from cztrend.errors import CztrendError
from cztrend.payloads.headings import name_key
from cztrend_training.logs.layout import find_tables
from cztrend_training.logs.options import LogOptions
from cztrend_training.logs.stretches import find_stretches, sort_rows
from cztrend_training.logs.tables import Table, require_shape, require_size

_HEAD_ROWS = 50
_HARD_SPACE = "\u00a0".encode()
# A column that holds both words and numbers comes as text, with nine decimals at most.
_MAYBE_ROUNDED = r"^-?(0|0\.\d{7,})$"
logging.getLogger("fastexcel").setLevel(logging.ERROR)  # it warns of each empty column


def read_workbook(name: str, content: bytes, options: LogOptions) -> Iterator[Table]:
    """Yield the tables of the chosen sheets, and an empty one for a sheet that has none."""
    book, heads = _open(name, content)
    wanted = {name_key(part) for part in (options.sheet, *options.sheet.split(","))} if options.sheet else None
    sheets = [sheet for sheet in book.sheet_names if wanted is None or name_key(sheet) in wanted]
    if not sheets:
        raise CztrendError(f"{name} has no sheet {options.sheet} for --sheet; it has {', '.join(book.sheet_names)}")
    for sheet in sheets:
        label = f"[{sheet}]" if len(book.sheet_names) > 1 else ""
        cells = _cells(name + label, book, heads, sheet)
        tables = find_tables(name + label, cells, "Excel", options.header_row) if cells.width else []
        yield from (replace(table, source=name, sheet=label) for table in tables or [Table(name, pl.DataFrame(), "")])


def _open(name: str, content: bytes) -> tuple[fastexcel.ExcelReader, fastexcel.ExcelReader]:
    """The workbook, and a copy with only the first rows of each sheet: fastexcel parses all of a sheet for any row."""
    if not content.startswith(b"PK"):
        book = fastexcel.read_excel(content)
        return book, book
    packed, whole, heads = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO(), io.BytesIO()
    require_size(name, sum(member.file_size for member in packed.infolist()))
    with zipfile.ZipFile(whole, "w") as whole_archive, zipfile.ZipFile(heads, "w") as head_archive:
        for member in packed.namelist():
            xml = packed.read(member)
            # fastexcel takes errors such as #DIV/0!, and words such as n/a, for empty cells. They are bad readings.
            if b"#" in xml:
                xml = xml.replace(b' t="e"', b' t="str"').replace(b">#N/A<", b">#N/A" + _HARD_SPACE + b"<")
            if "sharedStrings" in member:
                xml = re.sub(rb"(?i)>(n/?a|nan|null|none)(?=<)", rb"\g<0>" + _HARD_SPACE, xml)
            whole_archive.writestr(member, xml)
            head = re.match(rb"(?s)(?>.*?</row>){%d}" % _HEAD_ROWS, xml) if "worksheets" in member else None
            head_archive.writestr(member, head[0] + b"</sheetData></worksheet>" if head else xml)
    return fastexcel.read_excel(whole.getvalue()), fastexcel.read_excel(heads.getvalue())


def _cells(name: str, book: fastexcel.ExcelReader, heads: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    """Every cell as text. fastexcel is slow to write numbers as text, so the data are read with their types."""
    head = _head(heads, sheet)
    n_above = next((int(stretch.rows.start) for stretch in find_stretches(head, sort_rows(head))), 0)
    load = partial(book.load_sheet, sheet, header_row=None, skip_rows=n_above, schema_sample_rows=None)
    try:
        loaded = load()
    except fastexcel.UnsupportedColumnTypeCombinationError:
        loaded = load(dtypes="string")
    require_shape(name, loaded.height, loaded.width)
    if n_above and head.width < loaded.width:  # the copy lacks columns, perhaps on the left
        head = _head(book, sheet)
    typed = loaded.to_polars()
    body = pl.DataFrame([_as_text(column) for column in typed])
    mixed = [column.name for column in typed if column.dtype == pl.String and column.str.contains(_MAYBE_ROUNDED).any()]
    for label, exact in zip(mixed, load(dtypes="float").to_polars()[mixed] if mixed else [], strict=True):
        is_rounded = (exact != body[label].cast(pl.Float64, strict=False)).fill_null(False)
        body = body.with_columns(_as_text(exact).zip_with(is_rounded, body[label]))
    return pl.concat([head[:n_above], body]) if n_above else body


def _head(book: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=_HEAD_ROWS, dtypes="string").to_polars()


def _as_text(cells: pl.Series) -> pl.Series:
    """A column as a text file would hold it."""
    if cells.dtype == pl.Duration:
        return cells.dt.total_milliseconds().cast(pl.String) + " ms"
    if cells.dtype in (pl.Float64, pl.Boolean):
        return cells.cast(pl.Float64).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String).str.strip_prefix("1899-12-31 ")  # the date of a bare time
