"""Follow a growing text file, or the newest of a folder's, through rotation and restarts.

No file is held open between polls, since on Windows that would keep its writer from renaming it. A file is known
by the bytes before the place that we have reached, which holds on network shares too.
"""

import contextlib
import fnmatch
import zlib
from pathlib import Path
from typing import NamedTuple

from cztrend.errors import LinkError
from cztrend.notation.text import decode_text

MAX_LINE_BYTES = 64 * 1024
_MARK_BYTES = 256


class Place(NamedTuple):
    """How far a file has been read."""

    name: str
    offset: int = 0
    mark: int = zlib.crc32(b"")  # of the bytes before `offset`
    modified_ns: int = 0
    undelivered: int = 0  # this many of the bytes before `offset` are to be read again after a restart


class Chunk(NamedTuple):
    """Some whole lines."""

    text: str = ""
    size: int = 0  # in bytes
    begins_file: bool = False
    resumes: bool = False  # the file that it begins is the one that an earlier run was reading
    is_past: bool = False  # it lies before the place where reading is to begin, so only its headers matter
    was_there: bool = False  # it was in the file when we came to it
    is_too_long: bool = False  # it is the start of a line that is left out
    is_newest: bool = False  # it was written after we came to the file, and nothing followed it
    is_end: bool = False  # there is nothing more for now


class Tail:
    """Each `read` gives the next lines.

    Attributes:
        place: Where the next read begins. None before there is a file.
        first_name: The present file's name when we came to it.
        has_rows: Set this once the present file has shown data. A mere header does not tell a file from its siblings.
    """

    def __init__(self, path: Path, pattern: str, codec: str, *, resume: Place | None, first_bytes: int) -> None:
        """
        Args:
            resume: A `place` of an earlier run.
            first_bytes: Without one, how much of the end of the newest file is read.
        """
        self._path, self._pattern, self._codec, self._first_bytes = path, pattern, codec, first_bytes
        self._line_ends = [letter.encode(codec) for letter in "\n\r"]
        self._resume = resume
        self.place: Place | None = None
        self.first_name, self.has_rows = "", resume is not None
        self._past_until = self._found_size = 0
        self._in_long_line = False

    @property
    def _folder(self) -> Path:
        return self._path if self._path.is_dir() else self._path.parent

    def files(self) -> list[tuple[int, str]]:
        """The time of the last change and the name of each file that may be ours, oldest first."""
        if not self._path.is_dir():
            return _stat_files([self._path])
        pattern = self._pattern.casefold()
        ours = (file for file in self._path.iterdir() if fnmatch.fnmatchcase(file.name.casefold(), pattern))
        return _stat_files([file for file in ours if not file.name.startswith((".", "~"))])  # editors' own files

    def read(self) -> Chunk:
        """Raises LinkError if there is no file, and OSError if it cannot be read."""
        if self.place is None:
            return self._begin_first()
        chunk = self._read_on(self.place)
        if chunk is None:
            if moved := self._find_moved(self.place):
                self.place = moved
                return Chunk()
            return self._begin(self._successor(self.place, is_lost=True) or self._newest())
        if chunk.is_end and (successor := self._successor(self.place, is_lost=False)):
            return self._begin(successor)
        return chunk

    def _newest(self) -> str:
        if files := self.files():
            return files[-1][1]
        missing = (
            f"no file in {self._path} matches {self._pattern}" if self._path.is_dir() else f"there is no {self._path}"
        )
        raise LinkError(f"{missing}; check source.path")

    def _begin_first(self) -> Chunk:
        """Start from the top even to resume, since the header that applies may stand anywhere before."""
        resume = self._resume
        if resume is None:
            chunk = self._begin(self._newest())
            self._past_until = self._found_size - self._first_bytes
        elif found := resume if self._read_at(resume, 0) else self._find_moved(resume):
            chunk = self._begin(found.name)._replace(resumes=True)
            self.first_name, self._past_until = resume.name, found.offset - found.undelivered
        else:
            chunk = self._begin(self._successor(resume, is_lost=True) or self._newest())
        return chunk

    def _begin(self, name: str) -> Chunk:
        status = (self._folder / name).stat()
        self.place, self.first_name, self.has_rows = Place(name, modified_ns=status.st_mtime_ns), name, False
        self._past_until, self._found_size, self._in_long_line = 0, status.st_size, False
        return Chunk(begins_file=True)

    def _read_at(self, place: Place, size: int) -> tuple[bytes, bytes, int] | None:
        """Return the bytes before and after a place, and the time of the last change. None if it is another file."""
        path, start = self._folder / place.name, max(place.offset - _MARK_BYTES, 0)
        try:
            modified_ns = path.stat().st_mtime_ns
            with path.open("rb") as file:
                file.seek(start)
                before, after = file.read(place.offset - start), file.read(size)
        except FileNotFoundError:
            return None
        is_same = len(before) == place.offset - start and zlib.crc32(before) == place.mark
        return (before, after, modified_ns) if is_same else None

    def _read_on(self, place: Place) -> Chunk | None:
        is_past = place.offset < self._past_until
        found = self._read_at(place, MAX_LINE_BYTES)
        if found is None:
            return None
        before, data, modified_ns = found
        length = self._whole_lines(data)
        if is_past:
            # Stop at the last line that ends before the place, so that no chunk is only partly past.
            past_length = self._whole_lines(data[: self._past_until - place.offset])
            length, is_past = past_length or length, bool(past_length) or not length
        is_too_long = not length and len(data) == MAX_LINE_BYTES and any(data[-4:])  # some recorders pad with zeros
        if is_too_long:
            length = len(data)
        mark = zlib.crc32((before + data[:length])[-_MARK_BYTES:])
        self.place = Place(place.name, place.offset + length, mark, modified_ns)
        text = decode_text(data[:length], self._codec, errors="replace").replace("\r", "\n")
        was_in_long_line = self._in_long_line
        if length:
            self._in_long_line = is_too_long
        if was_in_long_line:
            text, is_too_long = text.partition("\n")[2], False
        was_there = place.offset < max(self._found_size, 1)  # a file that is being rewritten may be found empty
        is_newest = not was_there and len(data) < MAX_LINE_BYTES
        return Chunk(
            text,
            length,
            is_past=is_past,
            was_there=was_there,
            is_too_long=is_too_long,
            is_newest=is_newest,
            is_end=not length,
        )

    def _whole_lines(self, data: bytes) -> int:
        """How many bytes the finished lines take. A half-written one waits for its end."""
        return max(data.rfind(end) + len(end) if end in data else 0 for end in self._line_ends)

    def _find_moved(self, place: Place) -> Place | None:
        """Rotation may have renamed or copied the file, with lines at its end that we have not read."""
        if not self.has_rows or not self._folder.is_dir():
            return None
        for modified_ns, name in _stat_files(list(self._folder.iterdir())):
            with contextlib.suppress(OSError):
                if modified_ns >= place.modified_ns and self._read_at(place._replace(name=name), 0):
                    return place._replace(name=name)
        return None

    def _successor(self, place: Place, *, is_lost: bool) -> str | None:
        """The next file to read after this one."""
        files = self.files()
        if not self._path.is_dir():
            return files[0][1] if files and (is_lost or place.name != self._path.name) else None
        if is_lost:
            return next((name for modified_ns, name in files if modified_ns >= place.modified_ns), None)
        later = [name for modified_ns, name in files if (modified_ns, name) > (place.modified_ns, place.name)]
        return None if not later or place.name in later else later[0]


def _stat_files(paths: list[Path]) -> list[tuple[int, str]]:
    found = []
    for path in paths:
        with contextlib.suppress(FileNotFoundError):  # it has just been removed
            if path.is_file():
                found.append((path.stat().st_mtime_ns, path.name))
    return sorted(found)
