"""The engine without a process: clocks, late and repeated readings, states sent on change, restarts and reloads."""

import numpy as np
import pytest

from cztrend.core.engine import Engine
from cztrend.core.readings import Bad, Origin, Readings
from cztrend.core.snapshot import Snapshot
from cztrend.times import parse_stamp
from support.machine import INTERVAL, MINUTE, START, deployment

HOUR = 60 * MINUTE


class Bench:
    """A source with a reading every 20 s, which sends its phase and its set point only on change."""

    def __init__(self, *, offset=0, durable=True, **settings):
        self.engine, self.now, self.offset, self.durable = Engine(*deployment(**settings)), START, offset, durable
        self.outputs = []
        self.send({"mode": "BODY", "set_point": 1.0}, self.stamp)

    @property
    def stamp(self):
        return self.now + self.offset

    def send(self, values, stamp, origin=Origin.LIVE):
        self.outputs += self.engine.take(Readings(values, stamp, origin, self.durable), self.now)

    def reading(self):
        self.now += INTERVAL
        return {"clock": (self.now - START) / MINUTE, "noise": self.now % 7 / 7}, self.stamp

    def play(self, minutes, origin=Origin.LIVE):
        """Gives the results of these minutes."""
        before = len(self.outputs)
        for _ in range(3 * minutes):
            self.send(*self.reading(), origin)
        return [output.result for output in self.outputs[before:] if output.cell]

    def restart(self, *, kept=True):
        snapshot = Snapshot.from_bytes(self.engine.snapshot().to_bytes())
        self.engine = Engine(self.engine.model, self.engine.settings, snapshot=snapshot)
        self.engine.reconnected(kept)

    def minutes(self):
        return [(output.time_ms - self.offset - START) // MINUTE for output in self.outputs if output.cell]


@pytest.fixture
def bench():
    bench = Bench()
    assert bench.play(10)[-1].valid
    return bench


def valid(results):
    return [result.valid for result in results]


def test_a_phase_change_that_comes_after_its_cell_has_closed_still_counts(bench):
    bench.send({"mode": "MELT"}, bench.stamp - 20_000)
    assert valid(bench.play(3)) == [False] * 3


@pytest.mark.parametrize("offset", [5 * MINUTE, -5 * MINUTE])
def test_a_bare_phase_counts_whatever_the_sources_clock_shows(offset):
    bench = Bench(offset=offset)
    assert bench.play(10)[-1].valid
    bench.send({"mode": "MELT"}, None)
    assert valid(bench.play(3)) == [False] * 3


def test_a_flushed_old_phase_does_not_undo_a_newer_one(bench):
    bench.send({"mode": "MELT"}, bench.stamp)
    bench.send({"mode": "BODY"}, bench.stamp - 5 * MINUTE)
    assert valid(bench.play(3)) == [False] * 3


def test_a_phase_change_in_a_restart_comes_with_the_backlog(bench):
    bench.restart()
    bench.send({"mode": "MELT"}, None, Origin.BACKLOG)
    assert valid(bench.play(3)) == [False] * 3


@pytest.mark.parametrize(("durable", "kept"), [(False, True), (True, False)])
def test_a_phase_that_may_have_changed_unseen_is_unknown_until_it_is_sent_again(durable, kept):
    bench = Bench(durable=durable)
    bench.play(10)
    bench.restart(kept=kept)
    results = bench.play(10)
    assert not any(valid(results)) and "mode may have changed" in results[0].reason
    bench.send({"mode": "BODY", "set_point": 1.0}, START)  # with the stamp of its last change
    assert bench.play(3)[-1].valid


def test_a_retained_value_ends_the_doubt_at_no_cost(bench):
    bench.restart(kept=False)
    bench.send({"mode": "BODY", "set_point": 1.0, "noise": 99.0}, None, Origin.RETAINED)
    results = bench.play(3)
    assert all(valid(results)) and max(result.p2 for result in results) < 1


def test_an_old_retained_phase_does_not_undo_what_came_since(bench):
    bench.send({"mode": "BODY"}, None, Origin.RETAINED)
    bench.send({"mode": "MELT"}, None)
    bench.restart()
    bench.send({"mode": "BODY"}, None, Origin.RETAINED)
    assert valid(bench.play(3)) == [False] * 3


def test_a_hole_after_a_long_backlog_may_have_swallowed_a_phase_change(bench):
    bench.restart()
    bench.play(5, Origin.BACKLOG)
    bench.now += 20 * MINUTE
    assert not any(valid(bench.play(10)[2:])) and bench.engine.wants_states


@pytest.mark.parametrize(("minutes", "known"), [(12, True), (180, False)])
def test_states_outlast_a_stop_but_not_hours_of_silence(bench, minutes, known):
    bench.restart()
    bench.now += minutes * MINUTE
    assert bench.play(8)[-1].valid == known


def test_a_set_point_resumes_as_its_value_and_not_as_a_mean(bench):
    bench.send({"set_point": 2.0}, bench.stamp + 30_000)
    assert bench.play(1)[0].p3 == 1.5
    bench.restart()
    assert bench.play(1)[0].p3 == 2


@pytest.mark.parametrize("value", [Bad("quality is Bad"), None, 3.4e38, ""])
def test_a_bad_phase_is_not_the_old_one(bench, value):
    bench.send({"mode": value}, bench.stamp + 30_000)
    assert valid(bench.play(2)) == [False] * 2


@pytest.mark.parametrize(("mode", "expected"), [("BODY", True), ("TAIL", False)])
def test_a_reload_takes_the_new_list_of_phases_and_judges_the_history_by_it(bench, mode, expected):
    bench.send({"mode": mode}, bench.stamp)
    assert all(valid(bench.play(3)))
    bench.engine = bench.engine.with_model(*deployment("second", ["BODY"]))
    assert valid(bench.play(3)) == [expected] * 3


def test_minutes_without_readings_are_never_good(bench):
    bench.restart()
    bench.now += 8 * MINUTE
    results = bench.play(1)
    assert [result.reason for result in results[1:8]] == ["the source was silent"] * 7


@pytest.mark.parametrize("offset", [8 * HOUR, -8 * HOUR])
def test_staleness_is_on_our_clock(offset):
    bench = Bench(offset=offset)
    assert parse_stamp(bench.play(5)[-1].valid_until) == bench.now + 3 * MINUTE


@pytest.mark.parametrize("value", [3.4e38, -3.4028235e38, "3.4e38", float("inf"), 10**400])
def test_a_sentinel_is_no_value(bench, value):
    for _ in range(6):
        values, stamp = bench.reading()
        bench.send(values | {"noise": value}, stamp)
    assert not bench.outputs[-1].result.valid


def test_a_backlog_goes_into_history_only_and_needs_stamps(bench):
    bench.restart()
    bench.outputs.clear()
    assert all(valid(bench.play(9, Origin.BACKLOG)))
    bench.send(bench.reading()[0], None, Origin.BACKLOG)
    assert not any(output.is_present for output in bench.outputs) and bench.engine.counts["untimed"] == 1
    assert all(valid(bench.play(1))) and bench.outputs[-1].is_present


def test_a_gateways_own_backlog_is_not_shown_as_the_present(bench):
    buffered = [bench.reading() for _ in range(3 * 20)]
    bench.outputs.clear()
    for reading in buffered:
        bench.send(*reading)
    assert [output.is_present for output in bench.outputs] == [False] * 17 + [True] * 3


@pytest.mark.parametrize("pace", [1.2, 1.05, 1.002, 1, 0.8])
def test_a_lag_is_no_new_clock(bench, pace):
    """A gateway drains the buffer of an hour's outage at real time or little more, or falls ever further behind."""
    start = bench.now
    readings = [bench.reading() for _ in range(3 * 120)]
    bench.now, bench.outputs = start + (HOUR if pace >= 1 else 0), []
    for values, stamp in readings:
        bench.now += round(INTERVAL / pace)
        before = len(bench.outputs)
        bench.send(values, stamp)
        assert bench.now - stamp <= 2 * MINUTE or not any(o.is_present and o.cell for o in bench.outputs[before:])
    assert bench.outputs[-1].is_present and "come late" in bench.outputs[-1].result.reason
    assert parse_stamp(bench.outputs[-2].result.valid_until) < bench.now


@pytest.mark.parametrize(("lost_ms", "is_present"), [(8, True), (120, False)])
def test_a_slow_clock_is_followed_and_a_lag_that_creeps_is_not(bench, lost_ms, is_present):
    for _ in range(3 * 600):
        bench.now, bench.offset = bench.now + lost_ms, bench.offset - lost_ms
        bench.send(*bench.reading())
    assert bench.outputs[-1].is_present and bench.outputs[-1].result.valid == is_present


def test_small_steps_back_do_not_add_up_to_a_lag(bench):
    for _ in range(4):
        bench.offset -= 50_000
        bench.play(8)
    assert bench.outputs[-1].is_present and bench.outputs[-1].result.valid


@pytest.mark.parametrize("mishap", ["swap", "hole", "skip", "old message"])
def test_an_odd_stamp_does_not_make_a_steady_lag_a_new_clock(bench, mishap):
    bench.now, bench.offset = bench.now + HOUR, -HOUR
    old = bench.reading()
    bench.send(*old)
    bench.play(10)
    readings = [bench.reading() for _ in range(9 if mishap == "hole" else 2)]
    bench.offset += 10 * MINUTE * (mishap == "skip")  # the gateway drops a part of its queue
    for reading in {"swap": readings[::-1], "old message": [*readings, old]}.get(mishap, []):
        bench.send(*reading)
    bench.play(10)
    assert "come late" in bench.outputs[-1].result.reason


def test_a_restart_takes_a_steady_lag_for_the_new_clock(bench):
    bench.now, bench.offset = bench.now + HOUR, -HOUR
    bench.play(10)
    assert "come late" in bench.outputs[-1].result.reason
    bench.restart()
    bench.play(6)
    assert bench.outputs[-1].is_present and bench.outputs[-1].result.valid


def test_a_clock_that_was_set_back_during_an_outage_is_followed(bench):
    bench.now, bench.offset = bench.now + 30 * MINUTE, -10 * MINUTE
    assert bench.play(10)[-1].valid and bench.outputs[-1].is_present and bench.outputs[-1].cell


def test_two_bare_changes_between_two_readings_both_count(bench):
    bench.send({"mode": "MELT"}, None)
    bench.send({"mode": "BODY"}, None)
    assert valid(bench.play(2)) == [False, True]


def test_a_phase_that_came_with_a_stray_stamp_counts(bench):
    bench.send({"clock": 0.0, "mode": "MELT"}, bench.stamp + HOUR)
    assert valid(bench.play(3)) == [False] * 3


def test_a_phase_that_changed_just_as_the_clock_went_back_counts(bench):
    bench.offset = -HOUR
    bench.send({"mode": "MELT"}, bench.stamp)
    assert not any(valid(bench.play(6)))


def test_a_phase_that_is_sent_again_after_a_doubt_may_have_changed_and_changed_back(bench):
    bench.restart(kept=False)
    bench.send(*bench.reading())
    bench.send({"mode": "BODY", "set_point": 1.0}, bench.stamp)
    assert valid(bench.play(2)) == [False, True]


def test_a_reload_does_not_forget_that_the_open_cell_began_outside_the_phase(bench):
    bench.send({"mode": "TAIL"}, bench.stamp)
    bench.send(*bench.reading())
    bench.send({"mode": "BODY"}, bench.stamp)
    bench.engine = bench.engine.with_model(*deployment("second", ["BODY"]))
    assert not bench.play(1)[0].valid


def test_a_flush_after_live_data_costs_nothing(bench):
    buffered = [bench.reading() for _ in range(8)]
    bench.play(2)
    for reading in buffered:
        bench.send(*reading)
    assert all(valid(bench.play(3)))
    assert bench.minutes() == list(range(1, 18)) and bench.engine.counts["late"] == 8


@pytest.mark.parametrize("shift", [5 * MINUTE, HOUR, 10**11, -30 * MINUTE, -(10**11)])
def test_three_stray_stamps_cost_nothing(bench, shift):
    for i in range(3):
        bench.send({"clock": 0.0, "noise": 0.0}, bench.stamp + shift + i * MINUTE)
    assert all(valid(bench.play(3))) and bench.minutes() == list(range(1, 14))
    assert bench.engine.counts["set_aside"] + bench.engine.counts["late"] == 3


def test_old_data_sent_again_after_a_silence_and_a_restart_adds_nothing():
    bench = Bench()
    readings = [bench.reading() for _ in range(3 * 30)]
    for _ in range(2):
        for reading in readings:
            bench.send(*reading)
        bench.engine.tick(bench.now + 10 * MINUTE)
        bench.restart()
    assert all(valid(bench.play(2))) and bench.minutes() == list(range(1, 33))


@pytest.mark.parametrize("step", [-HOUR, -(10**11)])
def test_a_clock_that_really_goes_back_is_followed_and_keeps_the_states(bench, step):
    bench.offset = step
    results = bench.play(5)
    assert valid(results[:2]) == [False, True] and results[-1].valid
    assert any(output.clock_went_back for output in bench.outputs)


def test_readings_that_are_accepted_in_the_end_are_not_counted_as_set_aside():
    bench = Bench(offset=HOUR)
    for _ in range(30):
        values, stamp = bench.reading()
        for name, value in values.items():
            bench.send({name: value}, stamp)
    assert bench.outputs[-1].result.valid and not +bench.engine.counts


def test_silence_is_announced_once_and_a_step_of_our_clock_is_none(bench):
    bench.engine.shift_clock(HOUR)
    assert bench.engine.tick(bench.now + HOUR + MINUTE) == []
    (silent,) = bench.engine.tick(bench.now + HOUR + 3 * MINUTE)
    assert "silent" in silent.result.reason and silent.time_ms == bench.stamp + 3 * MINUTE + 1
    assert bench.engine.tick(bench.now + 2 * HOUR) == []


def test_a_long_run_gives_the_same_in_pieces(monkeypatch):
    rng = np.random.default_rng(0)
    times = START + np.cumsum(rng.choice([20_000, 250_000, 700_000], 900, p=[0.96, 0.03, 0.01]))
    values = np.column_stack([rng.random((900, 2)), np.ones((900, 2))])
    engine = Engine(*deployment())
    whole = list(engine.run(times, values))
    monkeypatch.setattr("cztrend.core.grid._BLOCK_VALUES", 4 * 7)
    cut = list(engine.run(times, values))
    assert len(cut) > 5 * len(whole)
    assert [r for stretch in cut for r in stretch.results] == [r for stretch in whole for r in stretch.results]
