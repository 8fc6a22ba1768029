"""What is learnt of each column, from dense logs, from logs sent on change, and from a historian's."""

import numpy as np
import polars as pl
import pytest

import cztrend_training as ct
from cztrend.core.gate import impossible_readings
from cztrend_training.data.building import build_dataset
from cztrend_training.data.compression import is_compressed
from cztrend_training.data.labels import Timing
from cztrend_training.data.signals import describe_column
from support.models import from_historian, matrix, on_change


@pytest.fixture(scope="module")
def logs(model, pull):
    values, rng = matrix(model, pull), np.random.default_rng(0)
    tables = {
        "dense": values,
        "on change": on_change(model, values),
        "lost": np.where(rng.random(values.shape) < 0.8, np.nan, values),
        "historian": from_historian(model, values),
    }
    frames = {name: pl.DataFrame(table, model.card.names, orient="row") for name, table in tables.items()}
    return {name: frame.fill_nan(None).with_columns(time=pull.times) for name, frame in frames.items()}


def runs(frame):
    return ct.read_logs(frame).read().runs


@pytest.mark.parametrize("feed", ["dense", "on change", "historian"])
def test_a_measurement_is_no_set_point_however_it_was_logged(model, logs, feed):
    signals = [describe_column(runs(logs[feed]), name, 60_000, 1_200_000) for name in model.card.names]
    assert [signal.name for signal in signals if signal.kind == "set point"] == ["magnet_position"]
    assert all(s.frozen_cells <= 20 and s.max_hold_ms <= 360_000 for s in signals if s.kind == "measurement")


def test_only_a_historians_points_are_joined_by_lines_and_a_note_says_so(model, logs, capsys):
    assert [name for name, frame in logs.items() if is_compressed(runs(frame)[0])] == ["historian"]
    results, dense = ct.predict(model, logs["historian"], progress=True)[29:], ct.predict(model, logs["dense"])[29:]
    assert "later readings" in " ".join(capsys.readouterr().err.split())
    assert (results["status"] == "normal").mean() >= 0.97 and (results["trend"] == dense["trend"]).mean() >= 0.86


def test_a_stand_in_is_impossible_and_a_real_step_is_not():
    values = 20 + np.random.default_rng(0).normal(0, 0.1, 300) + 5 * (np.arange(300) > 150)
    values[:10], values[200:230] = -127, 9999
    assert np.flatnonzero(impossible_readings(values)).tolist() == [*range(10), *range(200, 230)]


def test_a_short_noisy_dropout_is_impossible_too():
    values = 20 + np.random.default_rng(0).normal(0, 0.1, 3000)
    values[50:54] -= 147
    assert np.flatnonzero(impossible_readings(values)).tolist() == [50, 51, 52, 53]


@pytest.mark.parametrize("rows", [range(100, 130), range(100, 300, 2)], ids=["for a while", "on and off"])
def test_a_faulty_sensors_noise_does_not_make_its_level_possible(rows):
    values = 31 + np.sin(np.arange(480) / 23)
    values[rows] = 1370 + np.random.default_rng(0).normal(0, 0.1, len(rows))
    assert np.flatnonzero(impossible_readings(values)).tolist() == list(rows)


def test_a_signal_that_is_switched_on_for_a_while_keeps_both_levels():
    values = np.random.default_rng(0).normal(0, 0.01, 480)
    values[100:180] += np.linspace(20, 30, 80)
    assert not impossible_readings(values).any()


@pytest.mark.parametrize(("interval_s", "is_checked"), [(10, True), (60, False)])
def test_only_a_dense_log_shows_how_long_an_input_may_be_mere_noise(interval_s, is_checked):
    minutes = np.arange(0, 6000, interval_s / 60)
    steps = minutes // 200 % 2 + np.random.default_rng(0).normal(0, 0.02, len(minutes))
    frame = pl.DataFrame({"time": 1_767_592_800 + (60 * minutes).round(), "x": steps, "y": np.sin(minutes / 40)})
    (spec,) = build_dataset(runs(frame), ["x"], "y", Timing(60_000, 1_200_000), 0.1).inputs
    assert (spec.stuck_cells is not None) == is_checked
    assert not is_checked or spec.stuck_cells > 200
