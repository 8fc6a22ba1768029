"""What the API tells the user as it works: on standard error if asked, and as bars in a notebook."""

import html
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count

from cztrend_training.report.terminal import printable

# Takes a stage's name and its number of steps, and gives what to call after each step.
BeginStage = Callable[[str, int], Callable[[], None]]

_NOTES_SHOWN = 10


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _notebook_stage(stage: str, steps: int) -> Callable[[], None]:
    display = sys.modules["IPython.display"].display  # a notebook has loaded it; we do not depend on it

    def bar(done: int) -> dict[str, str]:
        markup = f'<progress value="{done}" max="{steps}"></progress> {html.escape(stage)}'
        return {"text/html": markup, "text/plain": f"{stage}: {done} of {steps}"}

    handle, done = display(bar(0), raw=True, display_id=True), count(1)
    return lambda: handle.update(bar(next(done)), raw=True)


@contextmanager
def _terminal_stages() -> Iterator[BeginStage]:
    from rich import progress as bars
    from rich.console import Console

    columns = (bars.TextColumn("{task.description}"), bars.BarColumn(), bars.MofNCompleteColumn())
    with bars.Progress(*columns, bars.TimeElapsedColumn(), console=Console(stderr=True)) as shown:
        yield lambda stage, steps: partial(shown.advance, shown.add_task(stage, total=steps))


class Reporter:
    """Shows notes and progress.

    Args:
        progress: True shows both, and False neither. None shows only a notebook's progress bars.
    """

    def __init__(self, progress: bool | None) -> None:
        self._progress = progress

    def tell(self, text: str) -> None:
        """Write a line to standard error, if the user asked for it."""
        if self._progress:
            print(printable(text), file=sys.stderr, flush=True)

    def tell_notes(self, notes: Sequence[str]) -> None:
        """Tell the first few things that the reader skipped or assumed."""
        for note in notes[:_NOTES_SHOWN]:
            self.tell(f"Note: {note}")
        if len(notes) > _NOTES_SHOWN:
            self.tell(f"Note: {len(notes) - _NOTES_SHOWN} more; `cztrend profile` or this command's page lists them")

    def tell_default_deadband(self, deadband: float) -> None:
        """Say that the dead band was chosen from the data."""
        self.tell(
            f"The dead band is {deadband:g}, the median change over a window. That is a statistical choice, "
            "not a process limit: set --deadband to the smallest change that matters."
        )

    @contextmanager
    def stages(self) -> Iterator[BeginStage]:
        """Yield what begins a stage: a bar in a notebook or on a terminal, and a line in a log file."""
        if self._progress is not False and _in_notebook():
            yield _notebook_stage
        elif self._progress and sys.stderr.isatty():
            with _terminal_stages() as begin:
                yield begin
        else:
            yield self._plain_stage

    def _plain_stage(self, stage: str, steps: int) -> Callable[[], None]:
        self.tell(f"{stage} ({steps} steps) ...")
        return lambda: None
