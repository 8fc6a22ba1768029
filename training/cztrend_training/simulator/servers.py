"""Servers on loopback that stand in for a plant: an MQTT broker, and a PLC for each protocol."""

import asyncio
import logging
import socket
import struct
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np

from cztrend.commissioning.examples import example_settings, example_tag
from cztrend.commissioning.toml_text import toml_table
from cztrend.config.sources import TIME_TAG
from cztrend.errors import CztrendError
from cztrend.extras import needs
from cztrend.sources.event_loop import LoopThread

HOST = "127.0.0.1"

# What starting a server returns: the coroutine function that stops it.
Stop = Callable[[], Coroutine[Any, Any, Any]]


def free_port() -> int:
    """A port on loopback that nothing listens on just now."""
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


class Tape:
    """A run's rows as a PLC shows them: by the clock at `speed`, or with no speed one row for each read."""

    def __init__(self, names: Sequence[str], times: np.ndarray, values: np.ndarray, *, speed: float | None) -> None:
        """`times`: (n_rows,), in ms. `values`: (n_rows, n_names)."""
        self.names, self._times, self._values, self._speed = list(names), times, values, speed
        self._began, self._reads = time.monotonic(), 0

    def read(self) -> tuple[int, list[float]]:
        """The time and values of the present row. At the end the last row stays."""
        row = min(self._reads, len(self._times) - 1)
        if self._speed is not None:
            reached = self._times[0] + (time.monotonic() - self._began) * 1000 * self._speed
            row = int(self._times.searchsorted(reached, "right")) - 1
        self._reads += 1
        return int(self._times[row]), self._values[row].tolist()


@contextmanager
def running(start: Coroutine[Any, Any, Stop]) -> Iterator[None]:
    """Keep a server up on a thread of its own."""
    with closing(LoopThread("server")) as loop:
        stop = loop.run(start)
        try:
            yield
        finally:
            with suppress(TimeoutError):
                loop.run(stop(), timeout_s=3)


def _require_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise CztrendError(f"cannot listen on {HOST}:{port} ({error.strerror}); choose another --port") from error


class _WalkedAsCopy(dict):
    """A table that may change while it is being walked."""

    def __iter__(self) -> Iterator[Any]:
        return iter(list(super().keys()))

    def items(self) -> Any:
        return list(super().items())


async def broker(port: int) -> Stop:
    """An MQTT 3.1.1 broker that lets anyone in."""
    from amqtt.broker import Broker

    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    asyncio.get_running_loop().set_exception_handler(lambda *_: None)  # it raises whenever a client hangs up early
    settings = {
        "listeners": {"default": {"type": "tcp", "bind": f"{HOST}:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    server = Broker(settings)
    # amqtt 0.12 awaits while it walks these tables, so a client that subscribes meanwhile would break another's task.
    server._subscriptions, server._retained_messages = _WalkedAsCopy(), _WalkedAsCopy()
    await server.start()
    return server.shutdown


async def opcua_plc(tape: Tape, port: int) -> Stop:
    """Each tag is the Double `ns=2;s=<name>`, and the time a DateTime. NaN has a bad status."""
    with needs("opcua", "An OPC UA server"):
        from asyncua import Server, ua
        from asyncua.common.callback import CallbackType

    _require_free(port)
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)
    server = Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://{HOST}:{port}")
    server.set_server_name("cztrend simulated puller")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    space = await server.register_namespace("urn:cztrend:simulated")
    folder = await server.nodes.objects.add_folder(space, "SimulatedPuller")
    nodes = [ua.NodeId(name, space) for name in (*tape.names, TIME_TAG)]
    for node, first in zip(nodes, [*[0.0] * len(tape.names), datetime.now(UTC)], strict=True):
        await folder.add_variable(node, ua.QualifiedName(node.Identifier, space), first)

    async def refresh(event: Any, _dispatcher: Any) -> None:
        if any(item.NodeId in nodes for item in event.request_params.NodesToRead):
            stamp, values = tape.read()
            for node, value in zip(nodes, [*values, datetime.fromtimestamp(stamp / 1000, UTC)], strict=True):
                status = ua.StatusCodes.Good if value == value else ua.StatusCodes.BadSensorFailure
                await server.write_attribute_value(node, ua.DataValue(ua.Variant(value), ua.StatusCode(status)))

    server.subscribe_server_callback(CallbackType.PreRead, refresh)
    await server.start()
    return server.stop


async def modbus_plc(tape: Tape, port: int) -> Stop:
    """From register 0 a float32 for each tag, and then the time in ms as an int64; order ABCD, unit 1."""
    with needs("modbus", "A Modbus server"):
        from pymodbus.server import ModbusTcpServer
        from pymodbus.simulator import DataType, SimData, SimDevice

    _require_free(port)
    logging.getLogger("pymodbus").setLevel(logging.CRITICAL)

    async def refresh(_code: int, _start: int, _address: int, _count: int, registers: list[int], _new: Any) -> None:
        stamp, values = tape.read()
        content = struct.pack(f">{len(values)}fq", *values, stamp)
        registers[: len(content) // 2] = struct.unpack(f">{len(content) // 2}H", content)

    data = SimData(0, count=2 * len(tape.names) + 4, datatype=DataType.REGISTERS, readonly=True)
    server = ModbusTcpServer(SimDevice(1, simdata=data, action=refresh), address=(HOST, port))
    await server.serve_forever(background=True)
    return server.shutdown


async def s7_plc(tape: Tape, port: int) -> Stop:
    """From byte 0 of DB1 a Real for each tag, and then the time as an LDT."""
    with needs("s7", "An S7 server"):
        from snap7 import Server, SrvArea

    _require_free(port)
    logging.getLogger("snap7").setLevel(logging.CRITICAL)
    server, block = Server(log=False), bytearray(4 * len(tape.names) + 8)

    def refresh(_event: object = None) -> None:
        stamp, values = tape.read()
        block[:] = struct.pack(f">{len(values)}fq", *values, stamp * 1_000_000)

    async def stop() -> None:
        server.stop()

    refresh()
    server.register_area(SrvArea.DB, 1, block)
    server.set_read_events_callback(refresh)  # it is called after each read
    server.start_to(HOST, port)
    return stop


PLCS = {"opcua": opcua_plc, "modbus": modbus_plc, "s7": s7_plc}
_CLOCK_TYPES = {"opcua": {}, "modbus": {"type": "int64"}, "s7": {"type": "LDT"}}


def source_table(kind: str, names: Sequence[str], port: int, **settings: Any) -> str:
    """The part of a runtime configuration that reads one of these PLCs, with any further `settings` of `[source]`."""
    place = {"url": f"opc.tcp://{HOST}:{port}"} if kind == "opcua" else {"port": port}
    source = {"kind": kind} | example_settings(kind) | place
    tags = {name: example_tag(kind, name, i) for i, name in enumerate([*names, TIME_TAG])}
    tags[TIME_TAG] |= _CLOCK_TYPES[kind]
    return "\n".join([*toml_table("source", source | settings), "", *toml_table("source.tags", tags), ""])
