"""Check the API's arguments and convert them to the forms that are used inside."""

import dataclasses
import math
import os
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from cztrend.errors import CztrendError, did_you_mean
from cztrend.model.phase import Phase
from cztrend.model.session import Model
from cztrend.notation.stamps import DATE_ORDERS
from cztrend.times import parse_signed_duration
from cztrend_training.logs.options import LogOptions
from cztrend_training.logs.tagmap import load_tag_map

PathLike = str | os.PathLike[str]
# Text such as "20min", or a timedelta. A bare number would leave the unit open.
Duration = str | timedelta

_LOG_OPTIONS = [field.name for field in dataclasses.fields(LogOptions) if field.name != "model_units"]
_DECIMAL_MARKS = {"comma": ",", "point": ".", ",": ",", ".": "."}
_CHOICES: dict[str, Collection[str]] = {
    "time_unit": ("ms", "s", "min", "h", "d"),
    "date_order": DATE_ORDERS,
    "half_day": ("am", "pm"),
    "decimal": _DECIMAL_MARKS,
}


@runtime_checkable
class HoldsModel(Protocol):
    """What `train` returns."""

    model: Model


ModelLike = PathLike | Model | HoldsModel


def open_model(model: ModelLike) -> Model:
    """Return the model of a path to an ONNX file, of `train`'s result, or of `cztrend.load_model`."""
    if isinstance(model, str | os.PathLike):
        return Model.load(Path(model))
    if isinstance(model, HoldsModel):
        return model.model
    if isinstance(model, Model):
        return model
    raise CztrendError(f"a model is a path to model.onnx or what `train` returned, not a {type(model).__name__}")


def signed_ms(value: Duration, name: str) -> int:
    """Return the milliseconds of a duration that may be negative, such as "-8h"."""
    if isinstance(value, timedelta):
        return round(value / timedelta(milliseconds=1))
    if not isinstance(value, str):
        raise CztrendError(f'{name}={value!r} has no unit; write it like "10s" or "20min", or give a timedelta')
    return parse_signed_duration(value)


def duration_ms(value: Duration, name: str) -> int:
    """Return the milliseconds of a duration that must be longer than 0."""
    if (ms := signed_ms(value, name)) <= 0:
        raise CztrendError(f"{name} must be longer than 0")
    return ms


def size_or_none(value: float | None, name: str) -> float | None:
    """Return a finite number that is not negative, or None."""
    if value is not None and not (isinstance(value, Real) and 0 <= value < math.inf):
        raise CztrendError(f"{name} must be a finite number that is not negative, not {value!r}")
    return None if value is None else float(value)


def whole_number(value: int, name: str, low: int, high: int) -> int:
    """Return an integer from `low` to `high`."""
    if not (isinstance(value, Integral) and low <= value <= high):
        raise CztrendError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")
    return int(value)


def names(value: str | Sequence[str]) -> list[str]:
    """Return one name or several as a list."""
    return [value] if isinstance(value, str) else [str(name) for name in value]


def _log_option(name: str, value: Any) -> Any:
    if name in _CHOICES and value not in _CHOICES[name]:
        raise CztrendError(f"{name} must be one of {', '.join(map(repr, _CHOICES[name]))}, not {value!r}")
    match name:
        case "decimal":
            return _DECIMAL_MARKS[value]
        case "interval" | "max_gap":
            return duration_ms(value, name)
        case "tags":
            return load_tag_map(value)
        case "target_shift":
            return signed_ms(value, name)
        case "long" | "good_quality" | "confirm" if isinstance(value, list | tuple):
            return ",".join(map(str, value))
        case "good_quality":
            return str(value)
        case "target_options" if isinstance(value, Mapping):
            return log_options(LogOptions(), value)
        case "phase" if not isinstance(value, Phase):
            try:
                return Phase.parse(str(value))
            except ValueError as error:
                raise CztrendError(f"phase={value!r}: {error}") from error
    return value


def log_options(base: LogOptions, keywords: Mapping[str, Any]) -> LogOptions:
    """Return `base` with the keywords in it. They have the names and the values of the commands' options."""
    for name in keywords:
        if name not in _LOG_OPTIONS:
            known = [*_LOG_OPTIONS, "target", "deadband", "window", "step", "inputs", "exclude", "recipe", "seed"]
            raise CztrendError(f"there is no option `{name}` here{did_you_mean(name, known, quote='`')}")
    given = {name: _log_option(name, value) for name, value in keywords.items() if value is not None}
    return dataclasses.replace(base, **given)
