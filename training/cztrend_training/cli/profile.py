"""`cztrend profile`."""

from pathlib import Path
from typing import Any

import click

import cztrend_training as ct
from cztrend.cli.options import FILE, force_option
from cztrend.files import replacing
from cztrend_training.cli import options as shared
from cztrend_training.cli.console import Command, show


@click.command(cls=Command)
@click.option("--target", help="Also audit this column's points, and show its class balance.")
@click.option("-o", "--output", type=FILE, help="Also write an HTML page, with a picture of the target's points.")
@force_option
@shared.labelling
@shared.input_choice
@shared.logs_with_target
def profile(output: Path | None, force: bool, **given: Any) -> None:
    """Show what was understood of the logs, before anyone trains."""
    described = ct.profile(**given)
    show(described)
    if output:
        with replacing(output) as scratch:
            scratch.write_text(described.html, encoding="utf-8")
    elif described.audit:
        show("  For a picture of the points, add -o profile.html.")
