"""Work out how a CSV file is written: for the log reader, for `init` to put in the settings, and for `check`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC
from typing import Any

from msgspec.structs import replace

from cztrend.config.sources import CsvSource
from cztrend.notation.numbers import SHOWS_MARK
from cztrend.notation.stamps import DATE_ORDERS, likely_orders, split_stamp
from cztrend.payloads.flags import Flags
from cztrend.payloads.headings import TAG_NAME, TIME_NAME, VALUE_NAME, is_named
from cztrend.payloads.rows import DECIMAL_MARKS, NEEDS_DATE_ORDER, RowParser, read_moment, split_line
from cztrend.payloads.survey import Survey
from cztrend.times import DAY_MS, parse_stamp

# The comma comes last, since it may also be the decimal mark.
DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}


def find_delimiter(lines: Sequence[str]) -> str:
    """The delimiter that parts most of the lines that hold digits, or "" if only spaces do."""
    # A delimiter within quotes parts nothing, and neither does one before the milliseconds of "12:40:00;000".
    lines = [re.sub(r'"[^"]*"|:\d\d;\d{3}(?=,[^;]*$)', "x", line) for line in lines if re.search(r"\d", line)]
    for delimiter in DELIMITERS:
        if sum(delimiter in line for line in lines) > 0.6 * len(lines):
            is_decimal_mark = all(re.fullmatch(r"[^,]*( +-?\d+,\d+[^\s,]*)+ *", line) for line in lines)
            return "" if delimiter == "," and is_decimal_mark else delimiter
    return ""


def survey_dialect(first_lines: Sequence[str], last_lines: Sequence[str], modified_ms: int, given: CsvSource) -> Survey:
    """Find the settings that suit a file. What the file does not prove becomes a doubt, and is not guessed.

    Args:
        first_lines, last_lines: The file's start and end, without empty lines.
        modified_ms: When it was last written, which its last row's date should agree with.
        given: The present settings, whose `date_order` and `time_format` are kept.
    """
    if not (delimiter := find_delimiter(last_lines[-1:])):
        return Survey(problems=["the file has no row of several cells yet"])
    width = len(_cells(last_lines[-1], delimiter))
    rows: list[list[str]] = []
    headers: list[list[str]] = []
    for line in (*first_lines, *last_lines):
        if len(cells := _cells(line, delimiter)) >= width:
            (rows if any(_is_stamp(cell, given) for cell in cells) else headers).append(cells)
    if not rows or not headers:
        return Survey(problems=["the file needs a header, and a row with a time; a rare form takes source.time_format"])
    header = max(headers, key=lambda cells: len(set(cells)))  # a title or a row of units says less
    time_places = _time_places(header, rows, given)
    names = [header[i] for i in time_places]
    survey = Survey(settings={"delimiter": delimiter, "time_column": names if len(names) > 1 else names[0]})
    numbers = [cell for cells in rows for i, cell in enumerate(cells) if i not in time_places]
    _add_decimal(survey, numbers)
    _add_date_order(survey, [" ".join(cells[i] for i in time_places) for cells in rows], modified_ms, given)
    long_form = [next((cell for cell in header if is_named(cell, name)), None) for name in (TAG_NAME, VALUE_NAME)]
    if all(long_form):
        survey.settings["tag_column"], survey.settings["value_column"] = long_form
    return survey


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in split_line(line.rstrip(delimiter + " "), delimiter)]


def _stamp(text: str, settings: CsvSource, **changes: Any) -> int | None:
    try:
        return parse_stamp(read_moment(text, replace(settings, **changes)), UTC)
    except (ValueError, OverflowError):
        return None


def _is_stamp(text: str, given: CsvSource) -> bool:
    if len(text) < 6 or not any(letter.isdigit() for letter in text):
        return False
    if re.fullmatch(r"[-+]?\d+[.,]\d+", text):
        return _stamp(text.replace(",", "."), given, decimal="point") is not None
    return any(_stamp(text, given, date_order=order) for order in DATE_ORDERS)


def _time_places(header: list[str], rows: list[list[str]], given: CsvSource) -> list[int]:
    """The column of the stamps, or those of the date and of the time of day."""
    last_row = rows[-1]
    places = [i for i in range(min(len(header), len(last_row))) if _is_stamp(last_row[i], given)] or [0]

    def likelihood(i: int) -> tuple[bool, int]:
        """A column such as the ingot's start date stands still; the clock does not."""
        return is_named(header[i], TIME_NAME) or ":" in last_row[i], len({cells[i] for cells in rows})

    place = max(places, key=likelihood)
    clocks = [i for i, cell in enumerate(last_row[: len(header)]) if (stamp := split_stamp(cell)) and not stamp.date]
    return [place, clocks[0]] if clocks and ":" not in last_row[place] else [place]


def _add_decimal(survey: Survey, cells: list[str]) -> None:
    shown = [name for name, mark in DECIMAL_MARKS.items() if any(re.match(SHOWS_MARK[mark], cell) for cell in cells)]
    has_marks = any(re.fullmatch(r"[-+]?\d+[.,]\d+", cell) for cell in cells)
    if len(shown) == 1:
        survey.settings["decimal"] = shown[0]
    elif shown or (has_marks and survey.settings["delimiter"] != ","):
        survey.doubts.append('the file does not show its decimal mark; set source.decimal to "point" or "comma"')


def _add_date_order(survey: Survey, texts: list[str], modified_ms: int, given: CsvSource) -> None:
    if given.date_order or given.time_format or not NEEDS_DATE_ORDER.match(texts[-1]):
        return
    orders = likely_orders([stamp.date for stamp in map(split_stamp, texts) if stamp])
    if len(orders) > 1:
        last_stamps = {order: _stamp(texts[-1], given, date_order=order) or 0 for order in orders}
        orders = [order for order, stamp in last_stamps.items() if abs(stamp - modified_ms) < 2 * DAY_MS]
    if len(orders) == 1:
        survey.settings["date_order"] = orders[0]
    else:
        survey.doubts.append(f'{texts[-1]} could be day or month first; set source.date_order to "dmy" or "mdy"')


def tags_in(lines: list[str], settings: CsvSource) -> dict[Any, Any]:
    """The newest value of every tag in these lines."""
    if settings.tag_column:
        cells = {cell for line in lines for cell in _cells(line, settings.delimiter)}
        return _read_all(RowParser(settings, {cell: [cell] for cell in cells}), lines)
    finder = RowParser(settings, {})
    _read_all(finder, lines)
    no_tags = {"", *settings.time_columns, *Flags([], None).keys}
    keys = [key for key in finder.headings if key not in no_tags]
    return dict.fromkeys(keys) | _read_all(RowParser(settings, {key: [key] for key in keys}), lines)


def _read_all(parser: RowParser, lines: list[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for line in lines:
        with suppress(ValueError):
            values |= row.values if (row := parser.parse(line)) else {}
    return values
