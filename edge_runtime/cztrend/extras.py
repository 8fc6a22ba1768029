"""Optional parts, and what to say when one is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from cztrend.errors import CztrendError


@contextmanager
def needs(extra: str, what: str) -> Iterator[None]:
    """Wrap the imports that an extra provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise CztrendError(
            f"{what} needs the `{extra}` extra ({error.name} is not installed); "
            f'in a clone of cztrend, run: pip install ".[{extra}]"'
        ) from error
