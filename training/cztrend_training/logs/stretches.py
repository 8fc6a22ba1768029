"""Find the stretches of data rows among a file's cells. Rows of words, such as a header, part them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from cztrend.notation.numbers import GUARDED
from cztrend_training.logs.cells import PLAIN_NUMBER, SPACES, Kind, kind_of, sample, usual_kind
from cztrend_training.logs.header import Row

# Fewer rows of numbers than these are taken for settings, unless they are the last or have the main table's names.
_MIN_ROWS, _MIN_STAMPED_ROWS = 10, 2
# Steps of the golden ratio spread a sample evenly, and unlike a fixed stride they meet every tag of a long table.
_SAMPLE_PLACES = np.arange(21) * 0.618034 % 1
_PLAIN_VALUE = rf"^ *({PLAIN_NUMBER.pattern} *$|[0-9]{{4}}-[0-9]|.*?[ T][0-9][0-9]?:[0-9][0-9])"


class SortedRows(NamedTuple):
    """The positions of a file's rows, by what they hold."""

    filled: np.ndarray  # anything
    values: np.ndarray  # a number or a stamp
    words: np.ndarray  # several words, and no value


class Stretch(NamedTuple):
    """Successive rows of data. `shape` is the usual `Kind` of each column, shape (n_columns,)."""

    rows: slice
    shape: np.ndarray


def read_row(cells: pl.DataFrame, position: int) -> Row:
    """One row, with its cells trimmed."""
    texts = [(cell or "").strip(SPACES) for cell in cells.row(position)]
    texts = [re.sub(GUARDED, r"\1\2", text) if text.startswith(("'", "=")) else text for text in texts]
    return Row(position + 1, texts, list(map(kind_of, texts)))


def sort_rows(cells: pl.DataFrame) -> SortedRows:
    """Tell the rows apart. Mostly the first column shows a value, so that few rows must be read cell by cell."""
    doubtful = np.arange(cells.height)
    for column in cells:
        doubtful = doubtful[~column.gather(doubtful).str.contains(_PLAIN_VALUE).fill_null(False).to_numpy()]
        if len(doubtful) < _MIN_ROWS:
            break
    highest_kind, is_words = np.full(cells.height, Kind.NUMBER), np.zeros(cells.height, bool)
    for position in doubtful.tolist():
        kinds = read_row(cells, position).kinds
        highest_kind[position] = max(kinds)
        is_words[position] = max(kinds) == Kind.WORD and kinds.count(Kind.WORD) > 1
    return SortedRows(*map(np.flatnonzero, (highest_kind, highest_kind >= Kind.NUMBER, is_words)))


def find_stretches(cells: pl.DataFrame, rows: SortedRows) -> Iterator[Stretch]:
    """Cut the rows of values wherever words stand between them, and yield the pieces that are no settings."""
    pieces = [piece for piece in np.split(rows.values, rows.values.searchsorted(rows.words)) if len(piece)]
    headings = [_words_above(cells, rows, piece[0]) for piece in pieces]
    longest = np.argmax([len(piece) for piece in pieces]) if len(rows.values) > _MIN_ROWS else None
    main_words = set() if longest is None else set(headings[longest]) - {None}
    last_heading = None
    for piece, heading in zip(pieces, headings, strict=True):
        if heading != last_heading:  # each page of a report has the shape of the first
            sampled = set(piece[(_SAMPLE_PLACES * len(piece)).astype(int)].tolist())
            kinds = [read_row(cells, position).kinds for position in sampled]
            is_of_main_table = len(main_words.intersection(heading)) > 1 and kinds[0][0] >= Kind.NUMBER
            if not (_is_enough_data(kinds, len(piece)) or is_of_main_table or piece is pieces[-1]):
                continue
            last_heading, shape = heading, _shape(cells[piece[0] : piece[-1] + 1], kinds)
            mostly_fits = sum(_fits(row, shape) for row in kinds) >= len(kinds) / 2
        # Settings and statistics hold values too, and may touch the data at either end.
        first = _first_that_fits(cells, piece, shape) if mostly_fits else piece[0]
        last = _first_that_fits(cells, piece[::-1], shape) if mostly_fits else piece[-1]
        yield Stretch(slice(first, last + 1), shape)


def _words_above(cells: pl.DataFrame, rows: SortedRows, position: int) -> tuple[str | None, ...]:
    n_above = rows.words.searchsorted(position)
    return cells.row(rows.words[n_above - 1]) if n_above else ()


def _is_enough_data(sampled: list[list[Kind]], n_rows: int) -> bool:
    with_numbers = [kinds for kinds in sampled if Kind.NUMBER in kinds]
    n_stamped = sum(Kind.STAMP in kinds for kinds in with_numbers)
    return n_stamped >= _MIN_STAMPED_ROWS or n_rows - (len(sampled) - len(with_numbers)) >= _MIN_ROWS


def _shape(cells: pl.DataFrame, sampled: list[list[Kind]]) -> np.ndarray:
    shape = np.array([usual_kind(column) for column in zip(*sampled, strict=True)])
    for i in np.flatnonzero(shape == Kind.EMPTY).tolist():  # the sample may miss a tag that is seldom logged
        shape[i] = usual_kind([kind_of(cell.strip(SPACES)) for cell in sample(cells.to_series(i), 3)])
    return shape


def _first_that_fits(cells: pl.DataFrame, positions: np.ndarray, shape: np.ndarray) -> int:
    return int(next((i for i in positions if _fits(read_row(cells, i).kinds, shape)), positions[0]))


def _fits(kinds: list[Kind], shape: np.ndarray) -> bool:
    """Whether a row has a stamp where the data have one. Without stamps it needs numbers, and no label like "Max"."""
    pairs = list(zip(shape.tolist(), kinds, strict=True))
    if any(usual == Kind.STAMP for usual, _ in pairs):
        return (Kind.STAMP, Kind.STAMP) in pairs
    word_for_number = Kind.NUMBER, Kind.WORD
    return pairs[0] != word_for_number and pairs.count((Kind.NUMBER, Kind.NUMBER)) > pairs.count(word_for_number)
