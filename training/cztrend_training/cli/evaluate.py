"""`cztrend evaluate`."""

from pathlib import Path
from typing import Any

import click

import cztrend_training as ct
from cztrend.cli.options import FILE, force_option
from cztrend_training import report
from cztrend_training.cli import options as shared
from cztrend_training.cli.console import Command, show


@click.command(cls=Command, files=report.FILES)
@shared.model_argument
@click.option("--out", type=shared.FOLDER, help="The folder for report.html and metrics.json.")
@force_option
@click.option(
    "--against", metavar="OTHER", type=FILE, help="Say whether MODEL is better than this one, of the same target."
)
@click.option("--target", help="The target's column.  [default: the model's]")
@click.option("--alert-limit", type=click.FloatRange(0, min_open=True), help="Try another alert limit.")
@click.option("--on-delay", type=shared.DURATION, help="Try another time that a change must last for an alert.")
@click.option("--off-delay", type=shared.DURATION, help="Try another time of calm that ends an alert.")
@shared.logs_with_target
def evaluate(out: Path | None, force: bool, **given: Any) -> None:
    """Score a model and its alerts on logs that hold the target, or on a few solves."""
    evaluation = ct.evaluate(progress=True, **given)
    show(f"\n{evaluation}")
    if out:
        evaluation.save(out, force=force)
        show(f"\nWrote {out / report.PAGE}.")
    else:
        show("\nWith --out DIR this also writes report.html and metrics.json.", err=True)
