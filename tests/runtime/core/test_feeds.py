"""Healthy sensors on slow, gappy and on-change feeds get no blame, and a faulty one is still seen there."""

import numpy as np
import pytest

from cztrend.core.cells import Known
from cztrend.core.engine import Engine
from cztrend.core.readings import BAD
from cztrend.core.settings import Settings
from support.models import CELL, batch, matrix, on_change

HEATER, LEVEL, WEIGHT, ROTATION = "heater_temperature", "melt_level", "crystal_weight", "crystal_rotation"


def share(flags):
    return np.mean(list(flags))


def not_normal(results):
    return [cell for cell, result in enumerate(results) if cell >= 29 and result.status != "normal"]


def blamed(results):
    return [r.reason for r in results if any(word in r.reason for word in ("disagrees", "frozen", "moves unlike"))]


@pytest.fixture(scope="module")
def dense(model, pull):
    return batch(model, pull.times, matrix(model, pull))


@pytest.fixture
def values(model, pull):
    return matrix(model, pull)


@pytest.fixture(scope="module")
def at(model):
    return model.card.names.index


@pytest.mark.parametrize("feed", ["on change", "one on change", "every minute", "one every 2 minutes", "half lost"])
def test_a_thinned_feed_stays_normal_with_no_setting(model, pull, values, dense, at, feed):
    rows, sent = np.arange(len(values)), on_change(model, values)
    if feed == "on change":
        values = sent
    elif feed == "one on change":
        values[:, at(ROTATION)] = sent[:, at(ROTATION)]
    elif feed == "every minute":
        values[rows % CELL > 0] = np.nan
    elif feed == "one every 2 minutes":
        values[rows % (2 * CELL) > 0, at(LEVEL)] = np.nan
    else:
        values[np.random.default_rng(0).random(values.shape) < 0.5] = np.nan
    results = batch(model, pull.times, values)[31:]
    assert share(r.status == "normal" for r in results) >= 0.97 and not blamed(results)
    assert share(a.trend == b.trend for a, b in zip(results, dense[31:], strict=True)) >= 0.86


def test_a_source_that_repeats_a_value_within_its_dead_band_must_say_so(model, pull, values):
    sent = on_change(model, values)
    repeated = np.take_along_axis(sent, np.maximum.accumulate((sent == sent).T * np.arange(len(sent)), axis=1).T, 0)
    assert "frozen" in blamed(batch(model, pull.times, repeated))[0]
    assert batch(model, pull.times, repeated, by_exception=True) == batch(model, pull.times, sent)


@pytest.mark.parametrize(("mishap", "most"), [("hole", 0), ("outage", 25), ("forward", 0), ("back", 0)])
def test_a_short_hole_or_a_clock_step_blames_no_sensor(model, pull, values, dense, at, mishap, most):
    rows = np.arange(len(values))
    after, times, kept = rows >= 200 * CELL, pull.times, rows >= 0
    if mishap == "hole":
        values[200 * CELL : 203 * CELL, at(WEIGHT)] = np.nan
    elif mishap == "outage":
        kept = ~after | (rows >= 205 * CELL)
    elif mishap == "forward":
        times = times + 110_000 * after
    else:
        times, kept = times - 110_000 * after, ~after | (rows >= 200 * CELL + 11)
    results = batch(model, times[kept], values[kept])
    assert not blamed(results) and len(not_normal(results)) <= len(not_normal(dense)) + most + 5


def test_a_clock_step_back_during_a_ramp_is_no_jump(model, pull, values, at):
    smooth, lost = values[:, at("average_growth_rate")], 11
    steepest = int(np.abs(smooth[lost:] - smooth[:-lost]).argmax())
    kept = np.delete(values, np.s_[steepest : steepest + lost], axis=0)
    assert not any("jumped" in r.reason for r in batch(model, pull.times[:-lost], kept))


@pytest.mark.parametrize("skew_ms", [-3_600_000, 600_000])
def test_a_tag_whose_changes_are_dropped_for_their_stamps_is_not_held(model, pull, values, skew_ms):
    engine, results = Engine(model), []
    for row, (time, sent) in enumerate(zip(pull.times.tolist()[: 200 * CELL], on_change(model, values), strict=False)):
        changes = {name: value for name, value in zip(model.card.names, sent.tolist(), strict=True) if value == value}
        if LEVEL in changes:
            results += engine.feed({LEVEL: changes.pop(LEVEL)}, time + skew_ms * (row > 100 * CELL), now=time)
        results += engine.feed(changes, time, now=time)
    # The level rests from minute 93 to 182.
    assert results[180].status == "normal" and all(LEVEL in result.reason for result in results[190:])
    assert any(f"{LEVEL} comes with stamps that do not fit" in result.reason for result in results)


def test_old_changes_that_are_flushed_after_the_newest_end_no_hold(model, pull, values):
    engine, sent = Engine(model), on_change(model, values)
    sent[100 * CELL] = values[100 * CELL]  # after an outage of four minutes, the gateway sends every tag once
    order = [*range(96 * CELL), 100 * CELL, *range(96 * CELL, 100 * CELL), *range(100 * CELL + 1, 130 * CELL)]
    results = []
    for row, now in zip(order, np.maximum.accumulate(pull.times[order]).tolist(), strict=True):
        changes = {
            name: float(value) for name, value in zip(model.card.names, sent[row], strict=True) if value == value
        }
        results += engine.feed(changes, int(pull.times[row]), now=now)
    assert results[-1].status == "normal" and not any("is bad" in result.reason for result in results)


def test_a_dead_source_is_still_seen(model, pull, values):
    alive = np.r_[: 300 * CELL, 307 * CELL : len(values)]
    results = batch(model, pull.times[alive], on_change(model, values)[alive])
    assert results[299].valid and {result.reason for result in results[301:307]} == {"the source was silent"}
    engine = Engine(model, Settings(by_exception=True))
    engine.tick(0)
    assert engine.tick(179_000) == [] and "silent" in engine.tick(180_000)[0].result.reason


@pytest.mark.parametrize(("ends_as", "word", "cell"), [("silent", "has a gap", 303), ("repeats", "frozen", 305)])
def test_a_cyclic_tag_among_tags_sent_on_change_gets_no_more_time(model, pull, values, at, ends_as, word, cell):
    sent, cyclic = on_change(model, values), values[:, at(LEVEL)]
    cyclic[250 * CELL : 254 * CELL] = cyclic[250 * CELL]
    cyclic[300 * CELL :] = np.nan if ends_as == "silent" else cyclic[300 * CELL]
    sent[:, at(LEVEL)] = cyclic
    results = batch(model, pull.times, sent)
    assert word in results[cell].reason and all(LEVEL in r.reason and r.status != "normal" for r in results[cell:])


def test_a_cyclic_tag_that_had_a_dropout_still_goes_stale(model, pull, values, at):
    values[290 * CELL : 294 * CELL, at(LEVEL)] = values[296 * CELL :, at(LEVEL)] = np.nan
    assert f"{LEVEL} is missing or stale" in batch(model, pull.times, values)[305].reason


def test_a_gateway_that_sends_its_old_values_with_new_stamps_is_frozen(model, pull, values):
    sent = on_change(model, values)
    sent[300 * CELL :] = [column[column == column][-1] for column in sent[: 300 * CELL].T]
    sent[:, model.card.names.index(WEIGHT)] = values[:, model.card.names.index(WEIGHT)]
    assert {(r.status, "frozen" in r.reason) for r in batch(model, pull.times, sent)[305:]} == {("failure", True)}


@pytest.mark.parametrize("every", [CELL, 15])
def test_a_whole_feed_that_freezes_shows_as_soon_if_it_is_slow(model, pull, values, every):
    sent = on_change(model, values)
    sent[300 * CELL :] = np.nan
    sent[300 * CELL :: every] = [column[column == column][-1] for column in sent[: 300 * CELL].T]
    assert {(r.status, "frozen" in r.reason) for r in batch(model, pull.times, sent)[305:]} == {("failure", True)}


def test_a_tag_sent_on_change_goes_stale_once_it_is_quiet_for_longer_than_it_can_be(model, pull, values, at):
    sent, quiet_cells = on_change(model, values), model.card.inputs[at(WEIGHT)].max_quiet_ms // 60_000
    sent[300 * CELL :, at(WEIGHT)] = np.nan
    assert quiet_cells < 15 and f"{WEIGHT} is missing" in batch(model, pull.times, sent)[306 + quiet_cells].reason


def test_a_cell_says_how_well_it_is_known(model, pull, values, at):
    values[100 * CELL : 112 * CELL, at(HEATER)] = np.nan
    known = np.concatenate([stretch.cells.known[:, at(HEATER)] for stretch in Engine(model).run(pull.times, values)])
    expected = [Known.READ, *[Known.HELD] * 3, *[Known.BRIDGED] * 5, *[Known.ABSENT] * 4, Known.READ]
    assert known[99:113].tolist() == expected


@pytest.mark.parametrize("glitch", [0.0, BAD])
def test_one_wrong_reading_of_the_phase_costs_one_trend(model, pull, values, glitch):
    phase = np.ones(len(values))
    phase[200 * CELL + 5] = glitch
    results = batch(model, pull.times, np.column_stack((values, phase)), phase_tag="mode")
    assert [cell for cell in range(29, len(results)) if not results[cell].trend] == [200]


@pytest.mark.parametrize(("readings", "is_held"), [(1, True), (200 * CELL, False)])
def test_a_phase_is_held_unless_it_came_on_a_cycle(model, pull, values, readings, is_held):
    phase = np.where(np.arange(len(values)) < readings, 1.0, np.nan)
    results = batch(model, pull.times, np.column_stack((values, phase)), phase_tag="mode")[203:]
    assert all(r.trend if is_held else r.reason == "mode is missing or stale" for r in results)
