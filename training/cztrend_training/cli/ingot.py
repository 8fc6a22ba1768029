"""`cztrend ingot`."""

from pathlib import Path
from typing import Any

import click

import cztrend_training as ct
from cztrend.cli.options import force_option
from cztrend_training import report
from cztrend_training.cli import options as shared
from cztrend_training.cli.console import Command, show


@click.command(cls=Command, files=report.INGOT_FILES)
@shared.model_argument
@click.option("--speed", required=True, metavar="TAG", help="The column of the pull speed.")
@click.option("--out", required=True, type=shared.FOLDER, help="The folder for the page and its CSV files.")
@click.option("--length", metavar="TAG", help="The column of the ingot's length.  [default: the speed, summed]")
@click.option(
    "--limits",
    metavar="LOW,HIGH",
    help="The wanted range of v/G, in the speed's unit over the target's. Without it, no length is judged.",
)
@click.option("--speed-unit", metavar="UNIT", help="Such as mm/min, if the logs state none.")
@click.option("--length-unit", metavar="UNIT", help="Such as mm, if the logs state none.")
@click.option("--value-unit", metavar="UNIT", help="The target's unit, such as K/cm, if the logs state none.")
@force_option
@shared.logs_with_target
def ingot(out: Path, force: bool, **given: Any) -> None:
    """Write each ingot's cut list: which lengths kept v/G within your limits."""
    found = ct.ingot(progress=True, **given)
    found.save(out, force=force)
    show(f"{found}\nWrote {out / report.INGOT_PAGE} and its CSV files.")
