"""A furnace's own names and units give the results of the model's, or an error that names the tag."""

import msgspec
import polars as pl
import pytest

import cztrend_training as ct
from cztrend.errors import CztrendError
from cztrend.model.phase import Phase
from cztrend.model.session import Model
from cztrend_training.api.reading import open_logs
from cztrend_training.logs.join import join_target
from cztrend_training.logs.tagmap import load_tag_map
from support.commands import refuse, table
from support.logs import HEADER, MOMENTS, ROWS, SIGNALS, assert_clean, lines, read, refusal, save

UNITS = {"heater": "kW", "gradient": "K/cm", "melt": "K"}
IN_OTHER_UNITS = [(t, h * 1000, g / 10, m - 273.15) for t, h, g, m in ROWS]
STATED = {
    "header": "time,Heater [W],gradient (K/mm),melt (°C)\n" + lines(rows=IN_OTHER_UNITS),
    "units row": HEADER + ",W,K/mm,degC\n" + lines(rows=IN_OTHER_UNITS),
    "cells": HEADER + lines("{t},{h} W,{g} K/mm,{m} °C", IN_OTHER_UNITS),
    "a column beside each": "time,heater,Unit,gradient,gradient unit,melt [K]\n"
    + lines("{t},{h}e3,W,{g},K/cm,{m}", ROWS[:70])
    + lines("{t},{h},kW,{g}e-1,K/mm,{m}", ROWS[70:]),
    "a column": "time,tag,value,unit\n"
    + lines("{t},heater,{h},W\n{t},gradient,{g},K/mm\n{t},melt,{m},℃", IN_OTHER_UNITS),
}


@pytest.mark.parametrize("form", STATED)
def test_stated_units_are_converted_to_the_models(form, tmp_path):
    assert_clean(read(save(tmp_path, STATED[form]), model_units=UNITS))


def test_files_share_the_first_name_and_unit_and_a_file_without_units_has_the_models(tmp_path):
    save(tmp_path, "time,heater [kW],gradient,melt\n" + lines(rows=ROWS[:40]), "a.csv")
    save(tmp_path, "time,heater [W],gradient,melt\n" + lines("{t},{h}e3,{g},{m}", ROWS[40:80]), "b.csv")
    save(tmp_path, HEADER + lines(rows=ROWS[80:]), "c.csv")
    assert_clean(read(tmp_path), ["heater [kW]", "gradient", "melt"])
    assert_clean(read([tmp_path / name for name in ("b.csv", "c.csv", "a.csv")], model_units=UNITS))


@pytest.mark.parametrize("odd", range(3))
def test_the_unit_of_most_files_counts_wherever_the_odd_one_stands(odd, tmp_path):
    for number in range(3):
        unit, row = ("K/mm", "{t},{h},{g}e-1,{m}") if number == odd else ("K/cm", "{t},{h},{g},{m}")
        rows = ROWS[40 * number : None if number == 2 else 40 * number + 40]
        save(tmp_path, f"time,heater,gradient [{unit}],melt\n" + lines(row, rows), f"{number}.csv")
    assert_clean(read(tmp_path), ["heater", "gradient [K/cm]", "melt"])


def test_a_unit_of_another_quantity_is_refused_by_name(tmp_path):
    path = save(tmp_path, "time,heater (%),gradient,melt\n" + lines())
    assert "heater is in %, which cannot be converted to kW" in refusal(path, model_units=UNITS)


def test_two_quantities_of_one_part_stay_two_columns(tmp_path):
    save(tmp_path, "time,heater (V)\n" + lines("{t},{h}"), "a.csv")
    save(tmp_path, "time,heater (A)\n" + lines("{t},{g}"), "b.csv")
    assert_clean(read(tmp_path), ["heater (V)", "heater (A)"])


def test_a_phase_is_compared_after_the_map_and_the_units(tmp_path):
    path = save(tmp_path, "time,P [W]\n" + lines("{t},{h}e3"))
    log = read(path, model_units=UNITS, tags=load_tag_map({"heater": "P"}), phase=Phase.parse("heater>63.005"))
    assert log.runs[0].readings("heater")[1] == pytest.approx(SIGNALS["heater"][SIGNALS["heater"] > 63.005])


def test_a_runtimes_configuration_is_a_map(tmp_path):
    config = """
        furnace = "cz07"
        [source]
        kind = "opcua"
        timezone = "Asia/Shanghai"
        [source.tags]
        heater = { node = "ns=2;s=Htr.PV", scale = 0.001 }
        gradient = { node = "ns=2;i=7" }
        melt = { node = "ns=2;s=heater", offset = 273.15 }
    """
    rows = [(t.replace(hour=t.hour + 8), h * 1000, g, m - 273.15) for t, h, g, m in ROWS]
    path = save(tmp_path, "time,Htr.PV [W],gradient,heater\n" + lines(rows=rows))
    assert_clean(read(path, tags=load_tag_map(save(tmp_path, config, "cz07.toml")), model_units=UNITS))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[source]\n", "has no table [source.tags]"),
        ("[source.tags]\nheater = { scael = 2 }\n", "source.tags.heater: unknown key `scael`; did you mean `scale`?"),
        ("[source.tags]\nheater = { scale = nan }\n", "must be finite"),
        ('[source]\ntimezone = ""\n[source.tags]\n', "'' is not a time zone"),
    ],
)
def test_a_wrong_map_is_refused(text, message, tmp_path):
    assert message in refuse("profile", save(tmp_path, HEADER + lines()), "--tags", save(tmp_path, text, "t.toml"))


@pytest.fixture(scope="module")
def frame(pull):
    return pl.DataFrame({"time": pull.times[:480]} | {name: values[:480] for name, values in pull.columns.items()})


def test_commands_and_the_api_take_the_map(frame, model_file, tmp_path):
    usual = save(tmp_path, frame.write_csv(), "usual/own.csv")
    own = frame.with_columns(pl.col("melt_level") * 8).rename({"melt_level": "LT101"})
    own.write_csv(tmp_path / "own.csv")
    tags = save(tmp_path, '[source.tags]\nmelt_level = { key = "LT101", scale = 0.125 }\n', "tags.toml")
    assert table("predict", model_file, tmp_path / "own.csv", "--tags", tags) == table("predict", model_file, usual)
    mapped = ct.predict(model_file, own, tags={"melt_level": {"key": "LT101", "scale": 0.125}})
    assert mapped.equals(ct.predict(model_file, frame))


@pytest.mark.parametrize("places", [("cz01/a.csv", "cz02/b.csv"), ("a.csv", "cz02.csv")])
def test_a_furnace_whose_tags_are_missing_is_named_with_them(places, frame, model_file, tmp_path):
    other = frame.with_columns(pl.col("time") + 10**9).rename({"melt_level": "LT101", "crystal_weight": "WT"})
    for place, content in zip(places, (frame, other), strict=True):
        save(tmp_path, content.write_csv(), place)
    message = refuse("evaluate", model_file, tmp_path)
    assert all(part in message for part in ("cz02", "melt_level", "crystal_weight", "--tags"))


def test_logs_that_were_read_before_and_a_target_of_its_own_come_to_the_cards_units(model_file):
    card = Model.load(model_file).card
    inputs = [msgspec.structs.replace(card.inputs[0], name="heater", unit="kW")]
    card = msgspec.structs.replace(card, inputs=inputs, target="gradient", target_unit="K/cm")
    logs = ct.read_logs(pl.DataFrame({"time": MOMENTS, "heater [W]": SIGNALS["heater"] * 1000}))
    solves = pl.DataFrame({"time": MOMENTS, "gradient [K/mm]": SIGNALS["gradient"] / 10})
    opened = open_logs(logs, {"target_log": solves}, card)
    join_target(log := opened.read(), "gradient", opened.options)
    assert_clean(log, ["heater", "gradient"])
    with pytest.raises(CztrendError, match="heater is in A"):
        open_logs(pl.DataFrame({"time": MOMENTS, "heater [A]": SIGNALS["heater"]}), {}, card).read()
