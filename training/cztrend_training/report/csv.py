"""Frames as CSV that a spreadsheet opens as plain data."""

import sys
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from cztrend.files import FORMULA_STARTS, inert, replacing


def _as_text(name: str, kind: pl.DataType) -> pl.Expr:
    """Give a column the spelling of `cztrend.files.write_csv`."""
    column = pl.col(name)
    if kind == pl.String:
        is_formula = column.str.head(1).is_in(list(FORMULA_STARTS))
        return pl.when(is_formula).then("'" + column).when(column != "").then(column).alias(name)
    if kind == pl.Boolean:
        return column.replace_strict({True: "True", False: "False"})
    return column


def as_csv(frame: pl.DataFrame, *, header: bool = True) -> bytes:
    """Times must be in UTC. Null is an empty cell, and text that starts like a formula gets an apostrophe before it."""
    cells = frame.select(_as_text(name, kind) for name, kind in frame.schema.items()).rename(
        lambda name: str(inert(name))
    )
    return cells.write_csv(include_header=header, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ").encode()


def write_frames(path: Path | None, frames: Iterable[pl.DataFrame]) -> None:
    """Write frames with the same columns as one CSV file, whole or not at all, or else to standard output."""
    parts = (as_csv(frame, header=not position) for position, frame in enumerate(frames))
    if path is None:
        sys.stdout.buffer.writelines(parts)
        sys.stdout.buffer.flush()
    else:
        with replacing(path) as scratch, scratch.open("wb") as file:
            file.writelines(parts)
