"""Finds a table's time column and reads it as UTC milliseconds, or says which option would settle it."""

import calendar
import re
from collections.abc import Sequence
from datetime import date

import numpy as np
import polars as pl

from cztrend.times import DAY_MS, epoch_unit_ms, format_stamp, parse_duration
from cztrend_training.logs.numbers import Numbers
from cztrend_training.logs.options import LogOptions
from cztrend_training.logs.tables import LINE, Table, column, fold

TIME = "\0time"
TIME_NAME = r"(.*[ _])?(time|timestamp|date|datetime|stamp|ts|t|epoch|zeit|datum|elapsed)([ _(\[].*)?|.*(时间|日期).*"

_HOUR_MS = 3_600_000
_MAX_YEARS_FROM_MEDIAN = 10
_EXCEL_EPOCH_DAYS = 25_569
_DATE = r"(?:\d{1,4}[-/.年 ]+(?:\d\d?|[A-Za-z]{3,9})[-/.月 ]+\d{1,4}日?|[A-Za-z]{3,9}\.? \d{1,2},? \d{4}|\d{8})"
_CLOCK = r"(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?\s*(?<half>[AaPp][Mm])?"
_ZONE = r"\s*(?<utc>Z|UTC|GMT)?(?:(?<sign>[-+])(?<zone_h>\d\d):?(?<zone_m>\d\d)?)?"
_PATTERN = rf"^(?:[A-Za-z]{{3,9}}, )?(?<date>{_DATE})(?:(?:T|_|,?\s+){_CLOCK}{_ZONE})?$"
_MONTHS = {name.casefold(): i for i, name in enumerate(calendar.month_abbr) if name}


class Stamps:
    """Adds TIME to a table, oldest row first, and removes the columns that it came from."""

    def __init__(self, table: Table, options: LogOptions, series_keys: Sequence[str]) -> None:
        """`series_keys` are the columns, such as the tag, that tell interleaved series apart."""
        self._table, self._options, self._keys = table, options, list(series_keys)
        self.kind = "none"  # or "zoned", "naive", "elapsed"

    def apply(self, *, required: bool = True) -> None:
        table = self._table
        source = self._find()
        if source is None:
            if self._options.interval:
                self._set(self._within_series(pl.int_range(pl.len())) * self._options.interval)
                self.kind = "elapsed"
            elif required:
                raise table.error(
                    "no column holds dates and times. If its rows are evenly spaced, say how far with "
                    "--interval (such as --interval 1min)"
                )
            return
        self._set(self._read(source))
        table.frame.drop_in_place(source)
        self._drop_unstamped()
        self._refuse_far_stamps()
        steps = table.frame.select(self._within_series(pl.col(TIME).diff())).to_series()
        if (steps < 0).sum() > 2 * (steps > 0).sum():
            table.frame = table.frame.reverse()
            table.form += ", newest first"
        if self.kind == "naive":
            self._localise()

    def _set(self, stamps: pl.Series | pl.Expr) -> None:
        self._table.frame = self._table.frame.with_columns(stamps.cast(pl.Int64, strict=False).alias(TIME))

    def _within_series(self, expression: pl.Expr) -> pl.Expr:
        return expression.over([column(key) for key in self._keys]) if self._keys else expression

    def _find(self) -> str | None:
        table, named = self._table, self._options.time_column
        if named:
            found = table.find(named)
            if found is None:
                raise table.error(f"it has no column {named} for --time-column; it has {', '.join(table.columns)}")
            return self._with_clock(found)
        timely = table.named_like(TIME_NAME)
        dated = [name for name in table.columns if self._is_dated(table.frame[name])]
        # A column such as the ingot's start date stands still; the clock does not.
        if dated:
            return self._with_clock(max(dated, key=lambda name: table.frame[name].head(5000).n_unique()))
        for name in timely:
            values = Numbers(table, self._options.decimal).read(table.frame[name])
            if (
                values is not None
                and np.isfinite(values).any()
                and self._number_unit(name, values[np.isfinite(values)])
            ):
                return name
        return None

    @staticmethod
    def _is_dated(series: pl.Series) -> bool:
        if series.dtype != pl.String:
            return series.dtype in (pl.Datetime, pl.Date) and not series.is_null().all()
        sample = series.drop_nulls().head(50)
        dated = sample.str.contains(_PATTERN) & ~sample.str.contains(r"^\d+$|^\d{1,3}([. ]\d{3})+$")
        return 2 * dated.sum() > len(sample)

    def _with_clock(self, name: str) -> str:
        """Join a column of bare dates with the one that holds the time of day."""
        frame = self._table.frame
        if not self._is_dated(frame[name]):
            return name
        dates = frame[name].head(5000).cast(pl.String).str.replace(r" 00:00:00(\.0+)?$", "")
        if dates.str.contains(":").any():
            return name
        for other in self._table.columns:
            if other != name and frame[other].dtype in (pl.String, pl.Time, pl.Datetime):
                clock = frame[other].cast(pl.String).str.replace(r"^1899-12-3\d ", "")  # Excel's bare time
                if clock.drop_nulls().head(50).str.contains(f"^{_CLOCK}{_ZONE}$").mean() == 1:
                    day = frame[name].cast(pl.String).str.replace(r" 00:00:00(\.0+)?$", "")
                    self._table.frame = frame.with_columns((day + " " + clock).alias(name))
                    self._table.frame.drop_in_place(other)
                    break
        return name

    def _number_unit(self, name: str, values: np.ndarray) -> tuple[float, int, str] | None:
        """Milliseconds per unit, the offset to 1970, and the kind, if the name or the size tells."""
        middle = float(np.median(values))
        if 5e8 < middle < 1e20 and 5e11 < middle * epoch_unit_ms(middle) < 5e12:
            return epoch_unit_ms(middle), 0, "zoned"
        unit = self._options.time_unit
        if not unit and (said := re.search(r"[ _(\[](ms|s|sec|seconds|min|minutes|h|hours)[)\]]?$", fold(name))):
            unit = said[1] if said[1] in ("ms", "min") else "min" if said[1] == "minutes" else said[1][0]
        if unit:
            return parse_duration(f"1{unit}"), 0, "elapsed"
        if 30_000 < values.min() <= values.max() < 80_000 and (values % 1 != 0).mean() > 0.5:
            return DAY_MS, -_EXCEL_EPOCH_DAYS * DAY_MS, "naive"
        return None

    def _read(self, name: str) -> pl.Series:
        series = self._table.frame[name]
        self._table.form += f", time from {name}"
        self._source = series
        if series.dtype in (pl.Datetime, pl.Date):
            self.kind = "zoned" if getattr(series.dtype, "time_zone", None) else "naive"
            return (series.cast(pl.Datetime("us")) if series.dtype == pl.Date else series).dt.epoch("ms")
        if self._is_dated(series):
            return self._parse(series)
        values = Numbers(self._table, self._options.decimal).read(series)
        unit = None
        if values is not None and np.isfinite(values).any():
            unit = self._number_unit(name, values[np.isfinite(values)])
        if values is None or unit is None:
            raise self._table.error(f"{name} holds no dates; if it counts elapsed time, give its --time-unit")
        scale, offset, self.kind = unit
        # A spreadsheet's day number is seldom saved precisely enough to tell fractions of a second.
        grain = 1000 if offset else 1
        return pl.Series(np.round((values * scale + offset) / grain) * grain).fill_nan(None)

    def _parse(self, series: pl.Series) -> pl.Series:
        parts = series.str.extract_groups(_PATTERN).struct.unnest()

        def number(name: str) -> pl.Expr:
            return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

        half = pl.col("half").str.to_lowercase()
        hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "pm"))
        zone = (number("zone_h") * 60 + number("zone_m")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
        valid = (hour <= 24) & (number("minute") < 60) & (number("second") < 61)
        seconds = pl.when(valid).then((hour * 60 + number("minute") - zone) * 60 + number("second"))
        clock = parts.select((seconds * 1000).round().cast(pl.Int64)).to_series()
        zoned = (parts["utc"].is_not_null() | parts["sign"].is_not_null()).filter(parts["hour"].is_not_null())
        if zoned.any() and not zoned.all():
            raise self._table.error(f"only some stamps in {series.name} have a UTC offset; export them all alike")
        self.kind = "zoned" if zoned.any() else "naive"
        return self._dates(parts["date"], clock)

    def _dates(self, texts: pl.Series, clock: pl.Series) -> pl.Series:
        """Read each distinct date under every order of day, month and year that it allows."""
        distinct = texts.drop_nulls().unique(maintain_order=True).to_list()
        orders = [self._options.date_order] if self._options.date_order else ["dmy", "mdy", "ymd"]
        if len(orders) > 1 and re.fullmatch(r"\d\d?\.\d\d?\.\d{4}", distinct[0]):
            orders = ["dmy"]  # no locale writes month.day.year
        readings = {order: tuple(_day_number(text, order) for text in distinct) for order in orders}
        fewest = min(days.count(None) for days in readings.values())
        candidates = {days: order for order, days in readings.items() if days.count(None) == fewest}
        stamps = {
            order: texts.replace_strict(distinct, days, default=None, return_dtype=pl.Int64) * DAY_MS + clock
            for days, order in candidates.items()
        }
        if len(stamps) == 1:
            return next(iter(stamps.values()))
        # A log that runs through midnight shows which number counts the days.
        new_day = texts != texts.shift()
        running = [order for order, times in stamps.items() if (times.diff().abs().filter(new_day) <= _HOUR_MS).any()]
        if len(running) != 1:
            choices = " or ".join(f"--date-order {order}" for order in stamps)
            raise self._table.error(f"the date {distinct[0]} could be day or month first; pass {choices}")
        self._table.form += f", dates {running[0]} (it runs through midnight)"
        return stamps[running[0]]

    def _drop_unstamped(self) -> None:
        table = self._table
        unread = table.frame[TIME].is_null()
        rows = np.flatnonzero(~unread.to_numpy())
        wrong = (unread & self._source.is_not_null()).to_numpy().copy()
        if len(rows):
            wrong[rows[-1] :] = False  # what stands below the data is a footer
            wrong &= table.frame.select(pl.any_horizontal(pl.exclude(LINE).is_not_null())).to_series().to_numpy()
        if wrong.any() or not len(rows):
            row = int(wrong.argmax())
            raise table.error(
                f"line {table.frame[LINE][row]}: {self._source[row]!r} is not a time; mend or remove that row"
            )
        table.drop_rows(unread, "rows without a time")

    def _refuse_far_stamps(self) -> None:
        frame = self._table.frame
        times = frame[TIME].to_numpy()
        far = np.abs(times - np.median(times)) > _MAX_YEARS_FROM_MEDIAN * 365 * DAY_MS
        far |= (times < -DAY_MS) | (times > 200 * 365 * DAY_MS)
        if far.any():
            row = int(far.argmax())
            shown = format_stamp(int(times[row])) if abs(times[row]) < 5e13 else "its time"
            raise self._table.error(
                f"line {frame[LINE][row]}: {shown} is more than {_MAX_YEARS_FROM_MEDIAN} years from the other rows, "
                "or before 1970; mend or remove that row"
            )

    def _localise(self) -> None:
        """Turn local times into UTC. The second pass through a repeated hour is the later one."""
        table, zone = self._table, self._options.timezone
        again = self._within_series(pl.col(TIME) <= pl.col(TIME).cum_max().shift()).fill_null(False)
        if zone is None and not table.frame.select(again.any()).item():
            return
        table.frame = table.frame.unique(
            pl.exclude(LINE), keep="last" if zone is None else "first", maintain_order=True
        )
        if zone is None:
            self._refuse_repeated_hour(table.frame.filter(again))
            return
        local = pl.col(TIME).cast(pl.Datetime("ms"))
        which = pl.when(again).then(pl.lit("latest")).otherwise(pl.lit("earliest"))
        before = table.frame
        self._set(local.dt.replace_time_zone(zone, ambiguous=which, non_existent="null").dt.epoch("ms"))
        if len(lost := before.filter(table.frame[TIME].is_null())):
            raise table.error(f"line {lost[LINE][0]}: the clocks of {zone} skip that time; check --timezone")
        self.kind = "zoned"

    def _refuse_repeated_hour(self, repeats: pl.DataFrame) -> None:
        times = np.unique(repeats[TIME].to_numpy())
        for spell in np.split(times, np.flatnonzero(np.diff(times) > _HOUR_MS) + 1):
            # Clocks go back between 23:00 and 04:00.
            if (
                len(spell) > 2
                and _HOUR_MS / 2 <= spell[-1] - spell[0] <= _HOUR_MS
                and (spell[0] // _HOUR_MS + 1) % 24 < 5
            ):
                raise self._table.error(
                    f"the hour from {format_stamp(int(spell[0]))[:16]} comes twice, as when the clocks go back; "
                    "name the plant's --timezone (such as Europe/Berlin)"
                )


def _day_number(text: str, order: str) -> int | None:
    """Days since 1970, or None if the text is no date in this order. A form that tells its order ignores it."""
    tokens = [text[:4], text[4:6], text[6:]] if text.isdigit() else re.findall(r"[0-9]+|[A-Za-z]+", text)
    if len(tokens) != 3:
        return None
    if len(tokens[0]) == 4 and tokens[0].isdigit():
        order = "ymd"
    elif tokens[0].isalpha():
        order = "mdy"
    elif tokens[1].isalpha():
        order = "dmy"
    elif order == "ymd" and len(tokens[2]) == 4:
        return None
    fields = dict(zip(order, tokens, strict=True))
    try:
        month = _MONTHS[fields["m"][:3].casefold()] if fields["m"].isalpha() else int(fields["m"])
        year = int(fields["y"])
        if len(fields["y"]) == 2:
            year += 1900 if year >= 70 else 2000
        elif len(fields["y"]) != 4:
            return None
        return (date(year, month, int(fields["d"])) - date(1970, 1, 1)).days
    except (KeyError, ValueError):
        return None
