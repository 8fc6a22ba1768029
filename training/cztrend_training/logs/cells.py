"""What kind of thing a cell of text holds. This only finds the table; reading the values comes later."""

import re
import unicodedata
from collections.abc import Sequence
from enum import IntEnum

import polars as pl

from cztrend.notation.numbers import GUARDED
from cztrend.units import is_unit

# What historians and spreadsheets write in the place of a value.
MARKER = (
    r"(?i)^(bad.*|n/?a|#\W*([^\W\d].*)?|null|none|na[nt]|[-+]?inf|-+|—|\?+|\*+|no data|i/o timeout|comm fail"
    r"|shutdown|calc failed|error|pt created|scan off|intf shut|(over|under) ?range|[-+]?over|burnout|unavailable"
    r"|unknown)$"
)
PLAIN_NUMBER = re.compile(r"[-+]?[0-9]+(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]+)?")
_ANY_NUMBER = r"[-+−–(]?[\d.,'’ ]*\d[.,]?(?:[eEdD][-+]?\d+)?[-)]?\s?(?P<suffix>.*)"
# Looser than the stamps that can be read, so that an unusual one is still taken for data.
_STAMP = (
    r"(^|[\sT_#午]|\d-)\d\d?[:时時]\d\d|^\d{1,4}[-/._年](\d\d?|[A-Za-z]{3})[-/._月]\d{1,4}([^\d.,]|[.]\d\d[.]|,\d\d:|$)"
    r"|^(19|20)\d{6}[T_ -]\d{4}"
)
SPACES = " \t\r\n\u00a0\u3000\0"


class Kind(IntEnum):
    """The kinds of cell. The last two are values."""

    EMPTY = 0
    MARKER = 1
    WORD = 2
    NUMBER = 3
    STAMP = 4


def trim(cells: pl.Series) -> pl.Series:
    """Remove the spaces and the guarding quotes around text, and make empty text null."""
    cells = cells.cast(pl.String)
    if not cells.str.contains(f"^(['={SPACES}]|$)|[{SPACES}]$").any():
        return cells
    return cells.str.strip_chars(SPACES).str.replace(GUARDED, "${1}${2}").replace("", None)


def sample(cells: pl.Series, count: int) -> list[str]:
    """The first cells that are not null, as text."""
    filled = [cell for cell in cells.head(count + 50).to_list() if cell is not None][:count]  # mostly that is enough
    return list(map(str, filled if len(filled) == count else cells.drop_nulls().head(count)))


def kind_of(cell: str) -> Kind:
    """The kind of one trimmed cell."""
    if not cell:
        return Kind.EMPTY
    if PLAIN_NUMBER.fullmatch(cell):
        return Kind.NUMBER
    if re.search(_STAMP, cell):
        return Kind.STAMP
    if re.match(MARKER, cell):
        return Kind.MARKER
    number = re.match(_ANY_NUMBER, unicodedata.normalize("NFKC", cell))
    return Kind.NUMBER if number and (not number["suffix"] or is_unit(number["suffix"])) else Kind.WORD


def usual_kind(kinds: Sequence[Kind]) -> Kind:
    """Whether most of these cells hold words, numbers or stamps. EMPTY if they hold none."""
    words, numbers, stamps = map(kinds.count, (Kind.WORD, Kind.NUMBER, Kind.STAMP))
    if numbers + stamps > words:
        return Kind.NUMBER if numbers > stamps else Kind.STAMP
    return Kind.WORD if words else Kind.EMPTY


def column_kind(cells: pl.Series) -> Kind:
    """The `usual_kind` of a column of any type, by a sample."""
    filled = cells.drop_nulls()
    return usual_kind([kind_of(cell or "") for cell in trim(filled.gather_every(len(filled) // 30 + 1))])
