"""The `cztrend` command. Each subcommand imports what it needs when it runs, so that `run` starts fast."""

import contextlib
import logging
import os
import signal
import sys
from pathlib import Path
from typing import Any

import click

from cztrend.errors import CztrendError
from cztrend.extras import needs
from cztrend.files import refuse_overwrite, replacing
from cztrend.times import parse_duration

FILE = click.Path(path_type=Path, dir_okay=False)
force_option = click.option("--force", is_flag=True, help="Replace the output if it exists.")


class DurationType(click.ParamType):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            if ms := value if isinstance(value, int) else parse_duration(value):
                return ms
            self.fail("it must be longer than 0", param, ctx)
        except CztrendError as error:
            self.fail(str(error), param, ctx)


DURATION = DurationType()


def _plugins() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group="cztrend.commands")}


class Commands(click.Group):
    """Finds the training commands through entry points, and turns our errors into one plain message."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *_plugins()})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        plugin = _plugins().get(cmd_name)
        return plugin.load() if plugin else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with needs("train", "This command"):
                return super().invoke(ctx)
        except CztrendError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(f"{error.filename or 'the system says'}: {error.strerror or error}") from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cztrend")
def main() -> None:
    """Learn the trend of a furnace's thermal gradient from its sensors, and publish it live."""


@main.command()
@click.argument("config", type=FILE)
def run(config: Path) -> None:
    """Read the furnace and publish its trends, until stopped."""
    # The matrices are tiny. A pool of BLAS threads would only cost memory and start-up time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a reload while we start must not end us
    from cztrend.config import load_config
    from cztrend.service import Service

    stamp = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    logging.basicConfig(level=logging.INFO, format=stamp + "%(levelname)s %(message)s")
    Service(load_config(config)).run()


@main.command()
@click.argument("config", type=FILE)
@click.option("--wait", type=DURATION, help="How long to wait for MQTT readings.  [default: 1.5 usual intervals]")
def check(config: Path, wait: int | None) -> None:
    """Validate, connect and print each input's live value. Exits 0 if all is well."""
    from cztrend.check import Check
    from cztrend.config import load_config

    logging.disable()  # what would be logged is told as a finding
    checking = Check(load_config(config), lambda level, text: click.echo(f"{level:8}{text}"))
    checking.run(wait_ms=wait)
    click.echo(f"\n{checking.problems} to mend." if checking.problems else "\nAll is well.")
    sys.exit(1 if checking.problems else 0)


@main.command()
@click.argument("config", type=FILE)
def watch(config: Path) -> None:
    """Show the live result in an operator's words."""
    from cztrend.config import load_config
    from cztrend.watch import View

    logging.disable()
    with contextlib.suppress(KeyboardInterrupt):
        View(load_config(config)).run()


@main.command()
@click.argument("config", type=FILE)
@click.option("--pause", type=DURATION, default="3s", show_default=True, help="How long each step stays.")
@click.option("--furnace", help="The test furnace's name.  [default: the furnace's, with -test]")
def rehearse(config: Path, pause: int, furnace: str | None) -> None:
    """Publish every class, status and alert under a test furnace's name."""
    from cztrend import rehearsal
    from cztrend.config import load_config

    logging.disable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it still clears up
    staged = rehearsal.under_test_name(load_config(config), furnace)
    click.echo(f"Rehearsing as {staged.furnace}")
    rehearsal.rehearse(
        staged,
        pause_ms=pause,
        tell=lambda r: click.echo(f"status {r.status:21} trend {r.trend} {r.trend_name:19} alert {r.alert}"),
    )
    click.echo("Done; nothing is left retained.")


@main.command()
@click.argument("model", type=FILE)
@click.option("--json", "as_json", is_flag=True, help="Print the card as JSON.")
def inspect(model: Path, as_json: bool) -> None:
    """Print a model's card: its inputs, grid and scores."""
    import msgspec

    from cztrend.model import Model
    from cztrend.summary import summarise

    loaded = Model.load(model)
    click.echo(
        msgspec.json.format(msgspec.json.encode(loaded.card)) if as_json else summarise(loaded.card, loaded.digest)
    )


@main.command()
@click.argument("model", type=FILE)
@click.option("--source", type=click.Choice(["mqtt", "opcua", "modbus"]), default="mqtt", show_default=True)
@click.option("--furnace", default="cz01", show_default=True)
@click.option("-o", "--output", type=FILE, help="Write here instead of to standard output.")
@force_option
def init(model: Path, source: str, furnace: str, output: Path | None, force: bool) -> None:
    """Write a starting configuration with the model's inputs filled in."""
    from cztrend.model import Model
    from cztrend.starter import starting_config

    refuse_overwrite(output, force=force)
    path = os.path.relpath(model, output.parent) if output else str(model.absolute())
    text = starting_config(Model.load(model).card, furnace=furnace, model_path=path, kind=source)
    if output is None:
        click.echo(text, nl=False)
        return
    with replacing(output) as scratch:
        scratch.write_text(text, encoding="utf-8")
    click.echo(f"Wrote {output}. Fill in the plant's tags, then run: cztrend check {output}")


@main.command()
@click.argument("config", type=FILE)
@click.option("--last", type=DURATION, default="28d", show_default=True, help="How far back to go.")
@click.option("-o", "--output", type=FILE, help="Write here instead of to standard output.")
@force_option
def dump(config: Path, last: int, output: Path | None, force: bool) -> None:
    """Write the stored cells and results as a log that train and predict read."""
    from cztrend.archive import dump_log
    from cztrend.config import load_config

    refuse_overwrite(output, force=force)
    dump_log(load_config(config).state, output, span_ms=last)
