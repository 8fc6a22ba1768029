"""`cztrend train`."""

from pathlib import Path
from typing import Any

import click

import cztrend_training as ct
from cztrend.cli.options import force_option
from cztrend_training import report
from cztrend_training.cli import options as shared
from cztrend_training.cli.console import Command, show


@click.command(cls=Command, files=report.TRAIN_FILES)
@shared.target_option
@click.option("--out", required=True, type=shared.FOLDER, help="The folder for the model, checkpoint and report.")
@force_option
@shared.labelling
@shared.input_choice
@click.option("--recipe", type=click.Choice(["fused", "paper"]), default="fused", show_default=True)
@shared.seed_option
@click.option("--tune", is_flag=True, help="Search the DBN's settings first, by sparrow search.")
@click.option("--budget", type=click.IntRange(4, 10_000), help="How many settings --tune tries.  [default: 30]")
@shared.logs_with_target
def train(out: Path, force: bool, **given: Any) -> None:
    """Learn the target's trend from logs, and write a model with its report."""
    settings = click.get_current_context().meta[shared.MODEL_TABLE]
    trained = ct.train(settings=settings, progress=True, **given)
    trained.save(out, force=force)
    show(f"\n{trained}\n\nWrote {out / report.MODEL}. Read {out / report.PAGE} before you deploy it.")
