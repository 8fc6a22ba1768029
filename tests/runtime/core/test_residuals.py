"""The cross-check: a sensor that lies within its range is named and set aside, and a real excursion is not."""

import numpy as np
import pytest

from cztrend.core.cells import RawCells
from cztrend.core.engine import Engine
from cztrend.core.residuals import ResidualMonitor
from cztrend.model.card import CrossCheck
from cztrend.model.session import Model
from cztrend.model.trends import DIRECTIONS
from cztrend_training.simulator.faults import with_fault
from cztrend_training.simulator.furnace import PLANTS
from cztrend_training.simulator.pull import Move, simulate_pull
from support.models import batch, matrix, on_change, rewrite_card

HEATER, CELL = "heater_temperature", 6


def results_of(model, pull):
    return batch(model, pull.times, matrix(model, pull))


def share(flags):
    return np.mean(list(flags))


@pytest.mark.parametrize("kind", ["creep", "cycling", "stuck", "reversed", "hiss", "loose-contact"])
def test_a_lying_pyrometer_is_named_and_the_trend_goes_on_without_it(model, pull, kind):
    lying, healthy = results_of(model, with_fault(pull, HEATER, kind, start=150 * CELL)), results_of(model, pull)
    named = f"{HEATER} disagrees with the other inputs, going on without it"
    assert share(r.status == "off_spec" and named in r.reason for r in lying[350:]) > 0.8
    assert share(a.trend == b.trend for a, b in zip(lying[150:], healthy[150:], strict=True)) > 0.88
    assert all(r.alert != "none" and not r.value_valid for r in lying if named in r.reason)


@pytest.mark.parametrize("name", ["main_heater_power", "crystal_lift", "crystal_diameter"])
def test_the_blame_stays_on_a_sensor_long_after_its_step(model, pull, name):
    values, column = matrix(model, pull), model.card.names.index(name)
    values[200 * CELL :, column] += 0.9 * model.card.inputs[column].max_step
    blamed = [r.reason.split()[0] for r in batch(model, pull.times, values)[200:400] if "disagrees" in r.reason]
    assert len(blamed) > 150 and set(blamed) == {name}


def test_a_new_fault_takes_the_blame_from_one_of_an_hour_ago(model, pull):
    values, at = matrix(model, pull), model.card.names.index
    for name, minute in (("crystal_diameter", 200), (HEATER, 260)):
        values[minute * CELL :, at(name)] += 0.9 * model.card.inputs[at(name)].max_step
    results = batch(model, pull.times, values)[260:300]
    assert share(f"{HEATER} disagrees" in r.reason for r in results) > 0.5
    assert not {r.alert for r in results} & {"rising", "falling"}


def test_a_sensor_that_behaves_again_is_taken_back(model, pull):
    results = results_of(model, with_fault(pull, HEATER, "hiss", start=130 * CELL, stop=170 * CELL))
    assert HEATER in results[165].reason
    assert {r.status for r in results[420:]} == {"normal"}


@pytest.mark.parametrize(("peak", "blamed_cells"), [(0.99, 0), (1.125, 30 + 29), (1.5, 120 + 29), (9.0, 240 + 29)])
def test_a_sensor_stays_suspect_the_longer_the_further_it_passed_its_limit(peak, blamed_cells):
    usual, limits = np.zeros((4, 1, 2)).tolist(), np.ones((4, 1, 2)).tolist()
    monitor = ResidualMonitor(CrossCheck(spans=[1], usual=usual, limits=limits, hold_cells=30, watch_cells=240), 1)
    residuals = np.tile([[0.5], [0.0], [1.0]], (400, 1, 1))  # half of the limit, and once the peak
    residuals[10, 0] = peak
    outcome = monitor.push(residuals, np.zeros(400, int), np.full(400, 99), np.zeros((400, 1), bool))
    assert list(outcome.suspects) == [*range(10, 10 + blamed_cells)]


@pytest.mark.parametrize("case", ["no gap", "gap", "from the start"])
def test_a_creeping_level_seldom_misleads(model, pull, case):
    values, rows = matrix(model, pull), np.arange(len(pull.times))
    onset, judged = (0, 45) if case == "from the start" else (150, 295)
    values[:, model.card.names.index("melt_level")] += (rows / CELL - onset).clip(0) / 60
    kept = (rows // CELL // 10 != 24) | (case != "gap")
    pairs = zip(batch(model, pull.times[kept], values[kept]), results_of(model, pull), strict=True)
    misled = [a.status == "normal" and DIRECTIONS[a.trend] != DIRECTIONS[b.trend] for a, b in pairs]
    assert share(misled[judged : judged + 180]) <= (0.01 if onset else 0.05)


@pytest.mark.parametrize(
    ("dead", "name", "step"),
    [("crystal_rotation", "melt_level", 0.5), (HEATER, "main_heater_power", 1.0), ("main_heater_power", HEATER, 1.5)],
)
def test_while_one_input_is_dead_a_step_on_another_is_named_and_raises_no_alert(model, pull, dead, name, step):
    values, at = matrix(model, pull), model.card.names.index
    values[100 * CELL :, at(dead)] = np.nan
    assert {r.status for r in batch(model, pull.times, values)[110:]} == {"off_spec"}
    values[300 * CELL :, at(name)] += step
    results = batch(model, pull.times, values)[300:360]
    assert {r.alert for r in results} == {"unknown"}
    assert {r.reason.partition(",")[0] for r in results if r.status == "failure"} == {
        f"{name} disagrees with the other inputs"
    }


def test_training_finds_the_input_that_has_only_one_witness(model):
    witnesses = {spec.name: spec.witness for spec in model.card.inputs if spec.witness}
    assert witnesses == {"secondary_heater_power": "main_heater_power"}


def test_an_input_whose_only_witness_is_dead_raises_no_alert_and_is_named(model, model_file, tmp_path):
    pull = simulate_pull(7, hours=6, moves=[Move(160 * CELL, "power", -0.6), Move(200 * CELL, "power", 1.7)])
    values, at = matrix(model, pull), model.card.names.index
    values[100 * CELL :, at(HEATER)] = np.nan
    alerted = [cell for cell, result in enumerate(batch(model, pull.times, values)) if result.alert == "falling"]

    def lose_witnesses(card):
        for spec in card["inputs"]:
            spec["witness"] = HEATER

    unwitnessed = Model.load(rewrite_card(model_file, tmp_path / "model.onnx", lose_witnesses))
    results = batch(unwitnessed, pull.times, values)
    assert {result.alert for result in results[110:]} == {"unknown"}
    assert "main_heater_power drives a large change" in results[alerted[0]].reason


def test_a_stuck_sensor_does_not_silence_a_true_alert(model):
    pull = simulate_pull(7, hours=6, moves=[Move(160 * CELL, "power", -0.6), Move(200 * CELL, "power", 1.7)])
    assert "falling" in {r.alert for r in results_of(model, pull)}
    assert "falling" in {r.alert for r in results_of(model, with_fault(pull, HEATER, "stuck", start=150 * CELL))}


@pytest.mark.parametrize(("dead", "move"), [("main_heater_power", "power"), ("melt_level", "gap")])
def test_a_dead_tag_that_is_sent_on_change_gets_the_blame_and_not_its_witness(model, dead, move):
    pull = simulate_pull(7, hours=6, moves=[Move(200 * CELL, move, 1.7 if move == "power" else 4.0)])
    values, column = matrix(model, pull), model.card.names.index(dead)
    values[:, column] = on_change(model, values)[:, column]
    values[190 * CELL :, column] = np.nan
    named = [r.reason.split()[0] for r in batch(model, pull.times, values) if "disagrees" in r.reason]
    assert len(named) > 60 and set(named) == {dead}


def test_a_real_excursion_stays_normal_and_raises_its_alert(model):
    during = results_of(model, simulate_pull(7, hours=5, moves=[Move(150 * CELL, "gap", 6.0)]))[170:240]
    assert {(r.status, r.trend in (1, 2, 3)) for r in during} == {("normal", True)}
    assert "falling" in {r.alert for r in during}


@pytest.mark.parametrize("plant", ["other-recipe", "sister"])
def test_another_recipe_or_furnace_is_normal(model, plant):
    results = results_of(model, simulate_pull(3, hours=24, plant=PLANTS[plant]))
    assert share(r.status == "normal" for r in results[29:]) >= 0.94
    assert all(r.status == "normal" or "unconfirmed" in r.reason for r in results[29:])


def test_a_start_in_the_middle_of_a_move_raises_no_alarm(model):
    pull = simulate_pull(7, hours=5, moves=[Move(60 * CELL, "power", 0.7), Move(62 * CELL, "gap", 1.5)])
    results = batch(model, pull.times[66 * CELL :], matrix(model, pull)[66 * CELL :])
    assert {r.status for r in results[29:]} == {"normal"}


def test_a_gross_lie_of_an_input_that_is_needed_gives_no_trend(model_file, tmp_path, pull):
    def need_all(card):
        for spec in card["inputs"]:
            spec["dispensable"] = False

    model = Model.load(rewrite_card(model_file, tmp_path / "strict.onnx", need_all))
    results = results_of(model, with_fault(pull, HEATER, "creep", start=200 * CELL, size=20))[220:245]
    assert {(r.status, r.trend, HEATER in r.reason) for r in results} == {("failure", 0, True)}


def test_a_result_depends_only_on_the_stated_memory_and_not_on_the_blocks(model):
    pull = with_fault(simulate_pull(5, hours=16), HEATER, "creep", start=60 * CELL)
    values = matrix(model, pull).reshape(-1, CELL, len(model.card.names)).mean(axis=1)
    times, flags = 60_000 * np.arange(len(values)), np.zeros(values.shape, np.uint8)

    def assess(first, size):
        engine, blocks = Engine(model), [slice(start, start + size) for start in range(first, len(values), size)]
        found = engine.run_cells(RawCells(times[b], values[b], flags[b], b.start == first) for b in blocks)
        return engine.memory_cells, [(r.status, r.reason, r.trend) for stretch in found for r in stretch.results]

    memory, whole = assess(0, 10_000)
    assert HEATER in whole[-1][1]
    assert assess(len(values) - 200 - memory, 7)[1][-200:] == whole[-200:]
