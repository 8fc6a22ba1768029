"""What is recorded, on a clock that the test turns. Times are minutes after noon."""

import csv
import io
import json
from datetime import UTC, datetime

import pytest
from aiohttp.web import HTTPBadRequest
from hypothesis import given
from hypothesis import strategies as st

from cztrend.core import reasons
from cztrend.core.findings import Finding, Kind, decide
from cztrend.fleet import export
from cztrend.fleet.events import Event, EventFilter
from cztrend.fleet.messages import decode_result
from cztrend.fleet.ordering import ReorderBuffer
from cztrend.fleet.pages import Pages
from cztrend.fleet.routes import parse_filter
from cztrend.times import DAY_MS, HOUR_MS, MINUTE_MS, format_stamp
from support.fleet import heartbeat, result

SILENT = {"status": "failure", "reason": "the source is silent: no new readings for 3min"}
WAS_SILENT = {"status": "failure", "reason": "the source was silent"}


class Runtime:
    """Publishes to a rig as a runtime does."""

    def __init__(self, rig):
        self.rig, self.noon_ms, self.seq, self.status = rig, rig.now.wall_ms, 0, {}
        self.start()

    def start(self):
        self.started_ms = self.rig.now.wall_ms
        self.notice("no readings yet")
        self.beat()

    def stop(self):
        self.beat(online=False)
        self.notice("the runtime was stopped")

    def notice(self, reason):
        self.show(self.rig.result(seq=0, status="failure", reason=reason))

    def show(self, present, *, retained=False):
        self.present = present
        self.rig.send("trend", present, retained=retained)

    def beat(self, **changes):
        now_ms = self.rig.now.wall_ms
        clocks = {"time": format_stamp(now_ms), "uptime_s": (now_ms - self.started_ms) // 1000}
        self.rig.send("status", heartbeat(self.present, **clocks | self.status | changes))
        self.rig.seen()

    def idle(self, minutes):
        for _ in range(round(12 * minutes)):
            self.rig.wait(5)
            self.beat()

    def next_result(self, minutes_ago=0, **changes):
        self.seq += 1
        return self.rig.result(-minutes_ago, seq=self.seq, **changes)

    def play(self, minutes, **changes):
        for _ in range(minutes):
            self.idle(1)
            self.show(self.next_result(**changes))

    def lose_source(self, minutes):
        self.idle(3)
        self.show(self.next_result(**SILENT, valid_until=format_stamp(self.rig.now.wall_ms)))
        self.idle(minutes - 3)

    def regain_source(self, minutes, **last_good):
        self.rig.send("past", self.next_result(minutes - 1, **last_good))
        for ago in range(minutes - 2, -1, -1):
            self.rig.send("past", self.next_result(ago, **WAS_SILENT))

    def rows(self, kind):
        """(state, start, end), in the list's order. An unknown start or end is text that ends in "?"."""

        def minute(ms, unknown):
            value = None if ms is None else round((ms - self.noon_ms) / MINUTE_MS)
            return f"{value}?" if unknown else value

        events = self.rig.events(kind=kind)
        return [(e.state, minute(e.start_ms, e.start_unknown), minute(e.end_ms, e.end_unknown)) for e in events]

    def details(self, kind):
        return [event.details for event in self.rig.events(kind=kind)]


@pytest.fixture
def runtime(rig):
    runtime = Runtime(rig)
    runtime.play(1)
    return runtime


def test_an_alert_keeps_its_start_and_its_first_drivers_in_every_period(rig, runtime):
    runtime.play(4, alert="rising", driver_1="a falling")
    runtime.play(70, alert="rising", driver_1="a rising")
    assert runtime.rows("alert") == [("rising", 2, None)]
    runtime.play(1, alert="falling")
    runtime.play(1)
    before = rig.events(1, kind="alert")
    rig.restart()
    assert before == rig.events(kind="alert")
    assert runtime.rows("alert") == [("falling", 76, 77), ("rising", 2, 76)]
    assert runtime.details("alert")[1] == "with a falling"


def test_a_short_hole_does_not_split_an_alert_and_makes_short_rows(runtime):
    runtime.play(5, alert="rising")
    runtime.lose_source(4)
    assert runtime.rows("alert") == [("rising", 2, "6?")]
    runtime.regain_source(4, alert="rising")
    reason = "; ".join(f"sensor_number_{n} has a gap, bridged with its last value" for n in range(14))
    runtime.play(5, alert="rising", driver_1="other rising", status="off_spec", reason=reason)
    runtime.play(1)
    assert (runtime.rows("alert"), runtime.details("alert")) == ([("rising", 2, 16)], ["with melt_level falling"])
    assert runtime.rows("status") == [("off_spec", 11, 16), ("failure", 6, 11)]
    assert runtime.details("status")[0] == "sensor_number_0 has a gap, bridged with its last value (and 13 more)"


def test_an_alert_after_a_long_break_is_another(runtime):
    runtime.play(2, alert="rising")
    runtime.play(15, alert="unknown")
    runtime.play(1, alert="rising")
    assert runtime.rows("alert") == [("rising", 19, None), ("rising", 2, "3?")]


def test_each_cause_of_a_status_is_one_row(rig, runtime):
    for status, reason in (
        ("off_spec", "T1 has a gap, bridged with its last value"),
        ("failure", "T1 is missing or stale"),
        ("failure", "T1 is missing or stale; T2 is absurd (9; trained on 1 to 2)"),
        ("check_function", "history is filling: 29 min left; T1 was lost"),
        ("check_function", "T1 is outside the trained phase (0; trained on 1 to 2)"),
        ("check_function", "history is filling: 29 min left"),
        ("check_function", "history is filling: 28 min left"),
        ("maintenance_required", "T1, T2 drifted from the training data: retrain"),
        ("off_spec", "T1 is frozen, going on without it"),
    ):
        runtime.play(1, status=status, reason=reason)
    assert [
        (*row, event.worst, event.details)
        for row, event in zip(runtime.rows("status"), rig.events(kind="status"), strict=True)
    ] == [
        ("off_spec", 10, None, "", "T1 is frozen, going on without it"),
        ("maintenance_required", 9, 10, "", "T1, T2 drifted from the training data: retrain"),
        ("check_function", 7, 9, "", "history is filling"),
        ("check_function", 6, 7, "", "T1 is outside the trained phase (0; trained on 1 to 2)"),
        ("failure", 4, 5, "", "T2 is absurd (9; trained on 1 to 2)"),
        ("off_spec", 2, 6, "failure", "T1 has a gap, bridged with its last value"),
    ]


@pytest.mark.parametrize("kind", [kind for kind in Kind if kind.text.startswith("{tag}")])
def test_every_finding_about_an_input_is_one_cause_of_its_own(kind):
    status, reason, *_ = decide(tuple(Finding(kind, tag, "1; 2" * ("(" in kind.text)) for tag in "ab"), frozenset())
    causes = reasons.causes(status.name, reason)
    assert "; ".join(causes.values()) == reason
    assert [key.split()[-1] for key in causes] in (["a", "b"], ["maintenance_required"])


@pytest.mark.parametrize("killed", [False, True])
def test_a_source_outage_lasts_until_the_readings_are_back_across_a_restart(rig, runtime, killed):
    runtime.lose_source(10)
    rig.restart(30 * 60, killed=killed)
    runtime.show(runtime.present, retained=True)
    runtime.idle(3)
    assert runtime.rows("status") == [("failure", 1, None)]
    runtime.regain_source(43)
    runtime.play(1)
    assert (runtime.rows("status"), runtime.details("status")) == ([("failure", 1, 45)], ["the source is silent"])
    assert runtime.rows("runtime") == [("started", 0, 0)]


@pytest.mark.parametrize("leaf", ["trend", "past"])
def test_a_result_that_was_shown_or_acknowledged_outlasts_a_kill(rig, runtime, leaf):
    rig.wait(5)
    rig.send(leaf, runtime.next_result(-1, alert="rising"))
    if leaf == "trend":
        assert rig.seen().alert == "rising"
    rig.restart(killed=True)
    assert (rig.registry.recent("cz01", 9, rig.now)[0][-1].alert, len(rig.events(kind="alert"))) == ("rising", 1)


def test_a_stop_is_one_event_and_leaves_the_end_of_an_alert_unknown(rig, runtime):
    runtime.play(3, alert="rising")
    runtime.stop()
    for _ in range(2):
        rig.registry.set_broker(rig.now, up=False, error="lost")
        rig.wait(60)
        rig.restart(20 * 60)
        runtime.show(runtime.present, retained=True)
        rig.seen()
        rig.wait(60)
        assert runtime.rows("runtime") == [("stopped", 4, None), ("started", 0, 0)]
    runtime.start()
    runtime.play(1)
    assert runtime.rows("runtime") == [("started", 48, 48), ("stopped", 4, 48), ("started", 0, 0)]
    assert runtime.rows("alert") == [("rising", 2, "4?")]


def test_a_run_between_two_stops_is_not_lost_while_the_page_is_away(rig, runtime):
    runtime.stop()
    rig.restart(60 * 60)
    rig.registry.catching_up = True
    rig.send("past", runtime.next_result(30))
    runtime.show(rig.result(-20, seq=0, status="failure", reason="the runtime was stopped"), retained=True)
    rig.registry.catching_up = False
    assert runtime.rows("runtime") == [("stopped", 41, None), ("stopped", 1, "1?"), ("started", 0, 0)]


def test_a_furnace_cannot_fill_the_disk_with_events(rig, runtime, monkeypatch):
    monkeypatch.setattr("cztrend.fleet.store.MAX_EVENTS_OF_A_FURNACE", 2)
    for alert in ("rising", "falling") * 3:
        runtime.play(1, alert=alert)
    rig.registry.prune(rig.now)
    assert runtime.rows("") == [("falling", 7, None), ("rising", 6, 7), ("falling", 5, 6)]


def test_an_alert_goes_on_across_a_quick_restart_of_its_runtime(rig, runtime):
    runtime.play(3, alert="rising")
    runtime.notice("the runtime is down")
    rig.wait(1)
    runtime.start()
    runtime.play(1, alert="rising")
    assert runtime.rows("alert") == [("rising", 2, None)]
    assert runtime.rows("runtime") == [("started", 4, 4), ("down", 4, 4), ("started", 0, 0)]


def test_a_runtime_that_was_frozen_goes_on_with_what_it_had(rig, runtime):
    runtime.lose_source(5)
    rig.wait(30)
    assert runtime.rows("status") == [("failure", 1, "6?")]
    for _ in range(360):
        rig.wait(5)
        rig.seen()
    runtime.beat()
    assert runtime.rows("status") == [("failure", 1, None)]
    assert runtime.rows("runtime") == [("silent", 6, 36), ("started", 0, 0)]


def test_what_happened_while_the_page_was_away_has_its_own_time_or_says_that_it_has_not(rig, runtime):
    stamp = {minutes: format_stamp(runtime.noon_ms + minutes * MINUTE_MS) for minutes in (10, 30)}
    rig.restart(60 * 60)
    runtime.started_ms = runtime.noon_ms + 20 * MINUTE_MS
    model = {"model_since": stamp[30], "model_change": "rollback", "previous_model": "tried"}
    runtime.beat(previous_stop=stamp[10], **model)
    assert runtime.rows("runtime") == [("started", 20, 20), ("stopped", 10, 20), ("started", 0, 0)]
    assert (runtime.rows("model"), runtime.details("model")) == ([("rollback", 30, 30)], ["from tried to 0123456789ab"])
    rig.restart(60 * 60)
    runtime.beat(model="new", store_error="full", **model)
    assert runtime.rows("model")[0] == ("model", "121?", 121)
    assert runtime.rows("runtime")[0] == ("runtime_error", "121?", None)
    assert runtime.rows("page") == [("page", 61, 121), ("page", 1, 61)]


def test_neither_a_late_heartbeat_nor_a_step_of_the_clock_is_a_start(rig):
    runtime = Runtime(rig)
    rig.wait(9)
    runtime.beat(time=format_stamp(runtime.noon_ms + 3000), uptime_s=3)
    for hours in (5, -5):
        rig.wait(3)
        runtime.beat(time=format_stamp(rig.now.wall_ms + hours * HOUR_MS))
    assert runtime.rows("runtime") == [("started", 0, 0)]


def test_a_restart_during_the_pages_absence_is_found_from_the_uptime_alone(rig, runtime):
    rig.restart(60 * 60)
    runtime.started_ms = runtime.noon_ms + 20 * MINUTE_MS
    runtime.beat()
    assert runtime.rows("runtime") == [("started", 20, 20), ("down", 1, 20), ("started", 0, 0)]


def test_a_heartbeat_that_gives_only_the_model_does_not_say_what_kind_of_change_it_was(runtime):
    for model in ("b", "0123456789ab", "b"):
        runtime.status["model"] = model
        runtime.beat()
        runtime.idle(1)
    assert runtime.rows("model") == [("model", 3, 3), ("model", 2, 2), ("model", 1, 1)]


def test_a_broker_outage_is_one_event_and_its_last_wills_are_none(rig, runtime):
    runtime.play(1, alert="rising")
    present = runtime.present
    runtime.notice("the runtime is down")
    rig.seen()
    rig.registry.set_broker(rig.now, up=False, error="the connection was lost")
    rig.wait(5 * 60)
    rig.registry.set_broker(rig.now, up=True, error="")
    runtime.show(runtime.present, retained=True)
    rig.wait(5)
    assert rig.seen().status == "waiting"
    runtime.show(present)
    runtime.beat()
    assert (runtime.rows("broker"), runtime.rows("runtime")) == ([("broker", 2, 7)], [("started", 0, 0)])
    assert runtime.rows("alert") == [("rising", 2, None)]


def test_a_page_that_stood_still_blames_neither_the_broker_nor_the_runtime(rig, runtime):
    rig.jump(120)
    rig.registry.set_broker(rig.now, up=False, error="the connection was lost")
    rig.wait(1)
    rig.registry.set_broker(rig.now, up=True, error="")
    assert [(event.state, event.details) for event in rig.events()][:-1] == [("page", "it stood still")]


def test_results_that_stop_arriving_are_an_event_but_a_late_one_is_not(runtime):
    runtime.play(1, alert="rising")
    for _ in range(3):
        runtime.beat(seq=3)
    runtime.show(runtime.next_result(alert="rising"))
    runtime.idle(1)
    assert runtime.rows("runtime") == [("started", 0, 0)]
    runtime.status["seq"] = 4
    runtime.idle(1)
    assert (runtime.rows("runtime")[0], runtime.rows("alert")) == (("failure", 3, None), [("rising", 2, "2?")])


def test_an_error_is_one_event_while_its_text_changes(runtime):
    for attempt in range(3):
        runtime.status["store_error"] = f"attempt {attempt}"
        runtime.idle(1)
    runtime.beat(store_error="")
    assert (runtime.rows("runtime")[0], runtime.details("runtime")[0]) == (("runtime_error", 1, 4), "store: attempt 0")


def test_missing_results_are_asked_for_and_recorded_in_their_turn(rig, runtime):
    missing = [runtime.next_result(-minute, alert="rising") for minute in (1, 2, 3)]
    rig.restart(4 * 60)
    runtime.status["last_seq"] = 5
    runtime.show(runtime.next_result())
    runtime.beat()
    assert list(rig.registry.requests(rig.now)) == []
    rig.restart(1, killed=True)
    runtime.beat()
    list(rig.registry.requests(rig.now))
    rig.wait(1)
    assert list(rig.registry.requests(rig.now)) == [("cz01", {"stream": "s1", "from": 2, "to": 4, "topic": "fleet"})]
    for payload in missing:
        rig.send("past", payload)
    assert runtime.rows("alert") == [("rising", 2, 5)]


def test_results_that_never_come_leave_an_end_or_a_start_unknown(runtime):
    runtime.play(1, alert="rising")
    runtime.idle(5)
    runtime.seq += 5
    runtime.status["last_seq"] = runtime.seq
    runtime.play(2, alert="falling")
    listed = Pages(runtime.rig.registry, "").events(EventFilter(8), runtime.rig.now)
    assert "Not up to date for cz01" in listed and "still going on" not in listed
    runtime.idle(3)
    assert runtime.rows("alert") == [("falling", "8?", None), ("rising", 2, "2?")]


@given(st.permutations([*range(2, 9), *range(1, 9)]))
def test_results_come_out_in_order_and_once(order):
    buffer, out = ReorderBuffer(), []
    for seq in (1, *order):
        buffer.add(decode_result(json.dumps(result(seq * MINUTE_MS, seq=seq)).encode()), None)
        out += buffer.release()
    assert [(each.seq, follows_gap) for each, follows_gap in out] == [(seq, False) for seq in range(1, 9)]


@pytest.mark.parametrize("hours_ahead", [0, -30])
def test_an_alert_is_on_its_tile_for_12_hours_and_kept_for_90_days_whatever_its_clock(rig, hours_ahead):
    for seq, alert in enumerate(["none", "rising", "none"], start=1):
        valid_until = format_stamp(rig.now.wall_ms + 180_000)
        rig.live(rig.result(60 * hours_ahead, seq=seq, alert=alert, valid_until=valid_until))
        rig.wait(5)
    for hours, mark, in_a_shift, kept in (
        (11.9, "rising", 1, 1),
        (0.2, None, 0, 1),
        (2147, None, 0, 1),
        (1, None, 0, 0),
    ):
        rig.restart(hours * 3600)
        rig.registry.prune(rig.now)
        assert (rig.seen().recent_alert, len(rig.events(12, kind="alert"))) == (mark, in_a_shift)
        assert len(rig.events(9999, kind="alert")) == kept


def test_a_rehearsal_leaves_no_event(rig):
    rig.live(rig.result(model="rehearsal", alert="rising"), uptime_s=1)
    rig.wait(20)
    assert rig.events() == []


def test_the_filter_and_the_order(rig):
    now_ms = rig.now.wall_ms
    for details, furnace, kind, start_hours, end_hours in (
        ("old", "a", "alert", 30, 29),
        ("long", "b", "status", 40, 2),
        ("new", "a", "alert", 1, 0.5),
        ("outage", None, "broker", 10, 9),
        ("lasting", "b", "status", 50, None),
    ):
        end_ms = end_hours and now_ms - round(end_hours * HOUR_MS)
        rig.registry.store.save_event(Event(furnace, kind, "", details, now_ms - start_hours * HOUR_MS, end_ms))
    for chosen, expected in (
        ({"hours": 8}, "lasting new long"),
        ({"hours": 168}, "lasting new outage old long"),
        ({"furnace": "a"}, "new outage"),
        ({"kind": "status"}, "lasting long"),
        ({"hours": 8, "until": datetime.fromtimestamp((now_ms - DAY_MS) / 1000, UTC)}, "lasting old long"),
    ):
        assert [event.details for event in rig.events(**chosen)] == expected.split()


def test_a_long_list_has_pages(runtime, monkeypatch):
    monkeypatch.setattr("cztrend.fleet.pages.EVENTS_ON_A_PAGE", 2)
    for alert in ("rising", "falling", "rising"):
        runtime.play(1, alert=alert)
    pages = Pages(runtime.rig.registry, "")
    first, second = (pages.events(EventFilter(kind="alert", page=page), runtime.rig.now) for page in (1, 2))
    assert (first.count("<tr data-event"), second.count("<tr data-event")) == (2, 1)
    assert 'href="events?kind=alert&amp;page=2">Older' in first and ">Older" not in second


def test_a_filter_is_read_back_from_its_address():
    chosen = EventFilter(12, datetime(2026, 1, 5, 6, tzinfo=UTC), "炉 & 1", "alert", 2)
    assert parse_filter({key: str(value) for key, value in chosen.query().items()}) == chosen


@pytest.mark.parametrize("query", [{"hours": "0"}, {"hours": "8h"}, {"kind": "alerts"}, {"until": "2026-01-05T06:00"}])
def test_a_wrong_filter_is_named(query):
    with pytest.raises(HTTPBadRequest) as refusal:
        parse_filter(query)
    assert f"{next(iter(query))}`" in refusal.value.text


def test_text_stays_text_in_the_csv():
    events = [Event("=1+1", "status", "@new", 'a,"b" 炉', 1500), Event(None, "page", "page", "", 0, 60_000)]
    first, second = csv.DictReader(io.StringIO(b"".join(export.as_csv(events)).decode()))
    assert (first["furnace"], first["text"], first["end"]) == ("'=1+1", '\'@new: a,"b" 炉', "")
    assert (second["furnace"], second["text"], second["end"]) == ("", "Page outage", "1970-01-01T00:01:00Z")
    listed = json.loads(b"".join(export.as_json(events)))["events"]
    assert [(event["furnace"], event["end"]) for event in listed] == [("=1+1", None), (None, "1970-01-01T00:01:00Z")]
