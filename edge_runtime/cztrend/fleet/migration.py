"""Bring a store of format 1 up to date. It had no events, only each furnace's results and the runtime's faults."""

from datetime import timedelta

import msgspec

from cztrend.core import reasons
from cztrend.errors import CztrendError
from cztrend.fleet.events import MODEL, RUNTIME, Event
from cztrend.fleet.furnace import NO_ANSWER, RUNTIME_ERROR, SILENT, STARTING
from cztrend.fleet.messages import REHEARSAL_MODEL, Result
from cztrend.fleet.outages import OutageState
from cztrend.fleet.recorder import CONTACT, ERROR, RESULTS, Recorder
from cztrend.fleet.store import FORMAT, POINT_COLUMNS, THE_PAGE, Point, Store
from cztrend.times import EPOCH

_ABSENCES = {reasons.WAS_STOPPED: "stopped", reasons.LAST_WILL: "down", NO_ANSWER: SILENT}
# Format 1 noted a lasting fault anew at least this often.
_FAULT_PAUSE_MS = 30_000


def migrate(store: Store) -> None:
    """Make events of all that the store holds, in one transaction."""
    store.run("BEGIN")
    heard_ms = dict(store.run("SELECT name, coalesce(heard_ms, 0) FROM furnaces"))
    alive_ms = max([0, *heard_ms.values(), *(ms for (ms,) in store.run("SELECT last_ms FROM faults"))])
    for name in sorted({*store.names_with_points(), *heard_ms}):
        recorder = Recorder(store, name)
        _record_results(store, recorder, name)
        _record_faults(store, recorder, name, alive_ms, heard_ms.get(name, 0))
    page = store.state(THE_PAGE, OutageState)
    page.alive_ms, page.was_stopped = alive_ms, True
    if not store.error:
        store.run("DROP TABLE faults")
        store.run(f"PRAGMA user_version = {FORMAT}")
        store.commit(THE_PAGE)
    if store.error:
        raise CztrendError(f"cannot upgrade the page's store ({store.error}); it is unchanged")


def _record_results(store: Store, recorder: Recorder, name: str) -> None:
    query = f"SELECT {POINT_COLUMNS} FROM points WHERE furnace = ? AND model != ? ORDER BY minute"
    model = ""
    for point in map(Point._make, store.run(query, name, REHEARSAL_MODEL)):
        keys = {f"driver_{number}": text for number, text in enumerate(point.drivers.splitlines(), start=1)}
        result = msgspec.convert(keys | point._asdict() | {"time": EPOCH + timedelta(minutes=point.minute)}, Result)
        recorder.take_result(result)
        if model and point.model != model:
            details = f"from {model} to {point.model}"
            store.save_event(Event(name, MODEL, "model", details, result.time_ms, result.time_ms))
        model = point.model


def _record_faults(store: Store, recorder: Recorder, name: str, alive_ms: int, heard_ms: int) -> None:
    query = "SELECT kind, text, first_ms, last_ms FROM faults WHERE furnace = ? ORDER BY first_ms"
    for kind, text, first_ms, last_ms in store.run(query, name):
        if kind != RUNTIME:
            subject, state, text = ERROR + kind, RUNTIME_ERROR, f"{kind}: {text}"
        elif text in _ABSENCES:
            subject, state = CONTACT, _ABSENCES[text]
        else:
            subject, state = RESULTS, STARTING if text in reasons.WHILE_STARTING else "failure"
        recorder.spells.end(subject, first_ms)
        recorder.spells.hold(subject, Event(name, RUNTIME, state, text, first_ms), last_ms)
        has_been_heard_since = subject == CONTACT and heard_ms > last_ms
        if subject == RESULTS or has_been_heard_since or alive_ms - last_ms > _FAULT_PAUSE_MS:
            recorder.spells.end(subject, last_ms)
