"""The live service: one loop that joins a source, the station and the publishers."""

import logging
import signal
import socket
import time
from collections import Counter
from typing import Any

import msgspec

from cztrend.config.schema import Config
from cztrend.core.columns import Columns
from cztrend.core.readings import Origin, Readings
from cztrend.core.reasons import NO_RESULT_YET, WAS_STOPPED
from cztrend.core.result import Result
from cztrend.mqtt.identity import Identity
from cztrend.mqtt.link import Link, pump
from cztrend.service.deployment import Deployer
from cztrend.service.heartbeat import HEARTBEAT_S
from cztrend.service.outlet import Outlet
from cztrend.service.report import LastReading, Report, write_report
from cztrend.service.station import Deployment, Station
from cztrend.service.systemd import Notifier
from cztrend.sources import open_source
from cztrend.sources.base import Request, Source
from cztrend.storage.store import Store
from cztrend.times import format_stamp, now_ms

log = logging.getLogger(__name__)

# The time between chores: while all is calm, while stored results are being paced, and while a link is down.
_CALM_S, _PACING_S, _CONNECTING_S = 1.0, 0.25, 0.02
# The PC's clock was set, if it moved by this much more than time did.
_CLOCK_STEP_MS = 2000

# Windows has no SIGHUP, and only Windows has SIGBREAK.
_RELOAD = getattr(signal, "SIGHUP", None)
_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGINT", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


class Service:
    """Serves one furnace. All of it runs on one thread."""

    _station: Station
    _source: Source

    def __init__(self, config: Config) -> None:
        """Find all that can be wrong for good, before anything connects."""
        self._config = config
        self._counts: Counter[str] = Counter()
        self._systemd = Notifier()
        max_bytes = round(config.store_max_mb * 2**20)
        self._store = Store(config.state, max_bytes=max_bytes, queue=config.mqtt.json, counts=self._counts)
        self._identity = Identity(f"cztrend-{config.furnace}-{self._store.instance}")
        self._outlet = Outlet(config, self._store, self._notice, self._counts, self._identity)
        if self._outlet.topics:
            self._link = self._outlet.topics.link
        else:  # Sparkplug's connection ends whenever its primary host does, and readings must go on
            self._link = self._identity.link(config.mqtt, session=True)
        self._links: list[Link] = []
        self._request: Request | None = None
        self._signals: list[int] = []
        self._heartbeat_due = 0.0
        self._clock_offset_ms = _clock_offset_ms()
        self._received: dict[str, tuple[Readings, int]] = {}  # by tag: the newest that held it, and when that came
        self._previous_stop: str = self._store.recall("stopped", "")
        self._store.remember("stopped", "")
        self._deployer = Deployer(config, self._deploy, self._received)
        self._deployer.start()
        self._note_model_change()
        self._starting = self._outlet.notice(NO_RESULT_YET)
        self._link.on_up.append(self._heartbeat_soon)

    def run(self) -> None:
        """Work until SIGTERM or SIGINT."""
        woken, wake = socket.socketpair()
        wake.setblocking(False)
        signal.set_wakeup_fd(wake.fileno())
        for number in _SIGNALS:
            signal.signal(number, lambda received, _frame: self._signals.append(received))
        self._outlet.show(self._starting)
        log.info("serving %s with model %s", self._config.furnace, self._station.engine.model.digest)
        self._systemd.send("READY=1")
        chores_due = 0.0
        while True:
            now = time.monotonic()
            if self._signals:
                if self._signals.pop(0) != _RELOAD:
                    break
                self._reload()
            if now >= chores_due:
                self._chores(now)
                chores_due = now + self._pause_s()
            if now >= self._heartbeat_due and self._may_beat():
                self._heartbeat()
            self._outlet.tick(now)
            wakers, due = self._source.wakers, min(chores_due, self._heartbeat_due or chores_due)
            for ready in pump(self._links, due - now, also=[woken, *wakers]):
                if ready is woken:
                    woken.recv(64)
                elif ready in wakers:
                    self._source.drain()
        self._stop()

    def _notice(self, reason: str, time_ms: int) -> Result:
        return self._station.engine.notice(reason, time_ms)

    def _on_readings(self, readings: Readings) -> None:
        if readings.origin is Origin.RETAINED:
            self._counts["retained"] += 1
        now = now_ms()
        self._received.update(dict.fromkeys(readings.values, (readings, now)))
        if release := self._station.take(readings, now):
            self._outlet.publish(release)

    def _deploy(self, live: Deployment, shadow: Deployment | None) -> None:
        """Put these models to work. All that can fail comes first, so that a refusal changes nothing."""
        old = self._request
        request = self._request_for([live, shadow] if shadow else [live])
        is_new = old is None or (old.names, old.state_names) != (request.names, request.state_names)
        source = open_source(self._config, request) if is_new else self._source
        if old is None:
            self._station = Station(self._store, live, furnace=self._config.furnace, counts=self._counts)
            self._station.read_position = lambda: self._source.position
        if old or shadow:
            self._station.deploy(live, shadow)
        if is_new:
            if old:
                self._close_source()
            self._source, self._request = source, request
            self._links = list(dict.fromkeys([*self._outlet.links, self._link, *source.links]))
            source.start()

    def _request_for(self, deployments: list[Deployment]) -> Request:
        columns = [Columns(model.card, settings.phase) for model, settings in deployments]
        return Request(
            names=list(dict.fromkeys(name for each in columns for name in each.names)),
            state_names=frozenset().union(*(each.state_names for each in columns)),
            interval_ms=min(each.interval_ms for each in columns),
            deliver=self._on_readings,
            reconnected=lambda kept: self._station.reconnected(kept),
            counts=self._counts,
            link=self._link,
            identity=self._identity,
            position=self._source.position if self._request else self._store.recall("position"),
        )

    def _close_source(self) -> None:
        self._source.stop()
        for link in self._source.links:
            link.close()

    def _chores(self, now: float) -> None:
        for link in self._links:
            link.tick(now)
        source, station = self._source, self._station
        source.tick(now)
        self._follow_clock()
        if release := station.tick(now_ms(), down=source.down(now), error=source.error):
            log.warning("%s", release.present and release.present.reason)
            self._outlet.publish(release)
        if station.engine.wants_states:
            station.engine.wants_states = False
            source.refresh()
        if self._deployer.poll():
            self._note_model_change()
            self._heartbeat()
        self._systemd.feed_watchdog(now)

    def _pause_s(self) -> float:
        if any(link.dialling for link in self._links):
            return _CONNECTING_S
        is_behind = any(publisher.is_behind for publisher in self._outlet.publishers)
        if is_behind or not all(link.up for link in self._links):
            return _PACING_S
        return min(_CALM_S, *(link.keepalive_s / 4 or _CALM_S for link in self._links))

    def _follow_clock(self) -> None:
        offset_ms = _clock_offset_ms()
        step_ms, self._clock_offset_ms = offset_ms - self._clock_offset_ms, offset_ms
        if abs(step_ms) > _CLOCK_STEP_MS:
            for engine in self._station.engines:
                engine.shift_clock(step_ms)

    def _reload(self) -> None:
        self._systemd.send("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        self._deployer.reload()
        self._note_model_change()
        self._heartbeat()
        self._systemd.send("READY=1")

    def _heartbeat_soon(self) -> None:
        self._heartbeat_due = 0.0

    def _may_beat(self) -> bool:
        """The first heartbeat of a connection waits for the backlog, so that it says that readings are live again."""
        return self._heartbeat_due > 0 or not self._link.catching_up

    def _note_model_change(self) -> None:
        """Store when and how the live model came to be that, for the heartbeat."""
        live, shadow = self._station.engine.model.digest, self._station.shadow
        was = self._store.recall("models", {"model": live})
        models = was | {"model": live, "shadow_model": shadow.model.digest if shadow else ""}
        if live != was["model"]:
            change = "promote" if live == was["shadow_model"] else "install"
            models["model_change"] = change if was["model"] in self._deployer.roles.earlier else "rollback"
            models["model_since"], models["previous_model"] = format_stamp(now_ms()), was["model"]
        self._store.remember("models", models)
        self._store.save()

    def _details(self, *, online: bool) -> dict[str, Any]:
        return self._store.recall("models") | {
            "online": online,
            "starting": self._outlet.present is self._starting,
            "previous_stop": self._previous_stop,
            "model_error": self._deployer.error,
            "source_error": self._source.error,
        }

    def _heartbeat(self, *, online: bool = True) -> None:
        self._heartbeat_due = time.monotonic() + HEARTBEAT_S
        status = self._outlet.status(self._details(online=online))
        self._write_report(status)
        self._outlet.heartbeat(status)
        keys = ("status", "reason", "model_error", "store_error", "publish_error", "conflict_error")
        self._systemd.send("STATUS=" + "; ".join(filter(None, (status[key] for key in keys))))

    def _write_report(self, status: dict[str, Any]) -> None:
        assert self._request is not None
        inputs = dict.fromkeys(self._request.names, LastReading())
        for name in inputs.keys() & self._received.keys():
            readings, received = self._received[name]
            inputs[name] = LastReading.of(readings.values[name], received)
        write_report(self._config.state, Report(status, msgspec.to_builtins(self._outlet.present), inputs))

    def _stop(self) -> None:
        self._systemd.send("STOPPING=1")
        self._close_source()
        self._store.remember("stopped", format_stamp(now_ms()))
        self._outlet.present = self._outlet.notice(WAS_STOPPED)
        self._heartbeat(online=False)
        self._outlet.stop(self._outlet.present.reason)
        if not self._outlet.topics:
            self._link.close()
        self._station.close()
        log.info("stopped")


def _clock_offset_ms() -> int:
    return now_ms() - round(1000 * time.monotonic())
