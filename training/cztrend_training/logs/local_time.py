"""Turn a table's local times into UTC, by the zone that the file or the user states."""

import re
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from cztrend.notation.stamps import split_stamp
from cztrend.notation.zones import column_zone, stated_zone, unclear_zone
from cztrend.times import HOUR_MS, format_stamp
from cztrend_training.logs.cells import sample
from cztrend_training.logs.options import LogOptions
from cztrend_training.logs.tables import LINE, TIME, Table

_ZONE_NAME = r"(time[ _]?zone|tz|(utc|tz)[ _]?offset|zeitzone|时区)\b.*"
_ZONE_SETTING = rf"(?i)\b{_ZONE_NAME}|\btime(stamp)?s? (are|in) .*|^\W*(UTC|GMT)\S*$"


def with_offsets(table: Table, cells: pl.Series) -> pl.Series:
    """The stamps, each with its offset if a column holds those, such as +08:00 or CEST."""
    for name in table.named_like(_ZONE_NAME) if cells.dtype == pl.String else []:
        joined = cells + " " + table.frame[name].cast(pl.String).forward_fill()
        first = split_stamp(str(joined.drop_nulls().first()))
        if first and (first.offset_ms is not None or first.zone_name):
            return joined
        table.remarks.append(" ".join([name, *sample(table.frame[name], 1)]))
    return cells


def to_utc(table: Table, source: str, options: LogOptions) -> str:
    """Apply the zone that the file last stated, in a heading or a setting, or else the user's. Returns the clock."""
    settings = [found[0] for remark in table.remarks if (found := re.search(_ZONE_SETTING, remark))]
    moment = datetime(1970, 1, 1) + timedelta(milliseconds=table.frame[TIME][-1])
    texts = [source, table.units.get(source, ""), *settings]
    unclear = [text for text in texts if unclear_zone(text, moment)]
    table.zones += ([text for text in texts if stated_zone(text) and text not in unclear] or unclear)[:1]
    stated = "".join(table.zones[-1:])
    if not options.timezone and (words := unclear_zone(stated, moment)):
        raise table.error(f"its time zone, {words!r}, has several meanings; name the plant's --timezone")
    zone = column_zone(stated, ZoneInfo(options.timezone) if options.timezone else None)
    if isinstance(zone, timezone):
        table.put(TIME, pl.col(TIME) - round(zone.utcoffset(None).total_seconds() * 1000))
    elif zone or (np.diff(table.frame[TIME].to_numpy()) <= 0).any():
        _localise(table, str(zone) if zone else None)
    table.form += f", in {zone}" if zone else ""
    return "zoned" if zone else "naive"


def _localise(table: Table, zone: str | None) -> None:
    """Turn local times into UTC: the second pass through a repeated hour is the later one.

    Without a `zone` the times stay as they are, and a repeated hour is an error.
    """
    comes_again = (pl.col(TIME) <= pl.col(TIME).cum_max().shift()).fill_null(False)
    if has_repeats := table.by_series(comes_again).any():
        table.frame = table.frame.unique(pl.exclude(LINE), keep="first" if zone else "last", maintain_order=True)
    if zone:
        which = pl.when(table.by_series(comes_again)).then(pl.lit("latest")).otherwise(pl.lit("earliest"))
        local = pl.col(TIME).cast(pl.Datetime("ms"))
        table.put(TIME, local.dt.replace_time_zone(zone, ambiguous=which, non_existent="null").dt.epoch("ms"))
        if len(lost := table.frame[TIME].is_null().arg_true()):
            raise table.error(f"the clocks of {zone} skip that time; check --timezone", lost[0])
    elif has_repeats:
        times = np.unique(table.frame[TIME].filter(table.by_series(comes_again)))
        for spell in np.split(times, np.flatnonzero(np.diff(times) > HOUR_MS) + 1):
            lasts_an_hour = len(spell) > 2 and HOUR_MS / 2 <= spell[-1] - spell[0] <= HOUR_MS
            if lasts_an_hour and (spell[0] // HOUR_MS + 1) % 24 < 5:  # clocks go back between 23:00 and 04:00
                raise table.error(
                    f"the hour from {format_stamp(int(spell[0]))[:16]} comes twice, as when the clocks go back; "
                    "name the plant's --timezone (such as Europe/Berlin)"
                )
