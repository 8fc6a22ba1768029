"""What the training commands share as they run. Notes go to standard error, and results to standard output."""

import signal
import sys
from collections.abc import Mapping, Sequence
from types import FrameType
from typing import Any

import click

from cztrend.files import refuse_overwrite, refuse_to_replace, spare_inputs
from cztrend_training.report.terminal import printable


class Command(click.Command):
    """A command that checks its output before any work: it replaces no input, and another file only with `--force`.

    Ctrl-C and SIGTERM end it at once, after its unfinished files are removed.
    """

    def __init__(self, *arguments: Any, files: Sequence[str] = (), **options: Any) -> None:
        """`files` are the names that it writes into `--out`."""
        super().__init__(*arguments, **options)
        self._files = files
        self._stopped_by: int | None = None

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command with our handlers of the two signals."""
        self._check_output(ctx.params)
        heeded = [number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) != signal.SIG_IGN]
        earlier = {number: signal.signal(number, self._interrupt) for number in heeded}
        try:
            return super().invoke(ctx)
        finally:
            if self._stopped_by:  # whichever exception a library has made of it
                show("Stopped.", err=True)
                # Die by the signal, as a shell expects. An ordinary exit would wait for the training threads.
                signal.signal(self._stopped_by, signal.SIG_DFL)
                signal.raise_signal(self._stopped_by)
                sys.exit(128 + self._stopped_by)  # a container's first process ignores that signal
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def _check_output(self, given: Mapping[str, Any]) -> None:
        inputs = [given.get("model"), given.get("tags"), *given.get("logs", ()), *given.get("target_log", ())]
        output, folder = given.get("output"), given.get("out")
        for path in [folder / name for name in self._files] if folder else [output]:
            spare_inputs(path, filter(None, inputs))
        refuse_overwrite(output, force=given.get("force", True))
        if folder:
            refuse_to_replace(folder, self._files, force=given["force"])

    def _interrupt(self, number: int, _frame: FrameType | None) -> None:
        """Start unwinding, unless that has begun. Polars raises on Ctrl-C by itself, and users press it twice."""
        self._stopped_by = number
        if not isinstance(sys.exception(), KeyboardInterrupt):
            raise KeyboardInterrupt


def show(text: str, *, err: bool = False) -> None:
    """Write text that may hold names from a log."""
    click.echo(printable(text), err=err)
