import json
from pathlib import Path

import polars as pl
import pytest

import cztrend_training as ct
from cztrend_training.simulator.faults import with_fault
from cztrend_training.simulator.files import simulate_pulls, to_frame
from cztrend_training.simulator.furnace import PLANTS
from support.commands import succeed
from support.pages import browser, check_page  # noqa: F401
from support.toy import toy

ALL_CHECKS = "readings, movement, level"
PROGRESS = pl.int_range(pl.len()) / pl.len()


@pytest.fixture(scope="module")
def pulls():
    return list(simulate_pulls(3, hours=8, seed=21))


def frames(pulls, **columns):
    return [to_frame(pull).drop("gradient").with_columns(**columns) for pull in pulls]


def verdicts(found):
    return [sensor for run in found.metrics.runs for sensor in run.sensors]


def test_healthy_runs_need_nothing(model, pulls, browser):  # noqa: F811
    found = ct.drift(model, frames(pulls))
    assert (found.retrain, found.action) == ("no", "nothing")
    assert found.runs["finding"].to_list() == ["as trained"] * 3
    assert {(", ".join(one.checked), one.found, one.action) for one in verdicts(found)} == {(ALL_CHECKS, "", "nothing")}
    assert check_page(browser, found.html) == (
        "The sensors and the model behave as in training in the latest 3 runs.",
        True,
    )
    assert found.html.count('<div class="chart">') == len(model.card.inputs)

    results = ct.predict(model, frames(pulls)).filter(pl.col("status") != "check_function")
    total = found.metrics.furnaces[0].figures
    assert (total.judged, total.confidence) == (len(results), pytest.approx(results["confidence"].mean()))
    assert total.statuses["normal"] == pytest.approx(100 * (results["status"] == "normal").mean())


@pytest.mark.parametrize(("sensor", "kind"), [("heater_temperature", "cycling"), ("melt_level", "stale")])
def test_a_faulty_sensor_is_named_and_no_reason_to_retrain(model, pulls, sensor, kind):
    faulty = with_fault(pulls[2], sensor, kind, start=600)
    found = ct.drift(model, frames([faulty, *pulls[:2]]))
    assert (found.action, found.metrics.furnaces[0].look_at[0]) == ("repair", sensor) and found.retrain != "yes"
    assert found.runs["finding"].to_list() == ["as trained", "as trained", "sensor"]  # in the order of time
    assert str(found).startswith(f"Look at {sensor}")


@pytest.mark.parametrize(
    ("sensor", "offset"),
    [("heater_temperature", 100), ("main_heater_power", -1), ("melt_level", 8), ("crystal_lift", 0.1)],
)
def test_an_offset_from_the_start_is_named_and_measured(model, pulls, sensor, offset):
    found = ct.drift(model, frames(pulls[:2], **{sensor: pl.col(sensor) + offset}))
    assert (found.retrain, found.action, found.metrics.furnaces[0].look_at) == ("no", "calibrate", [sensor])
    assert [one.offset for one in verdicts(found) if one.name == sensor] == pytest.approx([offset] * 2, rel=0.25)
    assert "verdict fit" not in found.html
    rows = found.sensors.filter(pl.col("action") != "nothing").select("run", "name", "checked").rows()
    assert rows == [(run, sensor, ALL_CHECKS) for run in found.runs["run"]]


@pytest.mark.parametrize(("sensor", "size"), [("heater_temperature", 20), ("main_heater_power", 4)])
def test_a_ramp_over_the_runs_names_its_sensor_and_never_a_healthy_one_alone(model, pulls, sensor, size):
    ramped = [run.with_columns(pl.col(sensor) + size * (i + PROGRESS) / 3) for i, run in enumerate(frames(pulls))]
    found = ct.drift(model, ramped)
    assert (found.retrain, found.action, found.metrics.furnaces[0].look_at) == ("no", "repair", [sensor])
    assert all(sensor in run.look_at for run in found.metrics.runs)


def test_a_recalibrated_furnace_needs_calibrate_and_then_nothing(model):
    first, second = map(to_frame, simulate_pulls(2, hours=8, seed=23, plant=PLANTS["recalibrated"]))
    found = ct.drift(model, second)
    assert (found.retrain, found.action) == ("no", "calibrate")
    assert ct.drift(ct.calibrate(model, first), second).action == "nothing"


def test_dead_tags_need_repair_and_the_page_says_what_was_not_checked(model, pulls):
    dead = ["heater_temperature", "melt_level", "crystal_lift"]
    found = ct.drift(model, frames(pulls, **{name: pl.when(PROGRESS < 0.1).then(name) for name in dead}))
    assert (found.retrain, found.action) == ("can't tell", "repair")
    assert sorted(found.metrics.furnaces[0].look_at) == sorted(dead)
    assert {", ".join(one.checked) for one in verdicts(found)} == {
        "readings",
        "readings, level",
    } and "cross-check was off" in found.html


def test_a_doubt_that_passed_needs_no_repair_but_is_not_green(model):
    (long,) = simulate_pulls(1, hours=30, seed=24)
    found = ct.drift(model, frames([with_fault(long, "heater_temperature", "cycling", start=1200, stop=1680)]))
    assert found.action == "nothing" and "agreed again" in str(found) and "verdict fit" not in found.html


def test_an_outage_of_the_feed_blames_no_sensor(model, pulls):
    (run,) = frames(pulls[:1])
    assert ct.drift(model, pl.concat([run[:1000], run[1600:]])).runs["finding"].to_list() == ["as trained"]


def test_only_the_furnace_that_changed_needs_a_new_model(model_file, pulls, tmp_path, browser):  # noqa: F811
    names = ["heater_temperature", "melt_surface_temperature", "crystal_lift", "melt_level", "crystal_diameter"]
    backward = {name: pl.col(name).reverse() * 3 - 2 * pl.col(name).mean() for name in names}
    runs = frames(pulls[:1], furnace=pl.lit("cz01")) + frames(pulls[1:], furnace=pl.lit("<i>cz02"), **backward)
    (tmp_path / "logs").mkdir()
    for number, run in enumerate(runs):
        run.write_parquet(tmp_path / "logs" / f"{number}.parquet")
    assert "Retrain: yes." in succeed("drift", model_file, tmp_path / "logs", "--out", tmp_path / "out").stdout
    found = json.loads((tmp_path / "out" / "drift.json").read_text())
    assert {one["name"]: one["retrain"] for one in found["furnaces"]} == {"cz01": "no", "<i>cz02": "yes"}
    answer = check_page(browser, (tmp_path / "out" / "drift.html").read_text())
    assert answer.text.startswith("<i>cz02: The process is no longer") and not answer.is_green


@pytest.mark.parametrize("n_whole", [0, 2])
def test_a_last_run_that_could_not_be_judged_is_not_called_healthy(model, pulls, n_whole):
    runs = frames(pulls)
    found = ct.drift(model, [*runs[:n_whole], runs[2][:120]])
    assert (found.retrain, found.action) == ("can't tell", "can't tell")
    assert "could not be judged" in found.html and "as in training in" not in found.html


def test_a_model_of_format_1_is_judged_by_its_statuses():
    released = Path(__file__).parents[2] / "released" / "0.1.0" / "model.onnx"
    found = ct.drift(released, toy(5).with_columns(pl.col("cause") * 30))
    assert found.metrics.runs[0].look_at == ["cause"] and "format 1" in found.html
