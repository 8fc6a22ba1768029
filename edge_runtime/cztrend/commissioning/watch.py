"""`cztrend watch`: the live result in an operator's words, as one more MQTT subscriber."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec
from paho.mqtt.client import MQTTMessage

from cztrend.config.schema import Config
from cztrend.core.result import Result
from cztrend.errors import CztrendError
from cztrend.fleet.furnace import SILENT, WAITING, Furnace, Now, Summary
from cztrend.fleet.messages import decode_heartbeat, decode_result
from cztrend.model.trends import CLASSES, DIRECTIONS, WORDS
from cztrend.mqtt.identity import Identity
from cztrend.mqtt.link import Link, connect, pump_until

_STATUS_WORDS = {
    "normal": ("Working normally", "green"),
    "failure": ("No trend: failure", "red"),
    "check_function": ("No trend just now", "yellow"),
    "off_spec": ("Uncertain", "yellow"),
    "maintenance_required": ("Needs retraining", "blue"),
}
_ARROWS = {-1: "v", 0: "=", 1: "^"}


def _trend_words(trend: int, confidence: float, change: float) -> str:
    if not 1 <= trend <= CLASSES:
        return WORDS[0]
    return f"{_ARROWS[DIRECTIONS[trend]]} {WORDS[trend]} ({confidence:.0%} sure, change {change:+.3g})"


def describe(result: Result) -> dict[str, str]:
    """Put a result into labelled lines. Text from the broker cannot hold terminal controls."""
    status = _STATUS_WORDS.get(result.status, (result.status,))[0]
    lines = {
        "Time": result.time,
        "Status": f"{status}: {result.reason}" if result.reason else status,
        "Now": _trend_words(result.trend, result.confidence, result.change),
        "Next": _trend_words(result.next_trend, result.next_confidence, result.next_change),
        "Alert": result.alert.upper() if result.alert in ("rising", "falling") else result.alert,
        "Goes with": ", ".join(filter(None, (result.driver_1, result.driver_2, result.driver_3))),
    }
    return {label: "".join(filter(str.isprintable, text)) for label, text in lines.items() if text}


def follow(config: Config) -> Iterator[tuple[dict[str, str], str]]:
    """Give the labelled lines and the colour of the status, whenever they change. It never ends."""
    if not config.mqtt.json:
        raise CztrendError("watch reads the JSON topics, and mqtt.json is false; use a Sparkplug client")
    link = Identity().link(config.mqtt)
    inbox: list[MQTTMessage] = []
    for leaf in ("trend", "status"):
        link.subscribe(config.topic(leaf), inbox.append)
    connect([link])
    furnace, result, shown = Furnace(config.furnace, Now.read()), None, None
    while True:
        if pump_until([link], lambda: inbox, 0.2):
            message = inbox.pop(0)
            with suppress(ValueError):  # it cannot be read
                if message.topic == config.topic("trend"):
                    result = None
                    furnace.take_result(decode_result(message.payload), Now.read(), retained=message.retain)
                    result = msgspec.json.decode(message.payload, type=Result)
                elif not message.retain:
                    furnace.take_heartbeat(decode_heartbeat(message.payload), Now.read())
        if (view := _view(link, result, furnace.summarize(Now.read(), broker_up=link.up))) != shown:
            shown = view
            yield view


def _view(link: Link, result: Result | None, summary: Summary) -> tuple[dict[str, str], str]:
    """Never show a trend that its runtime no longer stands for. The fleet page's rules decide that."""
    if not link.up:
        return {"Status": f"No trend: {link.error}"}, "red"
    if result is None:
        return {"Status": "No trend: nothing is published; is `cztrend run` running?"}, "yellow"
    if summary.status == WAITING and result.trend:
        return {"Status": "Waiting for the runtime's heartbeat"}, "yellow"
    if summary.time is None and (result.trend or summary.status == SILENT):
        return {"Status": f"No trend: {summary.reason}"}, "red"
    return describe(result), _STATUS_WORDS.get(result.status, ("", "red"))[1]
