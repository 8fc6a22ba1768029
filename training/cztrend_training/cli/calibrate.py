"""`cztrend calibrate`."""

from pathlib import Path
from typing import Any

import click

import cztrend_training as ct
from cztrend.cli.options import FILE, force_option
from cztrend_training.cli import options as shared
from cztrend_training.cli.console import Command, show


@click.command(cls=Command)
@shared.model_argument
@click.option("-o", "--output", required=True, type=FILE, help="The new ONNX file.")
@force_option
@click.option("--target", help="The target's column, if it is not named as in training.")
@shared.logs_with_target
def calibrate(output: Path, force: bool, **given: Any) -> None:
    """Give a changed furnace its value back, from three or more solves. The trends stay as they are."""
    calibrated = ct.calibrate(progress=True, **given)
    calibrated.save(output, force=force)
    show(f"{calibrated}\n\nWrote {output}. Put it on that furnace with `cztrend model install`.")
