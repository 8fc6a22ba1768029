"""`plan` chooses moments from logs without a target, and its file comes back as the target."""

import numpy as np
import polars as pl
import pytest

import cztrend_training as ct
from cztrend_training.logs.join import join_target
from cztrend_training.simulator.files import simulate_pulls, to_frame
from support.commands import refuse, succeed, table

NAIVE = pl.col("time").dt.replace_time_zone(None)
CLOCKS = {
    "UTC": (lambda frame: frame, {}),
    "no zone": (lambda frame: frame.with_columns(NAIVE), {}),
    "local time": (
        lambda frame: frame.with_columns(NAIVE),
        {"timezone": "Asia/Tokyo"},
    ),
    "no dates": (lambda frame: frame.drop("time"), {"interval": "10s"}),
}


@pytest.fixture(scope="module")
def frames():
    return [to_frame(pull) for pull in simulate_pulls(3, hours=8, seed=5)]


@pytest.mark.parametrize("clock", CLOCKS)
def test_the_file_with_a_column_added_is_a_target_log(frames, clock, tmp_path):
    change, options = CLOCKS[clock]
    (logs := tmp_path / "logs").mkdir()
    for number, frame in enumerate(frames):
        change(frame.drop("gradient")).write_csv(logs / f"ingot A{number}.csv")
    arguments = [word for key, value in options.items() for word in (f"--{key}", value)]
    succeed("plan", logs, "--points", 18, "--length", "crystal_weight", "-o", tmp_path / "plan.csv", *arguments)
    planned = pl.read_csv(tmp_path / "plan.csv")
    assert planned.columns[2:] == ["position", *frames[0].columns[1:-1]] and planned.height == 18

    # A sensor stands in for the solver, so each point can be checked against the log's row of that time.
    planned.with_columns(solved="melt_surface_temperature").write_csv(tmp_path / "solved.csv")
    join = "elapsed" if clock == "no dates" else "time"
    opened = ct.read_logs(logs, target_log=tmp_path / "solved.csv", join=join, **options)
    join_target(log := opened.read(), "solved", opened.options)
    for run in log.runs:
        times, values = run.readings("solved")
        assert len(times) == 6 and set(np.diff(times.reshape(2, 3)).flat) == {600_000}
        assert np.array_equal(values, run.columns["melt_surface_temperature"][np.searchsorted(run.times, times)])


def test_it_chooses_the_moment_when_an_input_moves():
    rng, minute = np.random.default_rng(0), np.arange(1000)
    moved = np.clip(minute - 600, 0, 15) + rng.normal(0, 0.01, 1000)
    planned = ct.plan(pl.DataFrame({"time": 1_767_592_800 + 60 * minute, "moved": moved}), points=9)
    assert np.diff(planned["moved"].to_numpy().reshape(3, 3)).sum(axis=1).max() > 8


def test_three_points_for_a_calibration_are_far_apart(frames):
    planned = ct.plan(frames[::-1], points=3, exclude="gradient")
    assert set(planned["run"]) == {"frame 1"} and planned["time"].diff().dt.total_minutes().min() > 100


def test_solves_that_exist_are_not_planned_again(frames):
    first = ct.plan(frames, points=9, exclude="gradient")["time"]
    solved = [frame.with_columns(pl.when(pl.col("time").is_in(first.implode())).then("gradient")) for frame in frames]
    second = ct.plan(solved, points=10, target="gradient")
    assert second.height == 10 and "gradient" not in second.columns
    assert min(abs((second["time"] - time).dt.total_minutes()).min() for time in first) >= 39


def test_a_model_gets_solves_where_it_had_no_target(trained, model_file, frames, tmp_path):
    frames[0].drop("gradient").write_csv(tmp_path / "new.csv")
    rows = table("plan", trained / "logs", tmp_path / "new.csv", "--points", 6, "--model", model_file)
    assert [row["run"].endswith("new") for row in rows] == [True] * 6


def test_whole_pulls_need_their_phase():
    whole = to_frame(next(simulate_pulls(1, hours=24, whole=True)))
    with pytest.raises(ct.CztrendError, match="name the body with --phase"):
        ct.plan(whole.drop("gradient"), points=12)
    planned = ct.plan(whole.drop("gradient"), points=12, phase="mode=BODY")
    assert planned.join(whole, on="time")["mode"].to_list() == ["BODY"] * 12


def test_more_points_than_the_logs_have_room_for_are_refused(frames, tmp_path):
    frames[0].write_csv(tmp_path / "one.csv")
    assert "room for only" in refuse("plan", tmp_path / "one.csv", "--points", 90, "--target", "none")


def test_a_name_that_starts_like_a_formula_stays_text(frames, tmp_path):
    frames[0].drop("gradient").rename({"melt_level": "=1+1"}).write_parquet(tmp_path / "log.parquet")
    assert "'=1+1" in table("plan", tmp_path / "log.parquet", "--points", 3)[0]
