"""Sparkplug B's payload: the few fields of its protobuf schema that we use, and a result's metrics."""

from collections.abc import Iterable, Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from cztrend.times import parse_stamp

REBIRTH = "Node Control/Rebirth"
BAD, GOOD = 0, 192

# Sparkplug's data type for a Python type, and the field that holds the value.
_INT32 = 3
_TYPES = {int: (4, "long_value"), float: (10, "double_value"), bool: (11, "boolean_value"), str: (12, "string_value")}
_DATE_TIME = 13

_SCHEMA = {
    "PropertyValue": {"type": (1, "uint32"), "int_value": (3, "uint32")},
    "PropertySet": {"keys": (1, "repeated string"), "values": (2, "repeated PropertyValue")},
    "Metric": {
        "name": (1, "string"),
        "timestamp": (3, "uint64"),
        "datatype": (4, "uint32"),
        "is_historical": (5, "bool"),
        "properties": (9, "PropertySet"),
        "long_value": (11, "uint64"),
        "double_value": (13, "double"),
        "boolean_value": (14, "bool"),
        "string_value": (15, "string"),
    },
    "Payload": {"timestamp": (1, "uint64"), "metrics": (2, "repeated Metric"), "seq": (3, "uint64")},
}

# These say what state we are in, and are true even when there is no class.
_ALWAYS_GOOD = {"time", "valid_until", "stream", "seq", "furnace", "model", "valid", "deadband"}
_ALWAYS_GOOD |= {"status", "status_code", "reason"}


def _payload_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto", syntax="proto2")
    kinds = descriptor_pb2.FieldDescriptorProto
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            kind = declared.removeprefix("repeated ")
            label = kinds.LABEL_OPTIONAL if kind == declared else kinds.LABEL_REPEATED
            field = message.field.add(name=name, number=number, label=label)
            if kind in _SCHEMA:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _payload_class()


def add_metric(payload: Any, name: str, value: Any, time_ms: int) -> Any:
    datatype, field = _TYPES[type(value)]
    return payload.metrics.add(name=name, timestamp=time_ms, datatype=datatype, **{field: value})


def add_result(payload: Any, result: Mapping[str, Any], time_ms: int, *, historical: bool = False) -> None:
    """One metric for each key of the JSON result, under the same name."""
    for name, value in result.items():
        if name in ("time", "valid_until"):
            metric = add_metric(payload, name, parse_stamp(value), time_ms)
            metric.datatype = _DATE_TIME
        else:
            metric = add_metric(payload, name, value, time_ms)
        if historical:
            metric.is_historical = True
        metric.properties.keys.append("Quality")
        metric.properties.values.add(type=_INT32, int_value=GOOD if _is_good(name, result) else BAD)


def _is_good(name: str, result: Mapping[str, Any]) -> bool:
    if name == "alert":
        return result[name] != "unknown"
    return name in _ALWAYS_GOOD or bool(result["next_trend" if name.startswith("next_") else "trend"])


def asks_for_rebirth(content: bytes | bytearray) -> bool:
    try:
        metrics: Iterable[Any] = Payload.FromString(bytes(content)).metrics
    except DecodeError:
        return False
    return any(metric.name == REBIRTH and metric.boolean_value for metric in metrics)
