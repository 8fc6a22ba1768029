"""Times in every usual spelling are read right, and advice for the others is safe to follow."""

from datetime import timedelta

import pytest

from cztrend.notation.stamps import parse_written_stamp
from support.logs import HEADER, MOMENTS, ROWS, TIMES_MS, assert_clean, lines, read, refusal, save

SPELLINGS = [
    "%Y-%m-%d-%H-%M-%S",
    "%Y_%m_%d_%H_%M_%S",
    "%Y-%m-%d-%H.%M.%S.000000",
    "%Y%m%d%H%M%S",
    "%Y%m%dT%H%M%SZ",
    "%Y%m%d %H:%M:%S",
    "%d/%m/%Y %H:%M:%S:000",
    "%d.%m.%Y %H.%M.%S",
    "%d-%b-%y %H:%M:%S",
    "%d%b%Y:%H:%M:%S",
    "%d. Mär %Y %H:%M",
    "%a %b %d %H:%M:%S %Y",
    "%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)",
    "%A, %B %dth, %Y at %I:%M %p",
    "%m/%d/%Y %I:%M:%S\u202f%p",
    "%H:%M:%S %d/%m/%Y",
    "%Y年%m月%d日 %H时%M分%S秒",
    "%Y/%m/%d %p %I:%M:%S",
    "DT#%Y-%m-%d-%H:%M:%S",
    "%Y-%m-%d %H:%M:%S +0000 UTC",
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_log_reader_and_the_live_reader_read_each_spelling(spelling, tmp_path):
    stamps = [moment.strftime(spelling) for moment in MOMENTS]
    if "%p %I" in spelling:
        stamps = [stamp.replace("AM", "上午").replace("PM", "下午") for stamp in stamps]
    rows = "".join(f'"{stamp}",{h},{g},{m}\n' for stamp, (_, h, g, m) in zip(stamps, ROWS, strict=True))
    assert_clean(read(save(tmp_path, HEADER + rows)))
    assert [parse_written_stamp(stamp).ms for stamp in stamps] == TIMES_MS.tolist()


def counted(first, per_second=1, name="time"):
    rows = "".join(f"{(first + 60 * i) * per_second},{h},{g},{m}\n" for i, (_, h, g, m) in enumerate(ROWS))
    return f"{name},heater,gradient,melt\n{rows}"


UNIX = int(TIMES_MS[0]) // 1000
ELAPSED = "elapsed (s),heater,gradient,melt\n" + lines("{s},{h},{g},{m}")


@pytest.mark.parametrize(
    "text",
    [
        counted(UNIX, name=""),
        counted(UNIX, 10**9, name="at"),
        counted(UNIX + 11_644_473_600, 10**7),
        counted(UNIX + 62_135_596_800, 10**7),
        "Exported,2026-04-01 08:00:00\nStart time,2026-03-17 11:30:00\n" + ELAPSED,
        "Date,2026/03/17\nTime,11:30:00.0\nX_Dimension,Time,Time\n" + ELAPSED.replace("elapsed (s)", "X_Value"),
        "Date: 17.03.2026\n" + HEADER + lines("{t:%H:%M:%S},{h},{g},{m}"),
        "date,time,heater,gradient,melt\n" + lines("{t:%Y%m%d},{t:%H:%M},{h},{g},{m}"),
    ],
    ids=["unnamed", "ns", "file time", "ticks", "start above", "LabVIEW", "day above", "compact date"],
)
def test_other_times_need_no_option(text, tmp_path):
    assert_clean(read(save(tmp_path, text)))


@pytest.mark.parametrize(
    ("text", "shown", "options"),
    [
        (counted(UNIX + 2_082_844_800), "2092", {"time_origin": "1904-01-01"}),
        (HEADER + lines("{t:%H:%M:%S},{h},{g},{m}"), "'11:30:00'", {"time_origin": "2026-03-17"}),
        (HEADER + lines("{t:%Y-%m-%d %I:%M:%S},{h},{g},{m}"), "01:00:00", {"half_day": "am"}),
        (HEADER + lines("{t:%Y-%m-%d %I:%M:%S},{h},{g},{m}", ROWS[::-1]), "12:59:00", {"half_day": "am"}),
        (HEADER + lines("{t:%Y.%j %H:%M},{h},{g},{m}"), "'2026.076 11:30'", {"time_format": "%Y.%j %H:%M"}),
        (HEADER + lines("{t:%d~%m~%Y~%H~%M},{h},{g},{m}"), "'17~03~2026~11~30'", {"time_format": "%d~%m~%Y~%H~%M"}),
        (HEADER + lines("{t} CST,{h},{g},{m}"), "CST", {"timezone": "UTC"}),
    ],
    ids=["1904", "time of day", "12 hours", "12 hours, newest first", "day of year", "tildes", "zone name"],
)
def test_a_doubtful_time_shows_its_value_and_names_the_option_that_reads_it(text, shown, options, tmp_path):
    path = save(tmp_path, text)
    for message in (refusal(path), refusal(path, interval=60_000)):
        assert shown in message and f"--{next(iter(options)).replace('_', '-')}" in message
        assert "--interval" not in message
    assert_clean(read(path, **options))


@pytest.mark.parametrize(
    ("spelling", "options"),
    [("%H:%M", {"time_origin": "2026-03-17"}), ("%Y-%m-%d %I:%M", {"half_day": "pm"})],
)
def test_a_short_clock_goes_on_past_midnight(spelling, options, tmp_path):
    rows = [(t + timedelta(hours=11), *values) for t, *values in ROWS]
    path = save(tmp_path, HEADER + lines(f"{{t:{spelling}}},{{h}},{{g}},{{m}}", rows))
    assert f"--{next(iter(options)).replace('_', '-')}" in refusal(path)
    assert read(path, **options).runs[0].times.tolist() == (TIMES_MS + 11 * 3_600_000).tolist()


def test_a_12_hour_clock_shows_though_its_jumps_add_up_to_nothing(tmp_path):
    rows = [(MOMENTS[0] + timedelta(minutes=7 * i), *values) for i, (_, *values) in enumerate(ROWS)]
    assert "--half-day" in refusal(save(tmp_path, HEADER + lines("{t:%Y-%m-%d %I:%M},{h},{g},{m}", rows)))


def test_interval_is_not_taken_for_a_time_in_uneven_steps(tmp_path):
    path = save(tmp_path, HEADER + lines("{s},{h},{g},{m}", ROWS[:40] + ROWS[70:]))
    assert "--interval" not in refusal(path)
    assert "--time-unit" in refusal(path, interval=60_000)
    assert read(path, time_unit="s").runs[0].times[-1] == 119 * 60_000


def test_a_date_is_joined_to_its_time_of_day_though_one_row_is_spoilt(tmp_path):
    rows = "date,time,heater,gradient,melt\n" + lines("{t:%F},{t:%T},{h},{g},{m}")
    log = read(save(tmp_path, rows.replace("17,12:00:00", "17 12:00:00,")))
    assert log.runs[0].times.tolist() == [*TIMES_MS[:30], *TIMES_MS[31:]]


def test_a_temperature_called_t_is_no_time(tmp_path):
    log = read(save(tmp_path, "melt,T,hold time (min)\n" + lines("{m},{h},5")), interval=1000)
    assert log.names == ["melt", "T", "hold time (min)"]
