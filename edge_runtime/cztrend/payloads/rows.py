"""The lines of a CSV file become tags' values, under the header that came last."""

import csv
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from cztrend.config.sources import CsvSource
from cztrend.core.readings import Bad
from cztrend.notation.numbers import parse_number
from cztrend.notation.stamps import DAY_NUMBERS, SPREADSHEET_ORIGIN_MS, parse_written_stamp
from cztrend.notation.zones import column_zone
from cztrend.payloads.flags import Flags
from cztrend.payloads.headings import UNIT_NAME, is_named, name_key, signal_key
from cztrend.payloads.stamps import StampReader
from cztrend.payloads.survey import Absent
from cztrend.units import Quantity, is_unit, split_name

DECIMAL_MARKS = {"point": ".", "comma": ","}
# A date whose form does not show its order, even if its numbers happen to: 13/01/2027, but not 13.01.2027.
NEEDS_DATE_ORDER = re.compile(r"(?!\d\d?\.\d\d?\.\d{4})\d\d?[-/._]\d\d?[-/._]\d")
_ISO_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)?")
_UNIX_EPOCH = datetime(1970, 1, 1)
_FIRST_EPOCH_S = 5e8  # of 1985


def split_line(line: str, delimiter: str) -> list[str]:
    """Split one line into its cells. A cell may be quoted, but holds no line break."""
    if '"' not in line:
        return line.split(delimiter)
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(str(error)) from None


def read_moment(text: str, settings: CsvSource) -> datetime | float:
    """Read a cell as a datetime or an epoch number, by the log reader's rules. Raises ValueError otherwise."""
    if settings.time_format is None and _ISO_STAMP.fullmatch(text):
        return datetime.fromisoformat(text)
    if not settings.date_order and not settings.time_format and NEEDS_DATE_ORDER.match(text):
        raise ValueError(f"{text!r} could be day or month first; set source.date_order")
    try:
        written = parse_written_stamp(text, settings.date_order, settings.time_format)
    except ValueError:
        number = parse_number(text, DECIMAL_MARKS[settings.decimal])
        if DAY_NUMBERS.start < number < DAY_NUMBERS.stop:
            return _UNIX_EPOCH + timedelta(milliseconds=SPREADSHEET_ORIGIN_MS, seconds=round(number * 86_400))
        if _FIRST_EPOCH_S < number < math.inf:
            return number
        raise
    return written.ms if written.zoned else _UNIX_EPOCH + timedelta(milliseconds=written.ms)


def _places(key: str, cells: list[str]) -> list[int]:
    """The columns with this heading: exactly, or else in any letter case, or else with another unit."""
    for form in (str, name_key, signal_key):
        if places := [i for i, cell in enumerate(cells) if form(cell) == form(key)]:
            break
    return places


class Row(NamedTuple):
    """One line of data."""

    values: dict[str, Any]
    time: int


class _Header(NamedTuple):
    """Where the cells that we read lie."""

    width: int
    time: list[int]
    columns: dict[str, int]  # of each wanted key, or of `tag_column` and `value_column`
    flags: dict[str, int]
    units: list[str]  # of each column, from its heading or from a row of units
    unit_column: int | None  # with a row for each tag
    unreadable: dict[str, Bad]  # the wanted keys that have no column, or several


class RowParser:
    """Reads a file's lines in order.

    Attributes:
        error: Why no rows can be read under the present header, or "".
        headings: The cells of that header.
        stamps: The reader of the rows' times.
    """

    def __init__(self, settings: CsvSource, wanted: Mapping[str, Sequence[str]]) -> None:
        """`wanted` gives the inputs that each column feeds, or each tag if there is a `tag_column`."""
        self._settings, self._wanted = settings, wanted
        self._mark = DECIMAL_MARKS[settings.decimal]
        long_form = [settings.tag_column, settings.value_column] if settings.tag_column else []
        self._keys: list[str] = [key for key in long_form if key] or list(wanted)
        self._flags = Flags([*self._keys, *settings.time_columns], settings.quality)
        self._time_headings = set(map(name_key, settings.time_columns))
        self._key_headings = set(map(signal_key, self._keys))
        self.stamps = StampReader(column_zone(" ".join(settings.time_columns), settings.zone()))
        self.forget_header()

    def forget_header(self) -> None:
        """Begin another file."""
        self._header: _Header | None = None
        self.headings: list[str] = []
        self._units_above: list[str] = []
        self.error = (
            f"no line is a header with the column {' and '.join(self._settings.time_columns)}; "
            "check source.time_column, source.delimiter and source.encoding"
        )

    def may_hold_header(self, text: str) -> bool:
        """A quick test of many lines at once."""
        folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
        return any(heading in folded for heading in self._time_headings | self._key_headings)

    def parse(self, line: str) -> Row | None:
        """Return a line's values. A header, and a line that is empty or stands above one, give None.

        Raises ValueError for any other line that is not a whole row.
        """
        cells = split_line(line, self._settings.delimiter)
        if self._header is None:
            if not self._take_header(cells):
                self._units_above = _units_in(cells)
            return None
        try:
            return self._row(cells, self._header)
        except ValueError:
            if not "".join(cells).strip() or self._take_header(cells):
                return None
            if units := _units_in(cells):
                self._header = self._header._replace(units=_either(self._header.units, units))
                return None
            raise

    def _take_header(self, cells: list[str]) -> bool:
        """If the cells are a header, read the rows after it accordingly."""
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        headings = list(map(name_key, cells))
        if not self._time_headings.issubset(headings):
            # A header whose time has a new name may have moved its other columns too.
            is_header = len(self._key_headings.intersection(map(signal_key, cells))) >= max(2, len(self._keys) // 2)
            if is_header:
                self.forget_header()
            return is_header
        columns: dict[str, int] = {}
        unreadable: dict[str, Bad] = {}
        for key in self._keys:
            if len(places := _places(key, cells)) == 1:
                columns[key] = places[0]
            else:
                unreadable[key] = Absent(f"the file's header has {len(places) or 'no'} columns named {key}")
        if self._settings.tag_column and unreadable:
            self._header, self.error = None, next(iter(unreadable.values())).reason
            return True
        time = [headings.index(name_key(name)) for name in self._settings.time_columns]
        flags = {cell: i for i, cell in enumerate(cells) if cell in self._flags.keys}
        units = _either([split_name(cell)[1] for cell in cells], self._units_above)
        unit_column = next((i for i, cell in enumerate(cells) if is_named(cell, UNIT_NAME)), None)
        self._header = _Header(len(cells), time, columns, flags, units, unit_column, unreadable)
        self.headings, self.error, self._units_above = cells, "", []
        return True

    def _row(self, cells: list[str], header: _Header) -> Row:
        if len(cells) < header.width or "".join(cells[header.width :]).strip():
            raise ValueError(f"it has {len(cells)} cells, and the header {header.width}")
        time = self.stamps.read(read_moment(" ".join(cells[i].strip() for i in header.time), self._settings))
        flagged = self._flags.find({key: cells[i].strip() or None for key, i in header.flags.items()})
        values: dict[str, Any] = {}
        if self._settings.tag_column:
            tag_key, value_key = self._keys
            tag = cells[header.columns[tag_key]].strip()
            unit = split_name(tag)[1] if header.unit_column is None else cells[header.unit_column].strip()
            texts = {tag: (cells[header.columns[value_key]], unit)}
            flagged = {None: next(iter(flagged.values()))} if flagged else {}  # any flag is about the row's one value
        else:
            texts = {key: (cells[i], header.units[i]) for key, i in header.columns.items()}
            values = {name: bad for key, bad in header.unreadable.items() for name in self._wanted[key]}
        for key, (text, unit) in texts.items():
            value = (flagged and (flagged.get(None) or flagged.get(key))) or self._value(text.strip(), unit)
            if value is not None:
                for name in self._wanted.get(key, ()):
                    values[name] = value
        return Row(values, time)

    def _value(self, text: str, unit: str) -> Any:
        """A number, or else text such as a phase's name. An empty cell says nothing."""
        if not text:
            return None
        try:
            number = float(text if self._mark == "." else text.replace(".", "?").replace(",", "."))
        except ValueError:
            number = parse_number(text, self._mark)
        if math.isnan(number) or "_" in text:
            return text
        return Quantity(number, unit) if is_unit(unit) and not isinstance(number, Quantity) else number


def _units_in(cells: list[str]) -> list[str]:
    """The cells without their brackets if they are a row of units, and else []."""
    units = [cell.strip("[]() ") for cell in cells]
    return units if 2 * sum(map(is_unit, units)) >= max(sum(map(bool, units)), 1) else []


def _either(first: list[str], second: list[str]) -> list[str]:
    return [unit or other for unit, other in zip(first, [*second, *[""] * len(first)], strict=False)]
