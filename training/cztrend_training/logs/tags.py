"""Logs with a row for each tag and time, such as WinCC's, become a column for each tag."""

from typing import NamedTuple

import polars as pl

from cztrend_training.logs.options import LogOptions
from cztrend_training.logs.stamps import TIME
from cztrend_training.logs.tables import LINE, Table, column, fold, require_shape

_TAG = r"var ?name|tag([ _]?(name|id))?|name|variable|point|signal|sensor|_field|变量名?|位号|标签"
_VALUE = r"var ?value|_?value|val|real ?value|wert|数?值"
_QUALITY = r"validity|quality([ _]?code)?|status|质量"
_BAD_QUALITY = "bad quality"


class LongForm(NamedTuple):
    tag: str
    value: str
    quality: str | None


def find_long_form(table: Table, options: LogOptions) -> LongForm | None:
    if options.long:
        names = options.long.split(",")
        found = [table.find(name) for name in names]
        if len(found) not in (2, 3) or not (found[0] and found[1] and found[-1]):
            raise table.error(f"--long takes TAG,VALUE or TAG,VALUE,QUALITY out of {', '.join(table.columns)}")
        return LongForm(found[0], found[1], found[2] if len(found) == 3 else None)
    tags, values = table.named_like(_TAG), table.named_like(_VALUE)
    if not (tags and values):
        return None
    return LongForm(tags[0], values[0], next(iter(table.named_like(_QUALITY)), None))


def drop_system_rows(table: Table, form: LongForm) -> None:
    tags = table.frame[form.tag].cast(pl.String)
    table.drop_rows(tags.str.contains(r"^\$.*\$$").fill_null(True), "rows that are no tag's, such as $RT_OFF$")


def _good(table: Table, name: str, given: str | None) -> pl.Series:
    codes = table.frame[name].cast(pl.String).str.to_lowercase().str.replace(r"\.0$", "")
    seen = set(codes.drop_nulls().unique())
    if given:
        good = set(given.lower().split(","))
    elif fold(name) == "validity":
        good = {"1"}
    elif words := {code for code in seen if code.startswith(("good", "ok", "true"))}:
        good = words
    elif opc := {code for code in seen if code.isdigit() and 192 <= int(code) < 256}:
        good = opc
    elif len(seen) <= 1 and not any(code.startswith(("bad", "uncertain")) for code in seen):
        good = seen
    else:
        raise table.error(f"{name} has the codes {', '.join(sorted(seen)[:8])}; say which is good with --good-quality")
    return codes.is_in(list(good)).fill_null(True)


def widen(table: Table, form: LongForm, options: LogOptions, keys: list[str]) -> None:
    """`keys` are the run and furnace columns, which stay."""
    frame = table.frame
    values = frame[form.value]
    if form.quality:
        marker = float("nan") if values.dtype.is_numeric() else _BAD_QUALITY
        good = _good(table, form.quality, options.good_quality)
        values = frame.select(pl.when(good).then(values).otherwise(pl.lit(marker))).to_series()
    tags = frame[form.tag].cast(pl.String)
    spellings = {fold(tag): tag for tag in reversed(tags.unique(maintain_order=True).to_list())}
    require_shape(table.name, frame[TIME].n_unique(), len(spellings))
    tags = tags.replace({tag: spellings[fold(tag)] for tag in tags.unique()})
    narrow = frame.select(TIME, LINE, *map(column, keys), tags.alias("\0tag"), values.alias("\0value"))
    narrow = narrow.with_columns(pl.col(LINE).min().over(TIME))
    table.frame = narrow.pivot("\0tag", index=[TIME, LINE, *keys], values="\0value", aggregate_function="last")
    table.form += f", a row for each of {len(spellings)} tags"
