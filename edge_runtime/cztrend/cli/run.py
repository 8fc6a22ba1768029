"""`cztrend run`."""

from pathlib import Path

import click

from cztrend.cli.options import FILE


@click.command()
@click.argument("config", type=FILE)
def run(config: Path) -> None:
    """Read the furnace and publish its trends, until stopped."""
    from cztrend.service.process import serve

    serve(config)
