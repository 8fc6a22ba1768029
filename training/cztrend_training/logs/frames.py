"""Take a pandas or Polars frame as a table. pandas is never imported: only the caller's frame is used."""

from typing import Any

import polars as pl

from cztrend_training.logs.tables import Table, make_table, require_shape


def is_frame(source: object) -> bool:
    """Whether this is a frame of pandas or Polars."""
    return isinstance(source, pl.DataFrame | pl.LazyFrame) or (hasattr(source, "iloc") and hasattr(source, "columns"))


def read_frame(frame: Any, name: str, form: str = "Polars frame") -> Table:
    """Copy a frame into a table called `name`. A pandas index becomes a column, unless it only counts the rows."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        if isinstance(frame, pl.LazyFrame):
            require_shape(name, frame.select(pl.len()).collect().item(), len(frame.collect_schema()))
            frame = frame.collect()
        while nested := [cells.name for cells in frame if cells.dtype == pl.Struct]:
            frame = frame.with_columns(pl.col(label).name.prefix_fields(f"{label}.") for label in nested).unnest(nested)
        require_shape(name, *frame.shape)
        return make_table(name, frame.get_columns(), frame.columns, form)

    require_shape(name, *frame.shape)
    names, columns = [], []
    for level, label in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        only_counts_rows = label is None and values.dtype.kind in "iu" and not (values > 10**9).any()
        if not only_counts_rows and label not in list(frame.columns):
            names.append("" if label is None else str(label))
            columns.append(_from_pandas(values.to_series()))
    for label, values in frame.items():
        names.append(" ".join(map(str, label)) if isinstance(label, tuple) else str(label))
        columns.append(_from_pandas(values))
    return make_table(name, columns, names, "pandas frame")


def _from_pandas(values: Any) -> pl.Series:
    """Convert one column through NumPy, since Polars' own conversion needs pyarrow. NaN is an empty cell."""
    kind = values.dtype.kind
    if kind == "M":
        zoned = values.dt.tz is not None
        stamps = pl.Series((values.dt.tz_convert(None) if zoned else values).to_numpy("datetime64[us]"))
        return stamps.dt.replace_time_zone("UTC") if zoned else stamps
    if kind == "m":
        return pl.Series(values.to_numpy("timedelta64[us]"))
    if kind in "iub" and not values.hasnans:
        return pl.Series(values.to_numpy())
    if kind in "iubf":
        return pl.Series(values.to_numpy("float64", na_value=float("nan")), nan_to_null=True)
    cells = [None if missing else str(cell) for cell, missing in zip(values, values.isna(), strict=True)]
    return pl.Series(cells, dtype=pl.String)
