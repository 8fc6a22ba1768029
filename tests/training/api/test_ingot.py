"""`cztrend ingot` and `ct.ingot`, with real models."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import cztrend_training as ct
from cztrend_training.simulator.files import to_frame
from support.commands import refuse, succeed, table
from support.pages import browser, check_page  # noqa: F401

RELEASED = Path(__file__).parents[2] / "released" / "0.1.0"
SPEED = "average_growth_rate"
WIDE = (0.05, 0.3)
ROW = pl.int_range(pl.len())


@pytest.fixture(scope="module")
def sensors(pull):
    return to_frame(pull).drop("gradient")


@pytest.fixture(scope="module")
def points(pull):
    return to_frame(pull).select("time", "gradient").gather_every(600, 500)


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def test_the_command_writes_predicts_results_by_position(model_file, sensors, tmp_path):
    sensors.with_columns(ingot=pl.lit("=1+1")).write_csv(log := tmp_path / "log.csv")
    arguments = ("ingot", model_file, log, "--speed", SPEED, "--limits", "0.12,0.135", "--out", tmp_path / "out")
    succeed(*arguments)
    cells, predicted = rows(tmp_path / "out" / "ingot.csv"), table("predict", model_file, log)
    assert ",".join(cells[0]) == "run,time,position,value,value_low,value_high,v_over_g,trend,status"
    for key in ("run", "time", "trend", "status"):
        assert [row[key] for row in cells] == [row[key] for row in predicted]
    assert float(cells[-1]["position"]) == pytest.approx(sensors[SPEED].sum() / 6, abs=1)

    lengths = rows(tmp_path / "out" / "lengths.csv")
    assert ",".join(lengths[0]) == "run,from,to,verdict,length,reason" and lengths[0]["run"] == "'=1+1"
    assert [row["from"] for row in lengths] + [cells[-1]["position"]] == ["0.0"] + [row["to"] for row in lengths]
    assert lengths[0]["reason"].startswith("the model's history was still filling")
    assert "--force" in refuse(*arguments)


def test_no_bad_length_is_called_within(model, pull, sensors):
    ratios = pull.columns[SPEED] / pull.columns["gradient"]
    limits = np.quantile(ratios, [0.15, 0.85])
    lengths = ct.ingot(model, sensors, speed=SPEED, limits=limits).lengths
    verdicts = lengths["verdict"].to_numpy()[np.searchsorted(lengths["to"][:-1], pull.columns[SPEED].cumsum() / 6)]
    is_bad = (ratios < limits[0]) | (ratios > limits[1])
    assert (verdicts[is_bad] == "within").mean() < 0.02 and (verdicts[~is_bad] == "within").mean() > 0.6


def test_seconds_lost_between_two_files_change_nothing(model, sensors):
    whole, parted = (
        ct.ingot(model, logs, speed=SPEED, limits=(0.12, 0.135)).lengths
        for logs in (sensors, {"a": sensors[:1400], "b": sensors[1402:]})
    )
    assert parted["verdict"].to_list() == whole["verdict"].to_list()
    assert parted["to"].to_numpy() == pytest.approx(whole["to"].to_numpy(), abs=0.6)


@pytest.mark.parametrize("speed", [pl.col(SPEED), pl.lit(0.5)], ids=["measured", "set point"])
def test_a_speed_tag_that_stops_is_not_held(model, sensors, speed):
    logs = sensors.with_columns(v=pl.when(ROW < 1200).then(speed), mm=pl.col(SPEED).cum_sum() / 6)
    last = ct.ingot(model, logs, speed="v", length="mm", limits=WIDE).lengths.row(-1, named=True)
    assert (last["verdict"], last["reason"]) == ("not judged", "the speed is missing or frozen")
    assert (last["from"], last["to"]) == pytest.approx((logs["mm"][1200], logs["mm"][-1]), abs=5)


def test_a_set_point_that_is_sent_on_change_is_held(model, sensors):
    logs = sensors.with_columns(v=pl.when(ROW == 0).then(0.5).when(ROW == 1440).then(0.6))
    cells = ct.ingot(model, logs, speed="v").cells
    assert cells["position"].gather([239, 439]).to_list() == pytest.approx([120, 240], abs=0.1)


def test_a_melt_back_shows_in_a_speed_that_the_model_reads(model, sensors):
    logs = sensors.with_columns(pl.when(ROW.is_between(1500, 1679)).then(-3.0).otherwise(SPEED).alias(SPEED))
    found = ct.ingot(model, logs, speed=SPEED, limits=WIDE)
    assert found.lengths["to"][-1] == pytest.approx(logs[SPEED].sum() / 6, abs=2) and found.episodes.is_empty()


def test_a_model_of_format_1_gives_the_trend_and_no_value():
    frame = pd.read_csv(RELEASED / "log.csv").assign(v=30.0)
    found = ct.ingot(RELEASED / "model.onnx", frame, speed="v", limits=(1, 2), speed_unit="mm/h")
    cells = found.cells
    assert isinstance(cells, pd.DataFrame)
    assert cells["trend"].notna().any() and cells[["value", "v_over_g"]].isna().all(axis=None)
    assert np.diff(cells["position"]) == pytest.approx(0.5)
    assert "v/G is not judged" in found.html and "position [mm]" in found.html
    assert "Not judged: 100.0 %" in str(found)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"speed": "average_growth"}, "did you mean average_growth_rate"),
        ({"speed": SPEED, "limits": "0.2,0.1"}, "the lower first"),
        ({"speed": SPEED, "limits": "0.1,nan"}, "two numbers"),
        ({"speed": SPEED, "speed_unit": "rpm"}, "no length per"),
        ({"speed": SPEED, "speed_unit": "mm/min", "length_unit": "cm"}, "drop --length-unit"),
        ({"speed": "still"}, "no run has any growth"),
    ],
)
def test_bad_arguments_are_refused(model, sensors, given, message):
    with pytest.raises(ct.CztrendError, match=message):
        ct.ingot(model, sensors.with_columns(still=0.0), **given)


def test_known_points_give_a_recalibrated_furnace_its_value_back(model, pull, sensors, points):
    changed = sensors.with_columns(pl.col("heater_temperature") + 22)
    assert ct.ingot(model, changed, speed=SPEED, limits=WIDE).lengths["verdict"].to_list() == ["not judged"]
    found = ct.ingot(model, changed, speed=SPEED, limits=WIDE, target_log=points)
    errors = found.cells["value"] - pull.columns["gradient"].reshape(-1, 6).mean(axis=1)[: len(found.cells)]
    assert errors.count() > 400 and errors.abs().mean() < 0.02

    with_zeros = changed.join(points, on="time", how="left").fill_null(0)
    assert ct.ingot(model, with_zeros, speed=SPEED, limits=WIDE).lengths.equals(found.lengths)


def test_points_in_another_unit_are_refused(model, sensors, points):
    with pytest.raises(ct.CztrendError, match="unit"):
        ct.ingot(model, sensors, speed=SPEED, target_log=points.with_columns(pl.col("gradient") * 10))


def test_points_that_the_model_cannot_use_change_nothing(model, pull, sensors):
    found = ct.ingot(model, sensors, speed=SPEED, target_log=to_frame(pull).select("time", "gradient")[[30]])
    assert found.cells["value"].equals(ct.predict(model, sensors)["value"]) and "are not used" in found.html


def test_a_nominal_gradient_in_every_row_moves_no_verdict(model, sensors):
    plain, nominal = (ct.ingot(model, log, speed=SPEED) for log in (sensors, sensors.with_columns(gradient=4.0)))
    assert nominal.cells.equals(plain.cells) and "stand still" in nominal.html


def test_nothing_is_said_of_a_trend_that_was_never_given(model, sensors):
    text = str(ct.ingot(model, sensors[:60], speed=SPEED, limits=WIDE))
    assert text.startswith("v/G is not judged: the model gave no value") and "lasting rise" not in text


def test_the_page_lists_every_note(model, sensors):
    days = [pl.col("time") + pl.duration(days=day) for day in range(12)]
    runs = [sensors[200 * i : 200 * (i + 1)].with_columns(day, gradient=4.0) for i, day in enumerate(days)]
    found = ct.ingot(model, runs, speed=SPEED)
    assert len(found.notes) > 10 and found.html.count("<li>") == len(found.notes)


def test_the_page_begins_with_its_answer_and_fits_a_phone_and_a4(model, sensors, points, browser):  # noqa: F811
    name = "<script>alert(1)</script>" + "x" * 60
    unjudged = sensors.with_columns(pl.col("time") + pl.duration(days=3), pl.col("heater_temperature") + 200)
    found = ct.ingot(model, {name: sensors, "B": unjudged}, speed=SPEED, limits=WIDE, target_log=points)
    answer = check_page(browser, found.html)
    assert answer.text == " ".join(str(found).split()) and "No part of B was judged" in answer.text
    assert not answer.is_green
    assert "<script" not in found.html and "nan" not in found.html
