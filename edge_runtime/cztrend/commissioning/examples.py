"""The `[source]` table of each kind that `init` starts from, before anything is known of the plant."""

from pathlib import Path
from typing import Any

from cztrend.config.sources.formats import GATEWAYS
from cztrend.config.sources.mqtt import SPARKPLUG_NAMESPACE as NAMESPACE
from cztrend.errors import CztrendError

_PLC_SETTINGS: dict[str, dict[str, Any]] = {
    "opcua": {"url": "opc.tcp://127.0.0.1:4840"},
    "modbus": {"host": "127.0.0.1", "port": 502, "unit": 1, "order": "ABCD"},
    "s7": {"host": "127.0.0.1", "rack": 0, "slot": 1},
}
_CSV_DIALECT = {"encoding": "utf-8", "delimiter": ",", "decimal": "point", "time_column": "time"}
# The comments below the table.
ADVICE = {
    "mqtt": ["Each message holds many tags; or give each tag below a `topic`.", f"format: json, {', '.join(GATEWAYS)}"],
    "sparkplug": ['device = "" reads the metrics of the node itself.'],
    "opcua": [
        "Off loopback the link is signed and encrypted, which takes these:",
        'cert_file = "client.pem"',
        'key_file = "client.key"',
        'server_cert_file = "plc.der"',
    ],
    "modbus": ["order: ABCD, CDAB, BADC or DCBA"],
    "s7": [
        "slot: 1 for an S7-1200 or S7-1500, and 2 for an S7-300.",
        "The CPU must permit PUT/GET access, and the data block must not be optimized.",
    ],
    "csv": [
        'path: a file, or a folder whose newest file grows; then pattern = "*.csv" picks this furnace\'s.',
        'If the stamps have no UTC offset, name their zone, like timezone = "Europe/Berlin".',
    ],
}


def example_settings(
    kind: str, furnace: str = "", topic: str | None = None, path: Path | None = None
) -> dict[str, Any]:
    """The table's own keys, with the user's `--topic` or `--path` if one is given."""
    if kind == "mqtt":
        return {"topic": topic or f"plant/{furnace}/sensors"}
    if kind == "csv":
        return {"path": path or Path("logs")} | _CSV_DIALECT
    if kind == "sparkplug":
        levels = (topic or f"{NAMESPACE}/plant/DDATA/gateway/{furnace}").split("/")
        if levels[0] != NAMESPACE or len(levels) not in (4, 5):
            raise CztrendError(f"--topic is like {NAMESPACE}/GROUP/DDATA/NODE/DEVICE or {NAMESPACE}/GROUP/NDATA/NODE")
        _namespace, group, _verb, node, *device = levels
        return {"group": group, "node": node, "device": "".join(device)}
    return _PLC_SETTINGS[kind]


def example_tag(kind: str, name: str, position: int, *, is_code: bool = False) -> dict[str, Any]:
    """An entry of `[source.tags]`. In a PLC's memory the tags follow one another, with four bytes each."""
    in_plc: dict[str, dict[str, Any]] = {
        "opcua": {"node": f"ns=2;s={name}"},
        "modbus": {"address": 2 * position, "type": "int32" if is_code else "float32"},
        "s7": {"address": f"DB1.DBD{4 * position}", "type": "DInt" if is_code else "Real"},
    }
    return in_plc.get(kind, {"key": name})
