"""Part text whose columns are aligned with spaces."""

import re
from itertools import pairwise
from statistics import mode

import numpy as np
import polars as pl

from cztrend.errors import CztrendError
from cztrend.units import is_unit
from cztrend_training.logs.spans import spans

# Stands for a space that parts no columns, such as the one between a date and its time of day.
_GLUE = "\x1f"
_SPACE_IN_STAMP = (r"(\d[-/.]\d{1,4}) (\d\d?:\d\d)", r"(:\d\d(?:[.,]\d+)?) ([AaPp][Mm]\b)")
_WORD = r'"[^"]*"|[^ ]+'
_PHRASE = r'"[^"]*"|[^ ]+(?: [^ ]+)*'
_VALUE_AT_AN_END = r'^ *"?[-+−]?[.,]?\d|^ *[^ ]*\d:\d\d| [-+−]?[.,]?\d[^ ]* *$'
_SAMPLE_ROWS = 200


def with_tabs(text: str, name: str) -> str:
    """Give the same lines with a tab between the cells. Raises an error for a row whose cells cannot be placed."""
    lines = pl.Series(text.split("\n")).str.replace_all("\t", "  ", literal=True)
    units = "|".join(map(pl.escape_regex, filter(is_unit, set(re.findall(r"\d (\S+)", text[-(2**14) :])))))
    for pattern in (*_SPACE_IN_STAMP, *([rf"((?:^| )[-+]?[\d.,]*\d) ((?:{units})(?:  |$))"] if units else [])):
        lines = lines.str.replace_all(pattern, f"${{1}}{_GLUE}${{2}}")
    words = lines.str.extract_all(_WORD)
    counts, is_data = words.list.len().to_numpy(), lines.str.contains(_VALUE_AT_AN_END).to_numpy()
    if not len(data_rows := np.flatnonzero(is_data)):
        return text
    sample = data_rows[len(data_rows) // 4 :: len(data_rows) // _SAMPLE_ROWS + 1]
    columns = _columns(lines.gather(sample).to_list())
    width = max(len(columns), mode(counts[sample].tolist()))

    parted = words.list.join("\t").to_list()
    whole_rows = np.flatnonzero(is_data & (counts == width))
    for row in np.flatnonzero((counts > 0) & ((counts != width) | ~is_data)).tolist():
        cells = _cells(lines[row], columns, width, is_data=bool(is_data[row]))
        is_inside = len(whole_rows) > 0 and whole_rows[0] - 1 <= row < whole_rows[-1]
        if cells is None and is_inside and counts[row] > 1 and (is_data[row] or counts[row] > width):
            raise CztrendError(
                f"{name}: line {row + 1} has {counts[row]} words for {width} columns, and they are not aligned; "
                "put names that hold spaces in quotes, or export with commas or tabs between the columns"
            )
        parted[row] = "\t".join(cells or [lines[row].replace('"', "")])
        if len(whole_rows) and row > whole_rows[0] and not is_data[row]:  # a new header is only as wide as its names
            parted[row] = parted[row].rstrip("\t")
    return "\n".join(parted).replace(_GLUE, " ")


def _columns(lines: list[str]) -> list[slice]:
    """The stretches of characters between those that are blank in every line."""
    used = np.zeros(max(map(len, lines)), bool)
    for line in lines:
        for word in re.finditer(_WORD, line):
            used[word.start() : word.end()] = True
    return spans(used)


def _cells(line: str, columns: list[slice], width: int, *, is_data: bool) -> list[str] | None:
    """Part a header, or a row with cells that are empty or hold spaces. None if there is no safe way."""
    phrases, words = list(re.finditer(_PHRASE, line)), list(re.finditer(_WORD, line))
    if len(phrases) == width:
        return [phrase[0] for phrase in phrases]
    if len(columns) == width:
        # The cells may all start, or all end, exactly where their columns do.
        starts, stops = [span.start for span in columns[1:]], [span.stop for span in columns]
        if {*starts} <= {word.start() for word in words[1:]}:
            return [line[start:stop].strip(" ") for start, stop in pairwise([0, *starts, len(line)])]
        if {*stops} <= {word.end() for word in words}:
            return [line[start:stop].strip(" ") for start, stop in pairwise([0, *stops[:-1], len(line)])]
        if len(phrases) > 1 or (is_data and len(words) < width):
            placed: list[list[str]] = [[] for _ in columns]
            for word in words:  # a phrase stays whole, unless it reaches into several columns
                phrase = next((phrase for phrase in phrases if word.start() < phrase.end()), word)
                piece = word if (_overlaps(phrase, columns) > 0).sum() > 1 else phrase
                placed[_overlaps(piece, columns).argmax()].append(word[0])
            if all(placed) or len(words) != width:
                return [" ".join(parts) for parts in placed]
    return [word[0] for word in words] if len(words) == width else None


def _overlaps(piece: re.Match[str], columns: list[slice]) -> np.ndarray:
    """For each column, the number of characters in common, or minus the distance."""
    return np.array([min(piece.end(), span.stop) - max(piece.start(), span.start) for span in columns])
