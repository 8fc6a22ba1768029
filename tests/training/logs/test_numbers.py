"""Decorated numbers, their units, and the numbers that stand for no value."""

import numpy as np
import polars as pl
import pytest

from cztrend.notation.numbers import parse_number
from support.logs import HEADER, ROWS, SIGNALS, assert_clean, lines, read, save

WAVE = 31 + np.sin(np.arange(200) / 9)


def good_readings(values):
    return read(pl.DataFrame({"x": values, "y": 1}), interval=1000).runs[0].readings("x")[1].tolist()


@pytest.mark.parametrize(("delimiter", "mark"), [(",", "."), (";", ",")])
def test_units_in_cells(delimiter, mark, tmp_path):
    text = (HEADER + lines("{t},{h} kW,{g} K/cm,{m}°C")).replace(",", delimiter).replace(".", mark)
    log = read(save(tmp_path, text))
    assert_clean(log)
    assert log.units == {"heater": "kW", "gradient": "K/cm", "melt": "°C"}
    assert [parse_number(cell, mark) for cell in text.splitlines()[1].split(delimiter)[1:]] == list(ROWS[0][1:])


def test_a_prefix_that_changes_is_converted(tmp_path):
    text = HEADER + lines("{t},{h} kW,{g},{m}", ROWS[:100]) + lines("{t},{h}e3 W,{g},{m}", ROWS[100:])
    assert_clean(read(save(tmp_path, text)))


def test_a_column_whose_unit_changes_is_not_read(tmp_path):
    log = read(save(tmp_path, HEADER + lines("{t},{h},{g},{m} °C", ROWS[:99]) + lines("{t},{h},{g},{m} kW", ROWS[99:])))
    assert log.names == ["heater", "gradient"]
    assert "its unit changes (°C, kW)" in log.notes[0]


def test_files_in_other_units_are_brought_to_one(tmp_path):
    save(tmp_path, HEADER + ",kW,K/cm,°C\n" + lines(rows=ROWS[:60]), "a.csv")
    save(tmp_path, HEADER + ",W,K/mm,degC\n" + lines("{t},{h}e3,{g}e-1,{m}", ROWS[60:]), "b.csv")
    assert_clean(read(tmp_path))


def test_only_a_unit_in_brackets_is_one(tmp_path):
    assert read(save(tmp_path, "time,heater (top),G [K/cm],melt\n" + lines())).units == {"G [K/cm]": "K/cm"}


@pytest.mark.parametrize("stand_ins", [[-9999], [-999.25], [9999.9], [32767], [-99999, 99999], [-1e6], [999]])
def test_stand_ins_are_no_readings(stand_ins):
    assert good_readings(np.r_[WAVE, stand_ins * 3]) == WAVE.tolist()


@pytest.mark.parametrize("signal", [np.linspace(20, 1450, 99), np.full(9, 5.0), np.empty(0)])
def test_nor_are_they_beside_a_wide_signal_a_flat_one_or_none(signal):
    assert good_readings(np.r_[signal, [-999] * 3]) == signal.tolist()


@pytest.mark.parametrize(
    "values",
    [np.arange(1000.0), np.arange(-999.0, 0), np.repeat([0.0, 999], 50), np.repeat([0.0, 1425], 50), np.r_[WAVE, 5000]],
)
def test_a_signal_that_reaches_such_a_number_keeps_it(values):
    assert good_readings(values) == values.tolist()


@pytest.mark.parametrize("filler", ["", "-9999", "NaN", "-", "n/a"])
def test_a_sparse_signal_keeps_its_points_whatever_fills_the_rest(filler, tmp_path):
    kept = [3, 8, 37, 61, 62, 110]
    rows = [(t, h, g if i in kept else filler, m) for i, (t, h, g, m) in enumerate(ROWS)]
    run = read(save(tmp_path, HEADER + lines(rows=rows))).runs[0]
    times, values = run.readings("gradient")
    assert times.tolist() == run.times[kept].tolist()
    assert values.tolist() == SIGNALS["gradient"][kept].tolist()
