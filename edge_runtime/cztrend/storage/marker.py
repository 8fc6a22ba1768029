"""A note, outside the database, of the newest result that has gone out and the newest state that was taken in.

SQLite silently drops the commits that follow damage in its log, and results that wait in memory die with the process.
Their numbers must not be given out again. The note is the name of an empty file, so a full disk takes it too.
"""

import contextlib
import os
import re
from pathlib import Path
from typing import NamedTuple

_NAME = re.compile(r"published-(?P<stream>\w+)-(?P<seq>\d+)-(?P<cell_time>\d+)-(?P<revision>\d+)")


class Published(NamedTuple):
    """How far publishing had got."""

    stream: str
    seq: int
    cell_time: int  # the end of the newest cell, or 0
    revision: int  # counts the commits that must not be lost unseen, whether they worked or not


class SequenceMarker:
    """Reads and moves the note in one folder.

    Attributes:
        published: What the note says, or None if there is none.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        names = (_NAME.fullmatch(path.name) for path in folder.glob("published-*"))
        notes = [
            Published(name["stream"], *map(int, name.group("seq", "cell_time", "revision"))) for name in names if name
        ]
        self.published = max(notes, key=lambda note: note.revision, default=None)

    def note(self, published: Published, *, sync: bool) -> bool:
        """Move the note, and give whether that worked. With `sync` it outlasts a power cut."""
        path, old_path = self._path(published), self._path(self.published or published)
        try:
            try:
                os.replace(old_path, path)  # noqa: PTH105  (pathlib would double the cost of a note)
            except FileNotFoundError:
                Path(path).touch()
        except OSError:
            return False
        self.published = published
        if sync:
            sync_folder(self._folder)
        return True

    def _path(self, published: Published) -> str:
        return "{}/published-{}-{}-{}-{}".format(self._folder, *published)


def sync_folder(folder: Path) -> None:
    """Make the folder's renames outlast a power cut, where the system has a way to."""
    with contextlib.suppress(OSError):  # Windows cannot open a folder
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
