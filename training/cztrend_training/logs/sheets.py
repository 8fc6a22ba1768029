"""Of the sheets or tables in one file, read those that hold readings, and skip events, limits and settings."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from cztrend.errors import CztrendError
from cztrend.payloads.headings import FURNACE_NAME, RUN_NAME, TAG_NAME, TIME_NAME, VALUE_NAME, is_named, name_key
from cztrend_training.logs.cells import Kind, column_kind
from cztrend_training.logs.clocks import NoTimeError
from cztrend_training.logs.runs import Run
from cztrend_training.logs.tables import Table, is_nameless

# A table with less than this share of another's size is small beside it.
_SMALL = 0.1
_FEW_ROWS = 10

# A table's runs, or the reason why it is skipped.
Outcome = list[Run] | str
Reader = Callable[[Table], list[Run]]


class _Outline:
    """What a glance at a table shows."""

    def __init__(self, table: Table) -> None:
        labels = table.named_like(f"{RUN_NAME}|{FURNACE_NAME}")
        kinds = {name: column_kind(table.frame[name]) for name in table.columns if name not in labels}
        numbers = [name for name, kind in kinds.items() if kind == Kind.NUMBER and not is_named(name, TIME_NAME)]
        self.table, self.signals, self.size = table, set(map(name_key, numbers)), len(numbers) * table.frame.height
        self.has_time = Kind.STAMP in kinds.values() or bool(table.named_like(TIME_NAME))
        is_long = self.has_time and bool(table.named_like(TAG_NAME) and table.named_like(VALUE_NAME))
        self.is_mostly_numbers = is_long or len(numbers) > list(kinds.values()).count(Kind.WORD)


def read_wanted(tables: Sequence[Table], read: Reader, *, chosen: bool) -> Iterator[tuple[Table, Outcome]]:
    """Yield each table of a file with its outcome.

    The main table is the largest one of numbers. One with a time comes first, unless it is small beside another.
    `chosen` says that the user named these sheets, so that a small one is wanted too.
    """
    yield from ((table, "it holds no table of readings") for table in tables if _is_prose(table))
    if len(tables := [table for table in tables if not _is_prose(table)]) < 2:
        yield from ((table, read(table)) for table in tables)
        return
    outlines = [_Outline(table) for table in tables]
    enough = _SMALL * max(outline.size for outline in outlines if outline.is_mostly_numbers or outline is outlines[0])
    main = max(outlines, key=lambda one: (one.has_time and one.size > enough, one.is_mostly_numbers, one.size))
    for outline in outlines:
        yield outline.table, read(outline.table) if outline is main else _read_other(outline, main, read, chosen)


def _is_prose(table: Table) -> bool:
    """A few lines of prose, as in a README, give a table without names."""
    has_names = not all(map(is_nameless, table.columns))
    return len(table.columns) < 2 or table.frame.height < (1 if has_names else 3)


def _read_other(outline: _Outline, main: _Outline, read: Reader, chosen: bool) -> Outcome:
    is_wanted = chosen or 2 * len(outline.signals & main.signals) >= len(outline.signals)
    if not outline.signals or not (is_wanted or outline.is_mostly_numbers):
        return "it holds mostly text"
    if not outline.has_time and (main.has_time or not is_wanted):
        return "it has no time column"
    try:
        runs = read(outline.table)
    except CztrendError as error:
        if not isinstance(error, NoTimeError) and (chosen or outline.table.frame.height > _FEW_ROWS):
            raise
        return f"it cannot be read ({error})"
    # A few results of a solver have fractions. A few codes of events have none.
    has_fractions = any((values[np.isfinite(values)] % 1).any() for run in runs for values in run.columns.values())
    is_codes = outline.size < _SMALL * main.size and not has_fractions
    return "it holds only a few whole numbers" if is_codes and not is_wanted else runs
