"""Read the tables of a text file."""

import csv
import io
import re
from itertools import islice

import polars as pl

from cztrend.errors import CztrendError
from cztrend.notation.text import decode_text
from cztrend.payloads.dialect import DELIMITERS, find_delimiter
from cztrend_training.logs.aligned import with_tabs
from cztrend_training.logs.layout import find_tables
from cztrend_training.logs.tables import MAX_VALUES, Table, require_shape
from cztrend_training.logs.widths import check_widths

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252", "gb18030"]
_SAMPLE_LINES = 40
# Settings and names mostly lie within this many rows.
_HEAD_ROWS = 100


def read_text(name: str, content: bytes, encoding: str, header_row: int | None) -> list[Table]:
    """Find the tables in what `as_utf8` gave."""
    if not re.search(rb"\d", content):
        return []
    lines = [line.decode(errors="ignore").rstrip("\r") for line in _sample_lines(content)]
    if all(re.fullmatch(r'"([^"]|"")*"|', line) for line in lines):  # a spreadsheet took each row for one cell
        content = re.sub(rb'(?m)^"|"(?=\r?$)|"(")', rb"\1", content)
        lines = [line[1:-1].replace('""', '"') for line in lines]
    delimiter = find_delimiter(lines)
    form = f"{encoding}, {DELIMITERS.get(delimiter, 'aligned with spaces')}"
    if not delimiter:
        content, delimiter = with_tabs(content.decode().replace("\r", ""), name).encode(), "\t"
    if (separator := delimiter.encode()) + b' "' in content[: 2**16]:
        content = re.sub(re.escape(separator) + b' +"', separator + b'"', content)
    try:
        cells = _parse(name, content, delimiter, _HEAD_ROWS)
    except pl.exceptions.ComputeError:
        cells = _parse(name, content, delimiter, len(content))
    tables = find_tables(name, cells, form, header_row)
    for table in tables:
        table.decimal = "" if delimiter == ";" else "."
    check_widths(name, tables, cells, content, delimiter)
    return tables


def as_utf8(name: str, content: bytes, encoding: str | None) -> tuple[bytes, str]:
    """The text in UTF-8 with LF or CRLF line ends, and the encoding that it had."""
    if encoding or not content.isascii() or b"\0" in content[:1024]:  # UTF-16 has zeros
        import chardet  # slow to import, and most logs are ASCII

        guess = encoding or chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=2**32)["encoding"]
        encoding = guess or "utf-8"
        try:
            content = decode_text(content, encoding).encode()
        except (UnicodeError, LookupError) as error:
            raise CztrendError(
                f"{name} cannot be read as {encoding} ({error}); unpack it, or name its --encoding"
            ) from error
    return re.sub(rb"\r(?!\n)", b"\n", content) if b"\r" in content else content, encoding or "utf-8"


def _sample_lines(content: bytes) -> list[bytes]:
    """Lines from the last three quarters of the text, or the first ones with digits if those are too few."""
    places = (len(content) * i // _SAMPLE_LINES for i in range(_SAMPLE_LINES // 4, _SAMPLE_LINES))
    starts = {content.rfind(b"\n", 0, place) + 1 for place in places}
    lines = [content[start : start + 2**16].partition(b"\n")[0] for start in starts]
    if sum(bool(re.search(rb"\d", line)) for line in lines) < 3:
        return [match[0] for match in islice(re.finditer(rb"(?m)^[^\d\n]*\d.*", content), 200)]
    return lines


def _parse(name: str, content: bytes, delimiter: str, n_head: int) -> pl.DataFrame:
    """Returns every cell as text.

    Polars fails on a stray quote, such as the inch mark in a setting, and on a row that is wider than it expects.
    So the first `n_head` rows are measured and quoted anew for it.
    """
    file = io.BytesIO(content)
    reader = csv.reader(map(bytes.decode, islice(file, 2 * n_head)), delimiter=delimiter, skipinitialspace=True)
    head: list[list[str]] = []
    for row in islice(reader, n_head):
        head += [row, *[[]] * (reader.line_num - len(head) - 1)]  # a cell may hold line breaks
    width = max(1, *map(len, head))
    require_shape(name, content.count(b"\n") if len(content) > MAX_VALUES // width else 0, width)
    head[0] += [""] * (width - len(head[0]))
    quoted = io.StringIO()
    csv.writer(quoted, delimiter=delimiter, lineterminator="\n").writerows(head)
    if (new_head := quoted.getvalue().encode()) != content[: file.tell()]:
        content = new_head + memoryview(content)[file.tell() :]
    empty = "" if b'"' in content else None
    return pl.read_csv(content, has_header=False, separator=delimiter, infer_schema=False, null_values=empty)
