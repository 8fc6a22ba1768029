"""Find the time zone that a heading or a setting states."""

import re
import unicodedata
from datetime import datetime, timedelta, timezone, tzinfo

OFFSET = r"(?P<sign>[-+−]) ?(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?"
# Hours ahead of UTC, for the names that have one meaning. CST, IST, BST and PST each have several.
ZONE_HOURS = {"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2, "EET": 2, "EEST": 3}
ZONE_HOURS |= {"MSK": 3, "ICT": 7, "HKT": 8, "SGT": 8, "MYT": 8, "AWST": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11}
ZONE_HOURS |= {"EDT": -4, "EST": -5, "MDT": -6, "MST": -7, "PDT": -7, "BRT": -3, "SAST": 2, "WIB": 7, "NZST": 12}
ZONE_HOURS |= {"NZDT": 13, "北京时间": 8, "BEIJING": 8, "CHINA STANDARD TIME": 8}
# Above a whole column, the name of a winter time stands for its region's clock.
_REGIONS = {"CET": "Europe/Berlin", "MEZ": "Europe/Berlin", "EET": "Europe/Athens", "WET": "Europe/Lisbon"}
_REGIONS |= {"EST": "America/New_York", "MST": "America/Denver"}
_REGION = r"(?i)(?:Africa|America|Asia|Atlantic|Australia|Canada|Etc|Europe|Pacific|US)/[\w/+-]+"
# As in "UTC+8", "(+05:30)" or "time_+0800". Windows' "(-480)" is the minutes behind UTC.
_OFFSET_IN_HEADING = rf"(?i)(?:UTC|GMT|[(\[](?![-+]\d{{3}}\))|[ _](?=[-+]\d\d:?\d\d))[ _]?{OFFSET}(?![.,]?\d)"
# A word that may name a zone: in "TimeCET" or "time_cet", but not in "UTC offset" or "west furnace".
_ZONE_WORD = (
    r"(?i:北京时间|beijing|china standard time|(?<!o)utc)"
    r"|(?<![A-Z])[A-Z]{3,4}(?![A-Za-z])|(?<![A-Za-z])(?!wes?t)[a-z]{3,4}(?![a-z])"
)
# Here "UTC" only says what an offset counts from.
_NO_PLAIN_UTC = r"(?i)(?:UTC|GMT)[ _]?(?:[-+−] ?\d|plus|minus|offset)\S*"
# Words that speak of a zone, whether or not they say which. "Local" and an offset of 0 say nothing new.
_SPEAKS_OF_A_ZONE = (
    r"(?<![A-Z])[ABCIP][SD]T(?![A-Za-z])|(?<=[(\[])(?:[A-Z]{2,3}|[ECMP])T(?=[)\]])"
    r"|(?i:(?:standard|daylight|eastern|central|mountain|pacific) time"
    r"|(?:utc|gmt).*[1-9].*|(?:time[ _]?zone|zeitzone|时区)(?!.*lo[ck]al).*[1-9a-z].*)"
)


def offset_hours(match: re.Match[str]) -> float:
    """How far ahead of UTC a match of OFFSET lies."""
    return (int(match["zone_hour"]) + int(match["zone_minute"] or 0) / 60) * (1 if match["sign"] == "+" else -1)


def stated_zone(heading: str) -> tzinfo | None:
    """The zone that a heading states, as "Time (UTC+08:00)", "time_utc", "Zeit MEZ" or "Time [Asia/Shanghai]" do."""
    import zoneinfo  # it costs memory, and most runtimes never get here

    heading = unicodedata.normalize("NFKC", heading)
    for region in re.findall(_REGION, heading):  # before the offsets, as Etc/GMT-8 is 8 hours ahead
        for name in zoneinfo.available_timezones():
            if name.lower() == region.lower():
                return zoneinfo.ZoneInfo(name)
    if offset := re.search(_OFFSET_IN_HEADING, heading):
        return timezone(timedelta(hours=offset_hours(offset))) if int(offset["zone_hour"]) < 24 else None
    for word in map(str.upper, re.findall(_ZONE_WORD, re.sub(_NO_PLAIN_UTC, "", heading))):
        if word in _REGIONS:
            return zoneinfo.ZoneInfo(_REGIONS[word])
        if word in ZONE_HOURS:
            return timezone(timedelta(hours=ZONE_HOURS[word]))
    return None


def unclear_zone(heading: str, moment: datetime) -> str:
    """The words in which a heading speaks of a zone without settling its offset at this local time, or else "".

    So do "CST" and, in summer, "CET" or Windows' "(UTC+01:00) Berlin": a logger may stay on winter time.
    """
    import zoneinfo

    if (zone := stated_zone(heading)) is None:
        return "".join(re.findall(_SPEAKS_OF_A_ZONE, heading)[:1])
    for region in map(zoneinfo.ZoneInfo, (*_REGIONS.values(), "America/Chicago", "America/Los_Angeles")):
        winter_hours = f"{datetime(2026, 1, 1, tzinfo=region):%z}"[:3]
        windows_name = rf"\((?:UTC|GMT){re.escape(winter_hours)}:00\) [A-Z][a-z]+"
        found = re.search(f"(?i){'|'.join(_REGIONS)}" if zone == region else windows_name, heading)
        if found and region.dst(moment) and not re.search("(?i)CEST|MESZ|/", heading):
            return found[0]
    return ""


def column_zone(heading: str, given: tzinfo | None) -> tzinfo | None:
    """The zone of a column's stamps: the heading's, or else the user's.

    Where the two agree in winter the user's counts, since "(UTC+01:00) Berlin" says nothing of summer time.
    """
    stated, winter = stated_zone(heading), datetime(2026, 1, 1)
    return given if stated is None or (given and given.utcoffset(winter) == stated.utcoffset(winter)) else stated
