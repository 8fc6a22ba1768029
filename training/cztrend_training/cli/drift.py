"""`cztrend drift`."""

from pathlib import Path
from typing import Any

import click

import cztrend_training as ct
from cztrend.cli.options import force_option
from cztrend_training import report
from cztrend_training.cli import options as shared
from cztrend_training.cli.console import Command, show


@click.command(cls=Command, files=report.DRIFT_FILES)
@shared.model_argument
@click.option("--out", type=shared.FOLDER, help="The folder for drift.html and drift.json.")
@force_option
@shared.logs
def drift(out: Path | None, force: bool, **given: Any) -> None:
    """Say whether to repair a sensor, calibrate or retrain, from logs without a target."""
    found = ct.drift(progress=True, **given)
    show(str(found))
    if out:
        found.save(out, force=force)
        show(f"\nWrote {out / report.DRIFT_PAGE}.")
