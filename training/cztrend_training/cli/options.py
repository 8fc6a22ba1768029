"""Options that several commands share. Nothing heavy is imported here, so `--help` works on any install.

Each option has the name and the value of the API's keyword, so a command passes them on as they are.
"""

import dataclasses
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from cztrend.cli.options import FILE, DurationType
from cztrend.config.schema import read_toml
from cztrend.errors import CztrendError, did_you_mean
from cztrend_training.logs.options import LogOptions

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


class _Timedelta(DurationType):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return timedelta(milliseconds=super().convert(value, param, ctx))


DURATION = _Timedelta()
PATH = click.Path(path_type=Path)
FOLDER = click.Path(path_type=Path, file_okay=False)
MODEL_TABLE = "model"
_LOG_FIELDS = {field.name for field in dataclasses.fields(LogOptions)} - {"target_options", "model_units"}
# The options that say how a file is written.
_FILE_KEYS = _LOG_FIELDS - {"phase", "max_gap", "target_log", "join", "target_shift", "confirm"}
# One file serves every command, so each takes the keys that it has options for.
_CONFIG_KEYS = {*_LOG_FIELDS, "target_config", "target", "deadband", "window", "step", "inputs", "exclude"}
_CONFIG_KEYS |= {"recipe", "seed", "tune", "budget", "alert_limit", "on_delay", "off_delay", MODEL_TABLE}
_CONFIG_KEYS |= {"points", "speed", "length", "limits", "speed_unit", "length_unit", "value_unit"}


def _together(*decorators: Decorator) -> Decorator:
    """One decorator that applies several, as if they were written above each other."""

    def apply(command: Callable[..., None]) -> Callable[..., None]:
        for decorate in reversed(decorators):
            command = decorate(command)
        return command

    return apply


def _load_settings(path: Path, known: set[str]) -> dict[str, Any]:
    """Read a TOML file of options, and give each as it would be typed. Paths count from the file's folder."""
    settings = {key.replace("-", "_"): value for key, value in read_toml(path).items()}
    for key in settings.keys() - known:
        raise CztrendError(f"{path}: unknown key `{key}`{did_you_mean(key, known, quote='`') or '; remove it'}")
    for key in settings.keys() - {MODEL_TABLE}:
        values = [str(item) for item in (settings[key] if isinstance(settings[key], list) else [settings[key]])]
        if key in ("target_log", "target_config", "tags"):
            values = [str(path.parent / item) for item in values]
        settings[key] = values if key in ("inputs", "exclude", "target_log") else ",".join(values)
    return settings


def _read_config(ctx: click.Context, _param: click.Parameter, path: Path | None) -> None:
    ctx.default_map = settings = _load_settings(path, _CONFIG_KEYS) if path else {}
    settings["target_options"] = settings.pop("target_config", None)
    ctx.meta[MODEL_TABLE] = settings.pop(MODEL_TABLE, {})
    if not isinstance(ctx.meta[MODEL_TABLE], dict):
        raise CztrendError(f"{path}: `{MODEL_TABLE}` must be a table of the recipe's settings")


def _read_target_config(ctx: click.Context, _param: click.Parameter, path: Path | None) -> dict[str, Any] | None:
    """Check the file's values with the command's own options."""
    if path is None:
        return None
    parameters = {parameter.name: parameter for parameter in ctx.command.params}
    return {key: parameters[key].process_value(ctx, value) for key, value in _load_settings(path, _FILE_KEYS).items()}


reading = _together(
    click.option(
        "--config",
        type=FILE,
        is_eager=True,
        expose_value=False,
        callback=_read_config,
        help="Options from a TOML file.",
    ),
    click.option("--phase", metavar="CONDITION", help="Keep to a phase: mode=BODY, or diameter>200."),
    click.option(
        "--tags",
        type=FILE,
        help="The furnace's own names, scales and offsets: a runtime's configuration, or just its [source.tags].",
    ),
    click.option("--run-column", help="The column that names the ingot, or `none`."),
    click.option("--furnace-column", help="The column that names the furnace, or `none`."),
    click.option("--max-gap", type=DURATION, help="A longer gap parts two runs.  [default: 2h]"),
    click.option("--sheet", metavar="NAME[,...]", help="Read only these sheets of a workbook."),
    click.option("--header-row", type=click.IntRange(min=1), metavar="LINE", help="The line that holds the names."),
    click.option("--time-column", help="The column that holds the time, or `none`."),
    click.option("--time-format", metavar="FORMAT", help="The spelling of unusual stamps, such as '%Y.%j %H:%M:%S'."),
    click.option("--time-origin", metavar="DATE", help="Where a count starts, or the first day of a bare time of day."),
    click.option("--half-day", type=click.Choice(["am", "pm"]), help="Where a 12-hour clock without AM or PM starts."),
    click.option("--time-unit", type=click.Choice(["ms", "s", "min", "h", "d"]), help="The unit of an elapsed time."),
    click.option("--interval", type=DURATION, help="The time between rows, for a file without stamps."),
    click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="For dates such as 01/02/2026."),
    click.option("--timezone", help="The zone of stamps without an offset, such as Europe/Berlin.  [default: UTC]"),
    click.option("--decimal", type=click.Choice(["comma", "point"]), help="The decimal mark."),
    click.option("--encoding", help="The text encoding, such as gbk or cp1252."),
    click.option("--long", metavar="TAG,VALUE[,QUALITY]", help="The columns of a file with a row for each tag."),
    click.option("--good-quality", metavar="CODE[,...]", help="The quality codes that mean good, or `none`."),
)

logs = _together(click.argument("logs", metavar="LOG...", nargs=-1, required=True, type=PATH), reading)

logs_with_target = _together(
    click.option("--target-log", multiple=True, metavar="PATH", help="A file or folder that holds the target."),
    click.option(
        "--target-config",
        "target_options",
        type=FILE,
        callback=_read_target_config,
        help="A TOML file of options for reading --target-log, where they differ.",
    ),
    click.option("--join", default="time", show_default=True, help="Join it on `time`, `elapsed` or a rising column."),
    click.option("--target-shift", metavar="DURATION", help="Move its stamps, such as =-8h."),
    click.option(
        "--confirm",
        metavar="WHAT[,...]",
        help="Go on although the audit doubts the target's `stamps`, `values`, `dense` rows or `lengths`.",
    ),
    logs,
)

timing = _together(
    click.option("--window", type=DURATION, default="20min", show_default=True, help="The span of a trend."),
    click.option("--step", type=DURATION, default="1min", show_default=True, help="The grid's cell."),
)

labelling = _together(
    click.option(
        "--deadband",
        type=click.FloatRange(min=0),
        help="A smaller change over a window is stable.  [default: the median change]",
    ),
    timing,
)

input_choice = _together(
    click.option("--inputs", multiple=True, metavar="NAME[,...]", help="Use only these columns; * matches any text."),
    click.option("--exclude", multiple=True, metavar="NAME[,...]", help="Leave these columns out."),
)

model_argument = click.argument("model", type=FILE)
target_option = click.option("--target", required=True, help="The column whose trend is wanted.")
seed_option = click.option("--seed", type=click.IntRange(0, 2**32), default=0, show_default=True)
csv_option = click.option("-o", "--output", type=FILE, help="Write here instead of to standard output.")
