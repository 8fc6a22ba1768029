"""`evaluate` recognises the logs that a model trained on."""

from pathlib import Path

import polars as pl
import pytest

import cztrend_training as ct
from cztrend_training.evaluation.overlap import find_training_runs
from cztrend_training.simulator.files import to_frame
from cztrend_training.simulator.pull import simulate_pull
from support.toy import toy


def minute_means(run, **how):
    return run.group_by_dynamic("time", every="1m", **how).agg(pl.all().mean())


RELEASED = Path(__file__).parents[2] / "released"
SENSORS = pl.exclude("time", "gradient")
EXPORTS = {
    "a part": lambda run: run[3003:5000],
    "another time zone": lambda run: run.with_columns(pl.col("time").dt.offset_by("8h")),
    "single precision": lambda run: run.with_columns(SENSORS.cast(pl.Float32)),
    "minute means": minute_means,
    "end-inclusive minute means": lambda run: run.group_by_dynamic(
        "time", every="1m", closed="right", label="right"
    ).agg(pl.all().mean()),
    "every 30 s": lambda run: run.gather_every(3, 1),
    "another target": lambda run: run.with_columns(pl.col("gradient") * 1.1),
}


@pytest.fixture
def run(trained):
    return pl.read_parquet(trained / "logs" / "simulated-run-03.parquet")


@pytest.mark.parametrize("export", EXPORTS)
def test_a_training_run_does_not_pass_however_it_is_exported(model, run, export):
    evaluation = ct.evaluate(model, {"renamed": EXPORTS[export](run)})
    assert evaluation.metrics.training_overlap.everything
    assert not evaluation.fit and not evaluation.metrics.next_trend.verdict.fit
    assert "trained on all these logs (renamed)" in str(evaluation) and str(evaluation).startswith("Can't tell")


def test_training_runs_among_new_ones_are_left_out(model, run, pull):
    alone = ct.evaluate(model, {"new": to_frame(pull)}).metrics
    mixed = ct.evaluate(model, {"old": run, "new": to_frame(pull)}).metrics
    assert (alone.training_overlap.runs, mixed.training_overlap.runs) == ([], ["old"])
    assert (mixed.trend, mixed.advisories, mixed.statuses) == (alone.trend, alone.advisories, alone.statuses)
    assert mixed.card.trend == model.card.verdicts[0]


def test_the_solves_of_a_training_run_are_not_counted_as_scored(model, run, pull):
    solved = pl.when(pl.int_range(pl.len()) % 180 == 90).then("gradient")
    old, new = run[:3000].with_columns(solved), to_frame(pull).with_columns(solved)
    assert ct.evaluate(model, {"old": old, "new": new}).metrics.data.solves == new["gradient"].count()


def test_a_run_that_went_on_after_training_is_scored_from_there(model, run, pull):
    later = to_frame(pull).with_columns(pl.col("time") - pl.col("time").first() + run["time"][-1])[1:]
    found = ct.evaluate(model, pl.concat([run, later])).metrics
    assert 300 < found.data.scored < 8 * 60


def test_another_furnace_at_the_same_time_is_new(model, run):
    for seed in range(20):
        sister = to_frame(simulate_pull(seed + 100, hours=3, start_ms=run["time"].dt.epoch("ms")[seed * 300]))
        log = ct.read_logs(sister).read()
        assert not list(find_training_runs(model.stored_card(), log, log.runs[0]))


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_released_model_is_not_claimed_to_be_checked(release):
    evaluation = ct.evaluate(RELEASED / release / "model.onnx", toy(99))
    assert not evaluation.metrics.training_overlap.fully_checked and "does not list its training runs" in str(
        evaluation
    )


def test_a_model_of_release_0_2_0_knows_its_landmarks():
    found = ct.evaluate(RELEASED / "0.2.0" / "model.onnx", {"new": toy(99), "old": toy(1)}).metrics.training_overlap
    assert found.runs == ["old"]
