"""The table is found by its data rows, and each name stands over its own column."""

import polars as pl
import pytest
import xlsxwriter

from cztrend.model.phase import Phase
from support.commands import refuse
from support.logs import HEADER, MOMENTS, ROWS, SIGNALS, assert_clean, lines, read, refusal, save

TABLE = HEADER + lines()
CHANNELS = "".join(f"CH{i},TEMP,K,Off,{i},2000.0,0.0\n" for i in range(30))
LAYOUTS = {
    "settings with numbers and stamps": (
        'Vendor,"X 5" panel"\nModel,R-200\nStart time,2026-03-17,11:30:00\nEnd time,2026-03-17,13:29:00\n'
        f"Amplifier settings\nCH,Input,Range,Filter,No,High,Low\n{CHANNELS}Data\n{TABLE}"
    ),
    "a table of channels just above": "Channel,Function,Range,Gain\nCH1,TEMP,2000,1\n" + TABLE,
    "settings longer than the table": "".join(f"Setting {i},{i * 3}\n" for i in range(1500)) + TABLE,
    "settings with another delimiter": "Recorder: R-200; firmware 3\nInterval: 60; unit: s\n\n" + TABLE,
    "a row for each property of a channel": (
        "Over,Max,Plus,99999,Minus,-99999\nCh,0001,0002,0003\nTag,heater,gradient,melt\nUnit,kW,K/cm,°C\n"
        "Low,0,0,0\nHigh,100,50,1600\nKind,Inst,Inst,Inst\nSamples\n" + lines()
    ),
    "thousands of blank rows above": ",,,\n\n" * 3000 + TABLE,
    "thousands of blank rows below the names": HEADER + '"","","",""\n' * 9000 + lines(),
    "units above the names": "date,kW,K/cm,°C\n" + TABLE,
    "units in words above the names": "date,kilowatts,Kelvin/cm,Celsius\n" + TABLE,
    "unknown units in the cells": HEADER + lines("{t},{h} kWe,{g} K·cm⁻¹,{m} Grad"),
    "units below the names": HEADER + "-,[kW],[K/cm],[°C]\n" + lines(),
    "a header on every page": "".join(f"Page {i}\n{HEADER}{lines(rows=ROWS[i : i + 20])}\n" for i in range(0, 120, 20)),
    "the columns change their order": HEADER + lines(rows=ROWS[:50]) + "time,melt,heater,gradient\n"
    + lines("{t},{m},{h},{g}", ROWS[50:]),
    "a table for each tag": "".join(f"time,{name}\n" + lines(f"{{t}},{{{name[0]}}}") + "\n" for name in SIGNALS),
    "a titled table for each tag": "".join(
        f"Tag: {name}\nTime,Value\n" + lines(f"{{t}},{{{name[0]}}}") for name in SIGNALS
    ),
    "annotated tables with a row for each tag": "".join(
        "#datatype,long,dateTime,double,string\n,table,_time,_value,_field\n"
        + lines(f",0,{{t}},{{{name[0]}}},{name}") + "\n"
        for name in SIGNALS
    ),
    "events before and statistics after": (
        "when,event,who\n2026-03-17 09:00:00,start,ann\n2026-03-17 10:00:00,dip,bo\n2026-03-17 10:30:00,neck,bo\n\n"
        f"{TABLE}\nsignal,lowest,highest\nheater,59,65\nmelt,1400,1425\n"
    ),
    "a time column for each tag": "heater time,heater,gradient time,gradient,melt time,melt\n"
    + lines("{t},{h},{t},{g},{t},{m}"),
    "tags above pairs of time and value": "heater,,gradient,,melt,\n" + "Time,Value," * 2 + "Time,Value\n"
    + lines("{t},{h},{t},{g},{t},{m}"),
    "a row number, a time and a space after the sign": "No.,Date&Time,heater,gradient,melt,Alarm\n"
    + "NO.,Time,kW,K/cm,degC,A1234\n" + lines("{s},{t},+ {h},+  {g},+{m},LLLL"),
    "tags and values under any header": "entity,state,changed\n"
    + "".join(lines(f"{name},{{{name[0]}}},{{t}}") for name in SIGNALS),
    "tags under any header": "what,time,value\n" + lines("heater,{t},{h}\ngradient,{t},{g}\nmelt,{t},{m}"),
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_need_no_option(layout, tmp_path):
    assert_clean(read(save(tmp_path, LAYOUTS[layout])))


@pytest.mark.parametrize(
    "layout", ["a row for each property of a channel", "units above the names", "units below the names"]
)
def test_a_units_row_is_kept(layout, tmp_path):
    units = read(save(tmp_path, LAYOUTS[layout])).units
    assert units == {"heater": "kW", "gradient": "K/cm", "melt": "°C"}


SPACED = ("heater power", "gradient", "melt temp")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (f"{'time':22}{'heater power':16}{'gradient':12}melt temp", "{t}   {h:<16}{g:<12}{m}"),
        (f"{'time':>19}{'heater power':>13}{'gradient':>9}{'melt temp':>10}", "{t}{h:13.2f}{g:9.2f}{m:10.2f}"),
        (f"{'Date':11}{'Time':11}{'heater power':16}{'gradient':12}melt temp", "{t}   {h:<16}{g:<12}{m}"),
        ('time "heater power" gradient "melt temp"', "{t} {h} {g} {m}"),
    ],
)
def test_aligned_names_may_hold_spaces(header, row, tmp_path):
    assert_clean(read(save(tmp_path, header + "\n" + lines(row))), SPACED)


def test_aligned_names_that_cannot_be_placed_are_refused(tmp_path):
    path = save(tmp_path, "time heater power gradient melt temp\n" + lines("{t} {h} {g} {m}"))
    assert "line 1 has 6 words for 4 columns" in refusal(path)


def test_so_is_a_new_header_whose_names_no_longer_stand_over_their_values(tmp_path):
    first = "time    heater    gradient    melt\n" + lines("{t}    {h:.2f}    {g:.2f}    {m:.2f}", ROWS[:80])
    second = "time    gradient    melt\n" + lines("{t}    {g:.2f}    {m:.2f}", ROWS[80:])
    assert "line 83 has more fields than the header" in refusal(save(tmp_path, first + second))


def test_an_empty_aligned_cell_shifts_nothing(tmp_path):
    rows = [(t, h, g if i % 10 == 0 else "", m) for i, (t, h, g, m) in enumerate(ROWS)]
    header = f"{'time':>19}{'heater':>10}{'gradient':>10}{'melt':>10}\n"
    run = read(save(tmp_path, header + lines("{t}{h:>10}{g:>10}{m:>10}", rows))).runs[0]
    assert run.readings("gradient")[1].tolist() == SIGNALS["gradient"][::10].tolist()
    assert run.readings("melt")[1].tolist() == SIGNALS["melt"].tolist()


def test_each_tag_keeps_its_own_times(tmp_path):
    slow = [f"{t},{g}" for t, _, g, _ in ROWS[::4]]
    rows = [f"{t},{h},{slow[i] if i < len(slow) else ','}\n" for i, (t, h, _, _) in enumerate(ROWS)]
    log = read(save(tmp_path, "Time,heater,Time,gradient\n" + "".join(rows)))
    assert_clean(log, ["heater"])
    times, values = log.runs[0].readings("gradient")
    assert times.tolist() == log.runs[0].times[::4].tolist()
    assert values.tolist() == SIGNALS["gradient"][::4].tolist()


def test_a_time_may_stand_between_its_value_and_its_quality(tmp_path):
    header = "id,heater,heater_TIMESTAMP,heater_QUALITY,gradient,gradient_TIMESTAMP,gradient_QUALITY\n"
    rows = [f"7,{h},{t},192,{g},{t.replace(second=20)},192\n" for t, h, g, _ in ROWS]
    run = read(save(tmp_path, header + "".join(rows))).runs[0]
    assert set(run.readings("gradient")[0] - run.readings("heater")[0]) == {20_000}


def test_the_names_and_units_of_tags_that_are_seldom_logged_are_found(tmp_path):
    rows = [(t, h if i == 9 else "", g if i == 7 else "", m) for i, (t, h, g, m) in enumerate(ROWS)]
    first = "date,kW,K/cm\ntime,heater,gradient\n" + lines("{t},{h},{g}", rows)
    log = read(save(tmp_path, first + "time,melt\n" + lines("{t},{m}")))
    assert log.units == {"heater": "kW", "gradient": "K/cm"}


def test_a_name_that_looks_like_a_pattern_is_only_a_name(tmp_path):
    log = read(save(tmp_path, "time,*,^a$,^b$\n" + lines("{t},{h},{g} K,text")))
    assert_clean(log, ["*", "^a$"])


def test_a_remark_among_the_rows_is_no_header(tmp_path):
    path = save(tmp_path, HEADER + lines(rows=ROWS[:50]) + "power,lost,and,back\n" + lines(rows=ROWS[50:]))
    assert "line 52: 'power' is not a time" in refusal(path)


def test_the_header_row_can_be_named(tmp_path):
    path = save(tmp_path, "time,AI one,AI two,AI three\n" + TABLE)
    assert_clean(read(path, header_row=2))
    assert "line 900 is blank" in refuse("profile", path, "--header-row", 900)


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, columns in sheets.items():
            pl.DataFrame(columns).write_excel(book, name, position="B3")
    return path


def test_other_sheets_are_skipped_with_a_note(tmp_path):
    path = workbook(
        tmp_path / "book.xlsx",
        Limits={"tag": ["heater", "melt"], "low": [50.5, 1400], "high": [70, 1450]},
        Events={"time": MOMENTS[:30:3], "code": range(10), "text": ["door opened"] * 10},
        Codes={"time": MOMENTS[:30:3], "alarm": range(10)},
        Data={"time": MOMENTS} | SIGNALS,
    )
    log = read(path)
    assert_clean(log)
    assert log.names == list(SIGNALS)
    assert [note.split("[")[1].split("]")[0] for note in log.notes] == ["Limits", "Events", "Codes"]
    assert read(path, sheet="codes").names == ["alarm"]
    assert "it has Limits, Events, Codes, Data" in refuse("profile", path, "--sheet", "Trend")


def test_sheets_with_other_tags_of_the_same_hours_are_one_run(tmp_path):
    solver = {"time": MOMENTS[::30], "gradient": SIGNALS["gradient"][::30] * 1e-12}
    log = read(workbook(tmp_path / "book.xlsx", Data={"time": MOMENTS, "heater": SIGNALS["heater"]}, Solver=solver))
    assert_clean(log, ["heater"])
    assert log.runs[0].readings("gradient")[1] == pytest.approx(solver["gradient"], rel=1e-12, abs=0)


def test_a_sheet_may_have_durations_faults_and_a_column_that_starts_far_down(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        sheet, duration = book.add_worksheet(), book.add_format({"num_format": "[h]:mm:ss"})
        sheet.write_row(0, 1, ["time", *SIGNALS])
        for row, (_, *values) in enumerate(ROWS, 1):
            sheet.write(row, 1, row / 96, duration)
            sheet.write_row(row, 2, values)
        sheet.write(100, 0, "look here")
        sheet.write(100, 4, "n/a")
    log = read(tmp_path / "log.xlsx")
    assert log.runs[0].times.tolist() == [900_000 * row for row in range(1, 121)]
    assert log.runs[0].columns["heater"].tolist() == SIGNALS["heater"].tolist()
    assert "melt: 1 bad values, such as 'n/a'" in log.notes[0]


def test_the_results_in_a_dump_are_neither_times_nor_qualities(tmp_path):
    header = "time,heater,cztrend_time,cztrend_valid,cztrend_value,mode\n"
    rows = [(t, h, later, m) for (t, h, _, m), later in zip(ROWS, [*MOMENTS[1:], ""], strict=True)]
    log = read(save(tmp_path, header + lines("{t},{h},{g},False,{m},>200", rows)), phase=Phase.parse("mode>200"))
    assert_clean(log, ["heater"])
    assert len(log.runs[0].readings("cztrend_value")[1]) == len(ROWS)
