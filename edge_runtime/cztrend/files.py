"""Output that appears whole or not at all, and that a spreadsheet opens as plain data."""

import csv
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cztrend.errors import CztrendError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    scratch = path.with_name(f".{path.name}.{os.getpid()}.part")
    if not path.parent.is_dir():
        raise CztrendError(f"cannot write {path}: the folder {path.parent} does not exist; create it first")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def replacing_in(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` only if the block succeeds."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    with tempfile.TemporaryDirectory(prefix=".cztrend-", dir=nearest) as scratch:
        yield Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for file in Path(scratch).iterdir():
            file.replace(folder / file.name)


def refuse_overwrite(path: Path | None, *, force: bool) -> None:
    if path and not force and path.exists():
        raise CztrendError(f"{path} already exists; choose another name, or pass --force to replace it")


def refuse_to_replace(folder: Path, names: Iterable[str], *, force: bool) -> None:
    """Before long work: make sure that these files can be written, and that they would replace none."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise CztrendError(f"cannot write to {folder}: {nearest} is not a folder that this user may write to")
    for name in names:
        refuse_overwrite(folder / name, force=force)


def _inert(value: object) -> object:
    """Spreadsheets run a text cell that starts like a formula; an apostrophe keeps it text."""
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + value
    return value


def write_csv(path: Path | None, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write to `path`, or to standard output without one. None is an empty cell."""
    with ExitStack() as stack:
        file = sys.stdout
        if path is not None:
            scratch = stack.enter_context(replacing(path))
            file = stack.enter_context(scratch.open("w", encoding="utf-8", newline=""))
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, row) for row in rows)
