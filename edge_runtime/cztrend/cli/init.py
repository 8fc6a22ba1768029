"""`cztrend init`."""

import os
from pathlib import Path
from typing import Any

import click

from cztrend.cli.options import DURATION, FILE, force_option, turn_log_off
from cztrend.config.sources import KINDS
from cztrend.config.sources.mqtt import SPARKPLUG_NAMESPACE
from cztrend.files import refuse_overwrite, replacing

_ABSOLUTE = click.Path(path_type=Path, exists=True, resolve_path=True)


@click.command()
@click.argument("model", type=FILE)
@click.option("--source", type=click.Choice(list(KINDS)), help="[default: mqtt, or what --path or --topic implies]")
@click.option("--furnace", help="[default: the output's name, or cz01]")
@click.option("-o", "--output", type=FILE, help="Write here instead of to standard output.")
@force_option
@click.option("--topic", help="Listen to this MQTT or Sparkplug topic for the format and the tags.")
@click.option("--wait", type=DURATION, help="How long to listen.  [default: 1.5 usual intervals]")
@click.option("--host", default="127.0.0.1", show_default=True, help="The broker.")
@click.option("--port", type=click.IntRange(1, 65535), help="[default: 1883, or 8883 with TLS]")
@click.option("--tls/--no-tls", default=None, help="[default: on, but for loopback]")
@click.option("--ca-file", type=_ABSOLUTE, help="The authority that signed the broker's certificate.")
@click.option("--username")
@click.option("--password-file", type=_ABSOLUTE)
@click.option("--path", type=_ABSOLUTE, help="Read this CSV file or folder for how it is written, and the tags.")
@click.option("--pattern", help="Which of the folder's files are this furnace's.  [default: *.csv]")
@click.option("--encoding", help="The CSV file's.  [default: utf-8]")
@click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="If the CSV file does not show it.")
@click.option("--timezone", help="That of stamps without an offset, like Europe/Berlin.")
def init(model: Path, furnace: str | None, output: Path | None, force: bool, wait: int | None, **options: Any) -> None:
    """Write a starting configuration with the model's inputs filled in."""
    from cztrend.commissioning.starter import Draft
    from cztrend.model.session import Model

    turn_log_off()
    refuse_overwrite(output, force=force)
    furnace = furnace or (output.stem if output else "cz01")
    kind = _kind(options.pop("source"), options["topic"], options["path"])
    given = {key: value for key, value in options.items() if value is not None}
    draft = Draft(Model.load(model).card, _path_from(output, model), furnace, kind, given)
    for remark in draft.listen(wait) if options["topic"] or options["path"] else ():
        click.echo(remark, err=True)
    if output is None:
        click.echo(draft.text(), nl=False)
        return
    with replacing(output) as scratch:
        scratch.write_text(draft.text(), encoding="utf-8")
    click.echo(f"Wrote {output} for the furnace {furnace}. Check its tags, then run: cztrend check {output}")


def _kind(source: str | None, topic: str | None, path: Path | None) -> str:
    """The kind that the user named, or else the one that the topic or path implies."""
    is_sparkplug = topic and topic.startswith(f"{SPARKPLUG_NAMESPACE}/")
    suited = ["csv"] if path else ["sparkplug"] if is_sparkplug else ["mqtt", "sparkplug"]
    if (topic and path) or ((topic or path) and source not in (None, *suited)):
        raise click.UsageError("--topic goes with --source mqtt or sparkplug, and --path with --source csv")
    return source or suited[0]


def _path_from(output: Path | None, model: Path) -> str:
    """The model's path as the configuration should hold it. Windows has no relative path between drives."""
    if output is None or output.absolute().drive != model.absolute().drive:
        return str(model.absolute())
    return os.path.relpath(model, output.parent)
