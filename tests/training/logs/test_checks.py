"""General checks on what was read: time keeps its pace, what a file states counts, and unread numbers stop it."""

import gzip
import random
import zipfile
from datetime import datetime, timedelta

import pytest
import xlsxwriter

import cztrend_training as ct
from support.logs import HEADER, ROWS, SIGNALS, TIMES_MS, assert_clean, lines, read, refusal, save

TABLE = HEADER + lines()
FORMS = {
    "wide": lambda rows: HEADER + lines(rows=rows),
    "newest first": lambda rows: HEADER + lines(rows=rows[::-1]),
    "long": lambda rows: "time,tag,value\n" + lines("{t},heater,{h}\n{t},gradient,{g}\n{t},melt,{m}", rows),
}


def with_times(change, positions):
    return [(change(t) if i in positions else t, *values) for i, (t, *values) in enumerate(ROWS)]


def ahead(hours):
    return with_times(lambda t: t + timedelta(hours=hours), range(len(ROWS)))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("days", "positions"), [(-1, [60]), (1, [60, 61]), (-1, [1]), (1, [0]), (-1, [119]), (-1, [0, 1, 2])]
)
def test_a_row_that_is_a_day_off_is_mended(form, days, positions, tmp_path):
    log = read(save(tmp_path, FORMS[form](with_times(lambda t: t + timedelta(days), positions))))
    assert_clean(log)
    assert "mended the date" in log.notes[0]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("change", "positions"),
    [
        (lambda t: datetime(1970, 1, 1), [40]),
        (lambda t: t.replace(year=2000), [0, 1, 2]),
        (lambda t: t.replace(year=2024), [3, 118]),
        (lambda t: t + timedelta(days=9), [119]),
        (lambda t: t + timedelta(hours=1), [20]),
        (lambda t: t + timedelta(minutes=2, seconds=7), [20]),
        (lambda t: t - timedelta(minutes=3), [20]),
        (lambda t: t - timedelta(days=40), [0, 1, 2]),
        (lambda t: t.replace(year=2025), range(4, 115, 8)),
        (lambda t: t.replace(year=2020), range(50, 62)),
    ],
)
def test_other_lone_rows_are_left_out(form, change, positions, tmp_path):
    log = read(save(tmp_path, FORMS[form](with_times(change, positions))))
    (run,) = log.runs
    kept = [i for i in range(len(ROWS)) if i not in positions]
    assert run.times.tolist() == TIMES_MS[kept].tolist()
    assert run.columns["gradient"].tolist() == SIGNALS["gradient"][kept].tolist()
    assert "time does not fit" in log.notes[0]


@pytest.mark.parametrize(
    "rows",
    [
        random.Random(0).sample(ROWS, len(ROWS)),
        ROWS[:30] + ROWS[33:] + ROWS[30:33],
        [*ROWS[:9], ROWS[80], *ROWS[10:80], ROWS[9], *ROWS[81:]],
    ],
    ids=["shuffled", "late", "swapped"],
)
def test_rows_that_are_only_out_of_order_are_kept(rows, tmp_path):
    assert_clean(read(save(tmp_path, HEADER + lines(rows=rows))))


def test_a_bare_time_that_is_half_a_day_off_does_not_change_the_date(tmp_path):
    text = HEADER + lines("{t:%T},{h},{g},{m}", with_times(lambda t: t - timedelta(hours=12), [60]))
    (run,) = read(save(tmp_path, text), time_origin="2026-03-17").runs
    assert run.times.tolist() == [*TIMES_MS[:60], *TIMES_MS[61:]]


def test_short_pulls_before_a_long_one_are_kept(tmp_path):
    rows = with_times(lambda t: t - timedelta(days=10), range(4))[:4]
    rows += with_times(lambda t: t - timedelta(days=5), range(4, 8))[4:]
    assert [len(run.times) for run in read(save(tmp_path, HEADER + lines(rows=rows))).runs] == [4, 4, 112]


def test_an_extra_row_from_the_future_is_left_out(tmp_path):
    extra = (ROWS[80][0] + timedelta(seconds=7), 0.0, 0.0, 0.0)
    assert_clean(read(save(tmp_path, HEADER + lines(rows=[*ROWS[:30], extra, *ROWS[30:]]))))


@pytest.mark.parametrize(("stamp", "count"), [("1970-01-01 00:00:00", 1), ("0000-00-00 00:00:00", 8), ("NaT", 2)])
def test_the_stamps_of_an_unset_clock_need_not_look_like_the_others(stamp, count, tmp_path):
    before, after = (lines("{t}+00:00,{h},{g},{m}", rows) for rows in (ROWS[:50], ROWS[50:]))
    log = read(save(tmp_path, HEADER + before + f"{stamp},1,2,3\n" * count + after))
    assert_clean(log)
    assert f"skipped {count} rows" in log.notes[0]


def test_many_rows_of_an_unset_clock_are_refused(tmp_path):
    rows = with_times(lambda t: t.replace(year=2000), range(40, 70))
    assert "line 42: its time is more than 10 years" in refusal(save(tmp_path, HEADER + lines(rows=rows)))


ZONES = {
    "offset": HEADER.replace("time", "Time (UTC+08:00)") + lines(rows=ahead(8)),
    "offset after a comma": HEADER.replace("time", '"Date Time, GMT-04:00"') + lines(rows=ahead(-4)),
    "region": HEADER.replace("time", "time [Asia/Kolkata]") + lines(rows=ahead(5.5)),
    "name": HEADER.replace("time", "Zeit MEZ") + lines(rows=ahead(1)),
    "time of day": "Date,Time (JST),heater,gradient,melt\n" + lines("{t:%F},{t:%T},{h},{g},{m}", ahead(9)),
    "setting": "Time zone: UTC+8\n" + HEADER + lines(rows=ahead(8)),
    "setting among others": "Logger,7,Time zone,+08:00\n" + HEADER + lines(rows=ahead(8)),
    "comment": "# All times are UTC+8\n" + HEADER + lines(rows=ahead(8)),
    "brackets in the cells": HEADER + lines("{t} (UTC+08:00),{h},{g},{m}", ahead(8)),
    "small letters": HEADER.replace("time", "timestamp_jst") + lines(rows=ahead(9)),
    "region with an offset's name": HEADER.replace("time", "time (Etc/GMT-8)") + lines(rows=ahead(8)),
    "region in the cells": HEADER + lines("{t} Asia/Tokyo,{h},{g},{m}", ahead(9)),
    "heading before setting": "Time zone: Asia/Tokyo\n" + HEADER.replace("time", "time (UTC)") + lines(),
    "only above the first header": (
        HEADER.replace("time", "time (UTC+8)")
        + lines(rows=ahead(8)[:50])
        + "time,melt,heater,gradient\n"
        + lines("{t},{m},{h},{g}", ahead(8)[50:])
    ),
    "units row": HEADER + "UTC+2,kW,K/cm,°C\n" + lines(rows=ahead(2)),
    "a row of its own": HEADER + "(GMT+05:30),,,\n" + lines(rows=ahead(5.5)),
    "footer": HEADER + lines(rows=ahead(8)) + "\nAll times in UTC+08:00\n",
    "beside Windows' minutes": HEADER.replace("time", "(China Standard Time)(-480)") + lines(rows=ahead(8)),
    "cells": HEADER + lines("{t} CET,{h},{g},{m}", ahead(1)[:60]) + lines("{t} CEST,{h},{g},{m}", ahead(2)[60:]),
    "stamps and column": "time,tz,heater,gradient,melt\n" + lines("{t}+08:00,+08:00,{h},{g},{m}", ahead(8)),
    "column": "time,tz,heater,gradient,melt\n" + lines("{t},+08:00,{h},{g},{m}", ahead(8)),
}


@pytest.mark.parametrize("form", ZONES)
@pytest.mark.parametrize("timezone", [None, "America/Lima"])
def test_a_stated_zone_counts(form, timezone, tmp_path):
    assert_clean(read(save(tmp_path, ZONES[form]), timezone=timezone))


@pytest.mark.parametrize(
    "head",
    [
        *(HEADER.replace("time", name) for name in ("time (CST)", "time [PHT]", "time_utc_plus_8", "Time (UTC+8.0)")),
        "TimeZone=Taipei Standard Time\n" + HEADER,
        "UTC offset,480\n" + HEADER,
    ],
)
def test_a_zone_that_is_stated_but_not_settled_is_asked_about(head, tmp_path):
    path = save(tmp_path, head + lines(rows=ahead(8)))
    assert "--timezone" in refusal(path)
    assert_clean(read(path, timezone="Asia/Shanghai"))


@pytest.mark.parametrize("name", ["time (local)", "LAST TIME", "time west", "Outcome time", "time (PLC)"])
def test_other_words_are_no_zones(name, tmp_path):
    log = read(save(tmp_path, "Time zone,Local\n" + HEADER.replace("time", name) + lines()))
    assert_clean(log)
    assert log.runs[0].clock == "naive"


@pytest.mark.parametrize("head", [HEADER.replace("time", "time (CET)"), "Time zone,(UTC+01:00) Amsterdam\n" + HEADER])
def test_the_name_of_a_winter_time_above_a_summers_rows_is_asked_about(head, tmp_path):
    path = save(tmp_path, (head + lines(rows=ahead(1))).replace("-03-", "-07-"))
    assert "--timezone" in refusal(path)
    assert read(path, timezone="Etc/GMT-1").runs[0].times[0] == TIMES_MS[0] + 122 * 86_400_000


def test_the_numbers_of_a_few_solves_are_no_tags(tmp_path):
    assert_clean(read(save(tmp_path, "LATEST TIME,point,heater\n" + lines("{t},P{s},{h}"))), ["heater"])


def test_a_new_header_with_other_columns_or_units_does_not_cut_the_run(tmp_path):
    first = HEADER + ",kW,K/cm,K\n" + lines(rows=ROWS[:50])
    second = "time,gradient,heater,spare\n,K/mm,W,V\n" + lines("{t},{g}e-1,{h}e3,0.5", ROWS[50:])
    assert_clean(read(save(tmp_path, first + second)), ["heater", "gradient"])


SWAPPED = "time,gradient,heater,melt\n"


@pytest.mark.parametrize("n_rows", [0, 1, 2])
@pytest.mark.parametrize("start", [0, 50])
def test_a_header_counts_only_until_the_next(start, n_rows, tmp_path):
    before = HEADER + lines(rows=ROWS[:start]) if start else ""
    between = SWAPPED + lines("{t},{g},{h},{m}", ROWS[start : start + n_rows])
    assert_clean(read(save(tmp_path, before + between + HEADER + lines(rows=ROWS[start + n_rows :]))))


@pytest.mark.parametrize("settings", ["", "Start time,2026-03-17 11:30:00\n"])
def test_an_elapsed_time_runs_on_under_a_new_header(settings, tmp_path):
    pieces = HEADER + lines("{s},{h},{g},{m}", ROWS[:50]) + SWAPPED + lines("{s},{g},{h},{m}", ROWS[50:])
    (run,) = read(save(tmp_path, settings + pieces.replace("time", "time (s)"))).runs
    assert run.times.tolist() == (TIMES_MS if settings else TIMES_MS - TIMES_MS[0]).tolist()
    assert run.columns["gradient"].tolist() == SIGNALS["gradient"].tolist()


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{t},{g},{m}", "line 102: a column is missing"),
        ("{t},gradient,heater,melt", "line 102: it names the columns in a new order"),
        ("{t};{h};{g};{m}", "line 102 has another delimiter"),
        ("{t} h,{h},{g},{m}", "line 102: '2026-03-17 13:10:00 h' is not a time"),
    ],
)
def test_rows_that_change_their_form_without_a_header_are_refused(template, message, tmp_path):
    assert message in refusal(save(tmp_path, HEADER + lines(rows=ROWS[:100]) + lines(template, ROWS[100:])))


@pytest.mark.parametrize("names", ["Date Time, GMT+08:00,heater", "Date,Time,heater", "time,heater,main"])
def test_a_header_that_is_wider_than_every_row_is_refused(names, tmp_path):
    assert "the names on line 1 may be shifted" in refusal(save(tmp_path, f"{names},gradient,melt_error\n" + lines()))


def test_unless_the_rows_only_lack_a_remark(tmp_path):
    assert_clean(read(save(tmp_path, "time,heater,gradient,melt,Comment\n" + lines())))


def test_rows_without_names_beside_rows_with_names_are_refused(tmp_path):
    nameless, named = lines(rows=ROWS[:50]), HEADER + lines(rows=ROWS[50:])
    assert "log[line 1] has no header" in refusal(save(tmp_path, nameless + named))
    assert "b has no header, while a has" in refusal(
        [save(tmp_path, named, "a.csv"), save(tmp_path, nameless, "b.csv")]
    )


def test_a_row_that_was_cut_off_is_left_out(tmp_path):
    log = read(save(tmp_path, HEADER + lines(rows=ROWS[:50]) + lines("{t},6", ROWS[50:51]) + lines(rows=ROWS[51:])))
    assert log.runs[0].times.tolist() == [*TIMES_MS[:50], *TIMES_MS[51:]]
    assert "skipped 1 rows that are cut off, the first on line 52" in log.notes[0]


def test_minutes_and_seconds_are_not_taken_for_hours_and_minutes(tmp_path):
    path = save(tmp_path, HEADER + lines("{t:%M}:30.0,{h},{g},{m}"))
    assert "'30:30.0', which is in a spelling that is not known" in refusal(path, time_origin="2026-03-17")


def test_but_rows_may_omit_an_empty_last_cell(tmp_path):
    text = HEADER + lines(rows=ROWS[:100]) + lines("{t},{h},{g}", ROWS[100:])
    assert_clean(read(save(tmp_path, text)), ["heater", "gradient"])


@pytest.mark.parametrize(
    "text",
    [
        "Year,Month,Day,Time,heater,gradient,melt\n" + lines("{t:%Y,%m,%d,%T},{h},{g},{m}"),
        "年,月,日,时,分,heater,gradient,melt\n" + lines("{t.year},{t.month},{t.day},{t.hour},{t.minute},{h},{g},{m}"),
        "year,month,day,time,heater,gradient,melt\n" + lines("1999,1,1,{t},{h},{g},{m}"),
        '"time,heater,gradient,""melt"""\n' + lines('"{t},{h},{g},""{m}"""'),
        '{"logger": 7}\n' + TABLE,
        TABLE + "\n" * 70_000,
        HEADER + lines("{t},{h}D0,{g}d+00,{m}"),
    ],
    ids=["date in parts", "all in parts", "parts beside a stamp", "quoted rows", "JSON above", "blank end", "Fortran"],
)
def test_rarer_spellings(text, tmp_path):
    assert_clean(read(save(tmp_path, text)))


def test_two_files_with_a_hole_between_them_are_one_run(tmp_path):
    save(tmp_path, HEADER + lines(rows=ROWS[:50]), "a.csv")
    save(tmp_path, HEADER + lines(rows=ROWS[60:]), "b.csv")
    assert len(read(tmp_path).runs) == 1


def test_a_value_that_the_target_could_not_have_reached_is_no_reading(tmp_path, capsys):
    def labels(filler):
        rows = [(t, h, filler if i in (30, 31, 32, 77) else g, m) for i, (t, h, g, m) in enumerate(ROWS)]
        return ct.label(save(tmp_path, HEADER + lines(rows=rows)), target="gradient", deadband=0.01, progress=True)

    assert labels(-127).equals(labels(""))
    notes = capsys.readouterr().err
    assert "left out 4 " in notes and "values of gradient" in notes and "-127" in notes


NEGATIVE = HEADER + lines(rows=[(t, h, round(g - 31, 2), m) for t, h, g, m in ROWS])


@pytest.mark.parametrize("minus", ["'-", "–", "−"])
def test_other_spellings_of_a_minus_are_read(minus, tmp_path):
    run = read(save(tmp_path, NEGATIVE.replace(",-", f",{minus}"))).runs[0]
    assert run.columns["gradient"] == pytest.approx(SIGNALS["gradient"] - 31)


@pytest.mark.parametrize("minus", ["~", "#-"])
def test_many_numbers_that_cannot_be_read_stop_the_reader(minus, tmp_path):
    message = refusal(save(tmp_path, NEGATIVE.replace(",-", f",{minus}")))
    assert f"line 23: '{minus}0.04' and" in message and "cells of gradient cannot be read" in message


@pytest.mark.parametrize("template", ["{t},~{h},{g},{m}", "{t},{h:.0f}. Mai,{g},{m}"])
def test_also_if_they_are_most_of_a_column_or_a_spreadsheet_made_dates_of_them(template, tmp_path):
    n_plain = 5 if "~" in template else 100
    text = HEADER + lines(rows=ROWS[:n_plain]) + lines(template, ROWS[n_plain:])
    assert "cells of heater cannot be read" in refusal(save(tmp_path, text))


@pytest.mark.parametrize("cell", ["np.float64({h})", "[{h}]", "Decimal('{h}')", "REAL#{h}"])
def test_also_if_every_number_is_wrapped(cell, tmp_path):
    assert "cells of heater cannot be read" in refusal(save(tmp_path, HEADER + lines(f"{{t}},{cell},{{g}},{{m}}")))


@pytest.mark.parametrize("cell", ["the cycle took {h} s", "frame_{h}.png", "10.0.{h}"])
def test_but_not_if_they_only_stand_in_a_text(cell, tmp_path):
    assert_clean(read(save(tmp_path, "time,heater,gradient,melt,text\n" + lines("{t},{h},{g},{m}," + cell))))


def test_many_marks_of_a_failed_reading_do_not(tmp_path):
    log = read(save(tmp_path, HEADER + lines(rows=ROWS[:100]) + lines("{t},1.#QNAN,{g},{m}", ROWS[100:])))
    assert "heater: 20 bad values" in log.notes[0]


def test_a_prefix_beside_bare_numbers_is_no_unit(tmp_path):
    log = read(save(tmp_path, HEADER + lines(rows=ROWS[:60]) + lines("{t},{h}m,{g},{m}", ROWS[60:])))
    assert "heater" not in log.names and "heater is not read" in log.notes[0]


def test_infinity_and_a_spreadsheets_errors_are_told(tmp_path):
    assert "1 bad values, such as inf" in read(save(tmp_path, TABLE.replace(",62.33,", ",inf,"))).notes[0]
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([("time (s)", "leak"), *((i, (i + 1) * 1e-12) for i in range(20))]):
            sheet.write_row(row, 0, cells)
        sheet.write_formula(20, 1, "=1/0", None, "#DIV/0!")
    log = read(tmp_path / "log.xlsx")
    assert "1 bad values, such as '#DIV/0!'" in log.notes[0]
    assert log.runs[0].readings("leak")[1] * 1e12 == pytest.approx(range(1, 20))


def test_a_lone_cell_or_a_column_of_codes_does_not(tmp_path):
    text = "time,heater,gradient,alarm\n" + lines("{t},{h},{g},0", ROWS[:90]) + lines("{t},{h},{g},E12", ROWS[90:])
    log = read(save(tmp_path, text.replace(",62.33,", ",6#.33,")))
    assert "heater: 1 bad values" in log.notes[0]


JSON_LINES = lines('{{"time": "{t}", "heater": {h}, "gradient": {g}, "melt": {m}}}')


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.csv.gz", gzip.compress(TABLE.encode("utf-16"))),
        ("log.jsonl", JSON_LINES.replace("}", ', "spare": NaN}').encode("utf-8-sig")),
        ("log.ndjson.gz", gzip.compress(JSON_LINES.encode())),
        ("log.csv", gzip.compress(TABLE.encode())),
        ("log.csv.gz", TABLE.encode()),
        ("log.txt", JSON_LINES.encode("utf-16")),
        ("log.xls", TABLE.encode()),
    ],
    ids=["gzip", "JSON lines", "both", "packed in secret", "unpacked by a browser", "JSON lines in secret", "no xls"],
)
def test_containers(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert_clean(read(tmp_path))


def test_a_cut_off_gzip_file_is_refused(tmp_path):
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(TABLE.encode())[:500])
    assert "damaged or cut off" in refusal(tmp_path)


def test_a_torn_line_of_json_is_skipped_and_many_are_refused(tmp_path):
    log = read(save(tmp_path, JSON_LINES + '{"time": "2026-03-17 13:30:00", "hea', "log.jsonl"))
    assert_clean(log)
    assert "skipped line 121" in log.notes[0]
    assert "line 121 is no JSON object" in refusal(save(tmp_path, JSON_LINES + TABLE, "log.jsonl"))


def test_an_archive_is_read_like_a_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("cz01/a.csv", HEADER + lines(rows=ROWS[:60]))
        archive.writestr("cz01/b.csv", HEADER + lines(rows=ROWS[60:]))
        archive.writestr("cz01/readme.txt", "Export of puller 1\nMade on 2026-03-18, by version 4\n")
        archive.writestr("__MACOSX/cz01/._a.csv", b"\0\5")
    assert_clean(read(tmp_path / "export.zip"))
