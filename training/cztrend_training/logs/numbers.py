"""Turn the columns of a table into numbers, whichever decimal mark and decoration the plant uses."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from cztrend.core.gate import impossible_readings
from cztrend.core.readings import BAD, is_valid
from cztrend.core.result import RESULT_PREFIX
from cztrend.notation.numbers import DIGITS, INNER_SPACE, MARKED_THOUSANDS, NUMBER_WITH_SUFFIX, OTHER_MINUS, SHOWS_MARK
from cztrend.units import UnitError, conversion, is_unit
from cztrend_training.logs.cells import MARKER, trim
from cztrend_training.logs.tables import Table

# What takes the place of a cell whose quality is bad, in a column of text and in one of numbers. No file holds these.
BAD_QUALITY, BAD_QUALITY_NUMBER = "bad quality", 1.234e300
BAD_CELLS = [BAD_QUALITY, str(BAD_QUALITY_NUMBER)]
_SAMPLE_ROWS = 50
# The digits of a cell that holds one number, whatever stands around them.
_DIGITS_IN_CELL = rf"^[^0-9A-Za-z.,]*({DIGITS})(?:[^0-9:][^0-9]*)?$"
# A cell that was meant as a number, unlike a word or a code such as E12.
_LIKE_A_NUMBER = r"^[0-9]+[.,] ?[A-Za-z]|[0-9][.,][0-9]|^[^A-Za-z]*[0-9][^A-Za-z]*$"
# One number with a wrapping that is no sentence and no file's name, as in ~1.5, [1.5] or np.float64(1.5).
_WRAPPED_NUMBER = r"^(?:\D{0,3}|[^\s(\[{=#]*[(\[{=#]\D*)(\d+[.,]\d+)\D{0,3}$"
# So large a share of such cells is no slip: it is a spelling, and may hit just the negative or the large values.
_MAX_UNREAD_SHARE = 0.01
# What recorders write for "no value": nines, the ends of the integer types, and the null value of well logs.
_USUAL_CODE = re.compile(r"9{3,}(\.9*|\.25)?|8888|3276[678]|6553[45]|3276\.[78]|6553\.5|214748364[78]|429496729[45]")


def type_plain_numbers(table: Table, decimal: str | None, labels: Collection[str | None]) -> None:
    """Find the table's decimal mark, and read the columns of plain numbers. The others stay text for now.

    `decimal` is the user's mark, which counts where the table shows none. `labels` stay text: 12.10 is not 12.1.
    """
    texts = [cells for cells in table.frame if cells.dtype == pl.String and cells.name not in labels]
    if not texts:
        return
    sampled = pl.concat(texts).gather_every(table.frame.height // _SAMPLE_ROWS + 1)
    if decimal or not table.decimal or sampled.str.contains(r"\d,\d|^\W*,\d").any():
        shown = _shown_marks(sampled.str.extract(_DIGITS_IN_CELL))
        table.decimal = shown if len(shown) == 1 else decimal or ""
    typed = {cells.name: _as_plain_numbers(cells, table.decimal) for cells in texts}
    table.frame = pl.DataFrame(table.frame.to_dict() | typed)


def _as_plain_numbers(cells: pl.Series, mark: str) -> pl.Series:
    """The column as numbers if it holds nothing else, and else as it is."""
    numbers = _cast(cells, mark)
    return numbers if numbers.null_count() == cells.null_count() else cells


def _cast(cells: pl.Series, mark: str) -> pl.Series:
    """Null for each cell that is no plain number with this decimal mark. While the mark is in doubt, none has one."""
    pointed = cells if mark == "." else cells.str.replace_many([".", ","], ["?", "." if mark else "?"])
    return pointed.cast(pl.Float64, strict=False)


def parse_numbers(table: Table, cells: pl.Series) -> np.ndarray | None:
    """The numbers of shape (n_rows,), with NaN for any cell that is none. None if the column is not numbers."""
    if cells.dtype == pl.String:
        return _parse_text(table, trim(cells))
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        return cells.cast(pl.Float64).to_numpy(writable=True)
    return None


def read_measurements(table: Table, cells: pl.Series) -> np.ndarray | None:
    """Like `parse_numbers`, but only an empty cell is NaN, and one whose value is not valid is BAD."""
    if (values := parse_numbers(table, cells)) is None:
        return None
    good = is_valid(values)
    if (suspects := _suspects(valid := values if good.all() else values[good])).any():
        good[good] = ~impossible_readings(valid, suspects)
    if good.sum() == cells.count():
        return values
    rows = np.flatnonzero(~good & cells.is_not_null().to_numpy())
    texts = trim(cells.gather(rows))
    values[rows[texts.is_not_null().to_numpy()]] = BAD
    other = rows[~texts.is_in(BAD_CELLS).fill_null(True).to_numpy()]
    if len(named := texts.is_in({*table.columns} - {cells.name}).arg_true()) and (valid % 1).any():
        raise table.error("it names the columns in a new order; put a name in the place of its time", rows[named[0]])
    # A tag that is logged less often than the rest may have NaN or NULL in the rows between.
    if len(other) >= good.sum() - 1 and good[other[other > 0] - 1].sum() >= 0.9 * good[:-1].sum() > 0:
        values[other] = np.nan
    elif len(other) and not cells.name.startswith(RESULT_PREFIX):
        example = trim(cells.gather(other[:1]))[0] if cells.dtype == pl.String else cells[int(other[0])]
        table.notes.append(f"{cells.name}: {len(other)} bad values, such as {example!r}, count as missing")
    return values


def _suspects(values: np.ndarray) -> np.ndarray:
    """Mark those of the finite values that look like a code for "no value"."""
    suspects = np.zeros(len(values), bool)
    rest = values
    while len(rest) and (codes := [end for end in (rest.min(), rest.max()) if _could_be_a_code(end, rest)]):
        suspects |= np.isin(values, codes)
        rest = values[~suspects]
    return suspects


def _could_be_a_code(end: float, values: np.ndarray) -> bool:
    """Whether the lowest or the highest value is a usual code, or a whole number of 100 times the others' size."""
    if _USUAL_CODE.fullmatch(f"{abs(end):.10g}" if abs(end) > 1e7 else f"{abs(end):.7g}"):
        return not 0 < end < 9999 or len(np.unique(values)) > 2  # a set point may well go from 0 to 999
    is_unusual = not (-999 < end < 1e6 or end % 1)
    return is_unusual and 0 < 100 * np.abs(values[values != end]).max(initial=0) < abs(end)


def _parse_text(table: Table, cells: pl.Series) -> np.ndarray | None:
    numbers = _cast(cells, table.decimal)
    if cells.filter(numbers.is_null()).str.contains(r"\d").any():
        bare, units = _undecorate(cells)
        mark = _column_mark(table, bare)
        grouped = bare.str.contains(MARKED_THOUSANDS[mark]).fill_null(False)
        bare = bare.str.replace_all("." if mark == "," else ",", "", literal=True).zip_with(grouped, bare)
        numbers = bare.str.replace_many([mark, "d", "D"], [".", "e", "e"]).cast(pl.Float64, strict=False)
        if units.count():
            try:
                numbers = _in_one_unit(table, numbers, units)
            except UnitError:
                seen = ", ".join(units.drop_nulls().unique(maintain_order=True)[:5])
                table.notes.append(f"{cells.name} is not read as numbers, as its unit changes ({seen})")
                return None

    rows = (numbers.is_null() & cells.is_not_null()).arg_true()
    unread = cells.gather(rows)
    rows = rows.filter(unread.str.contains(_LIKE_A_NUMBER) & ~unread.str.contains(MARKER))
    is_a_signal = len(rows) < 10 * numbers.count() or unread.str.extract(_WRAPPED_NUMBER).n_unique() > 20
    if is_a_signal and len(rows) > max(2, _MAX_UNREAD_SHARE * numbers.count()):
        problem = f"{cells[rows[0]]!r} and {len(rows) - 1} more cells of {cells.name} cannot be read as numbers"
        raise table.error(f"{problem}; export plain numbers, or remove that column", rows[0])
    is_text = (~unread.str.contains(MARKER)).sum() > numbers.count()  # a sensor that is mostly dead has markers
    return None if is_text else numbers.to_numpy(writable=True)


def _in_one_unit(table: Table, numbers: pl.Series, units: pl.Series) -> pl.Series:
    """Dashboards change the prefix with the size of the value: 950 W, 1.2 kW. The commonest unit is kept."""
    name = numbers.name
    seen = units.drop_nulls().alias("unit").value_counts().sort("count", "unit", descending=True)["unit"].to_list()
    scales, offsets = zip(*(conversion(unit, seen[0], name) for unit in seen), strict=True)
    if seen[0] in ("K", "G", "m") and (units.is_null() & (numbers != 0)).any():  # beside 950, "1.2 K" is 1200
        raise UnitError(name)
    table.units[name] = seen[0]
    if len(seen) > 1:
        table.notes.append(f"{name}: values in {', '.join(seen[1:])} are converted to {seen[0]}")
    scale = units.replace_strict(seen, scales, default=1.0, return_dtype=pl.Float64)
    return numbers * scale + units.replace_strict(seen, offsets, default=0.0, return_dtype=pl.Float64)


def _column_mark(table: Table, bare: pl.Series) -> str:
    """The decimal mark of one column: the one that it shows, or else the table's."""
    if len(shown := _shown_marks(bare)) == 1:
        return shown
    if table.decimal or not len(rows := bare.str.contains(r"^[-+]?\d+[.,]\d+$").arg_true()):
        return table.decimal or "."
    if shown:
        raise table.error(f"{bare.name} mixes decimal commas and decimal points; export it again")
    problem = f"{bare[rows[0]]} in {bare.name} could have a decimal mark or a thousands separator"
    raise table.error(f"{problem}; pass --decimal comma or --decimal point", rows[0])


def _shown_marks(digits: pl.Series) -> str:
    return "".join(mark for mark, pattern in SHOWS_MARK.items() if digits.str.contains(pattern).any())


def _undecorate(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Mend full-width digits, other minus signs and spaces between thousands. Returns the numbers and their units.

    A word that follows the number in most cells is a unit too, though it is not a known one.
    """
    cells = cells.str.normalize("NFKC").str.replace(OTHER_MINUS, "-${1}${2}${3}")
    cells = cells.str.replace_all(INNER_SPACE, "${1}${2}${3}")
    number = cells.str.extract(f"^{DIGITS}", 0)
    suffixes = cells.str.strip_prefix(number)
    counts = suffixes.drop_nulls().alias("suffix").value_counts(sort=True).head(20).rows()
    units = [suffix for suffix, n in counts if is_unit(suffix) or (suffix[:1] == " " and 2 * n > cells.count())]
    has_unit = suffixes.is_in([unit for unit in units if re.match(NUMBER_WITH_SUFFIX, f"1{unit}")]).fill_null(False)
    return number.zip_with(has_unit, cells), suffixes.str.strip_chars().zip_with(has_unit, cells.clear(len(cells)))
