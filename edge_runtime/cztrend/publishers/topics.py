"""The flat JSON topics: `trend` holds the present, `history` is fed from the store's queue."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

import msgspec

from cztrend.config import Config
from cztrend.link import Link, Will
from cztrend.result import Result
from cztrend.store import Record, Store

log = logging.getLogger(__name__)

# Refused results stay stored and are offered again: after this long, and later if there are many.
_RETRY_S = 5.0
_RETRY_S_PER_REFUSAL = 0.01


class Topics:
    busy = False  # each acknowledgement prompts the next result

    def __init__(
        self, config: Config, store: Store, notice: Callable[[str], Result], counts: Counter[str], *, client_id: str
    ) -> None:
        self._store, self._counts = store, counts
        self._trend, self._history, self._status = map(config.topic, ("trend", "history", "status"))

        def will() -> Will:
            return Will(self._trend, msgspec.json.encode(notice("the runtime is down")), retain=True)

        self.link = Link(config.mqtt, client_id=client_id, will=will)
        self.link.on_up.append(self._on_up)
        self._refusals: dict[str, str] = {}
        self._present = b""
        self._present_due = False
        self._cursor = 0  # the newest seq offered in this pass through the queue
        self._in_flight: set[int] = set()
        self._refused, self._refused_at = 0, 0.0

    @property
    def error(self) -> str:
        return "; ".join(self._refusals.values())

    def show(self, result: Result) -> None:
        self._present, self._present_due = msgspec.json.encode(result), True
        self._send_present()

    def record(self, record: Record) -> None:
        if self._cursor == record.seq - 1 and self.link.room > 1:  # up to date: no need to ask the store
            self._send(record)

    def heartbeat(self, status: dict[str, object]) -> None:
        if self.link.room > 0:
            self.link.publish(self._status, msgspec.json.encode(status), receipt=partial(self._note, self._status))

    def tick(self, now: float) -> None:
        self._send_present()
        if self._refused and now > self._refused_at + _RETRY_S + _RETRY_S_PER_REFUSAL * self._refused:
            self._refused = self._cursor = 0
            self._present_due |= self._trend in self._refusals
        # While results are in flight one place is kept, so that a backlog never delays `trend`.
        room = self.link.room - bool(self._in_flight)
        if room > 0 and self._cursor < self._store.last_seq:
            records = self._store.after(self._cursor, room, unsent=True)
            for record in records:
                self._send(record)
            if not records:
                self._cursor = self._store.last_seq

    def stop(self, notice: Result) -> None:
        self._present_due = False
        self.link.publish(self._trend, msgspec.json.encode(notice), retain=True)

    def clear(self) -> None:
        """Take the retained result off the broker."""
        self.link.publish(self._trend, b"", retain=True)

    def _on_up(self) -> None:
        self._cursor = self._refused = 0
        self._in_flight.clear()
        self._present_due = bool(self._present)
        self._send_present()

    def _send_present(self) -> None:
        if self._present_due and self.link.room > 0:
            self._present_due = False
            self.link.publish(self._trend, self._present, retain=True, receipt=partial(self._note, self._trend))

    def _send(self, record: Record) -> None:
        self._cursor = record.seq
        if record.seq not in self._in_flight:
            self._in_flight.add(record.seq)
            self.link.publish(self._history, record.payload, receipt=partial(self._on_receipt, record.seq))

    def _on_receipt(self, seq: int, refusal: str) -> None:
        self._in_flight.discard(seq)
        if not refusal:
            self._store.acknowledge(seq)
            self._counts["published"] += 1
        if refusal or not self._refused:
            self._note(self._history, refusal)

    def _note(self, topic: str, refusal: str) -> None:
        if not refusal:
            self._refusals.pop(topic, None)
            return
        self._counts["denied"] += 1
        if not self._refused:
            self._refused_at = time.monotonic()
        self._refused += 1
        if topic not in self._refusals:
            self._refusals[topic] = f"the broker refuses {topic} ({refusal})"
            log.error("%s; check its access rules and size limits. Results stay stored", self._refusals[topic])
