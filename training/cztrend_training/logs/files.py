"""Find the log files under some paths, and read the tables in each."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

import fastexcel
import polars as pl

from cztrend.errors import CztrendError
from cztrend_training.logs.frames import read_frame
from cztrend_training.logs.options import LogOptions
from cztrend_training.logs.tables import MAX_FILE_BYTES, Table, require_size
from cztrend_training.logs.text import as_utf8, read_text
from cztrend_training.logs.workbooks import read_workbook

_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}
_PARQUET, _JSON_LINES = {".parquet", ".pq"}, {".jsonl", ".ndjson"}
SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".lvm"} | _WORKBOOKS | _PARQUET | _JSON_LINES
_DAMAGE = (pl.exceptions.PolarsError, fastexcel.FastExcelError, csv.Error, zipfile.BadZipFile, gzip.BadGzipFile)

# A file on disk, or one in a .zip archive.
File = Path | zipfile.Path


def plain_path(file: File) -> Path:
    """The path without ".gz". An archive stands in it like a folder."""
    path = Path(str(file))
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def list_files(paths: Sequence[Path], notes: list[str]) -> list[File]:
    """Each file once, with folders and archives searched to any depth. What is skipped is added to `notes`."""
    files: dict[Path, File] = {}
    for path in paths:
        if not path.exists():
            raise CztrendError(f"{path} does not exist; check the path")
        found = list(_logs_in(path, notes)) if path.is_dir() or path.suffix.lower() == ".zip" else [path]
        if not found:
            raise CztrendError(f"{path} holds no logs; their names end in {', '.join(sorted(SUFFIXES))}")
        files |= {Path(str(file)).resolve(): file for file in found}
    return list(files.values())


def _logs_in(place: File, notes: list[str]) -> Iterator[File]:
    if isinstance(place, Path) and place.suffix.lower() == ".zip" and place.is_file():
        if not zipfile.is_zipfile(place):
            raise CztrendError(f"{place} is damaged or cut off; pack it again")
        place = zipfile.Path(place)
    if place.is_dir():
        entries: list[File] = list(place.iterdir())
        for entry in sorted(entries, key=str):
            # Hidden files, Excel's lock files and what macOS adds to an archive are nobody's logs.
            is_linked_folder = isinstance(entry, Path) and entry.is_symlink() and entry.is_dir()
            if not entry.name.startswith((".", "~$", "__MACOSX")) and not is_linked_folder:
                yield from _logs_in(entry, notes)
    elif plain_path(place).suffix.lower() in SUFFIXES and place.is_file():
        yield place
    else:
        notes.append(f"{place}: skipped, as its name does not end like a log's")


def furnace_folders(files: Sequence[File]) -> list[str]:
    """Each file's furnace: where the files lie in several folders, the first level at which those differ.

    An archive is no level, as a plant may pack each day on its own.
    """
    parents = [
        [part for part in plain_path(file).absolute().parent.parts if not part.endswith(".zip")] for file in files
    ]
    level = len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*parents, strict=False))))
    return [parts[level] if level < len(parts) else "" for parts in parents]


def read_tables(file: File, options: LogOptions) -> list[Table]:
    """All the tables in one file, whether or not they hold readings. There is at least one."""
    name, suffix = str(file), plain_path(file).suffix.lower()
    require_size(name, file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size)
    try:
        content = file.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_FILE_BYTES + 1)
            require_size(name, len(content))
        if suffix in _WORKBOOKS and content.startswith((b"PK", b"\xd0\xcf")):  # some programs call their text .xls
            return list(read_workbook(name, content, options))
        if suffix in _PARQUET:
            return [read_frame(pl.scan_parquet(content), name, "Parquet")]
        content, encoding = as_utf8(name, content, options.encoding)
        if suffix in _JSON_LINES or suffix == ".json" or re.match(rb'\{".*\n\{"', content):
            return [_read_json(name, content.decode())]
        return read_text(name, content, encoding, options.header_row) or [Table(name, pl.DataFrame(), "")]
    except (*_DAMAGE, EOFError, zlib.error, RuntimeError) as error:  # an archive with a password raises the last
        raise CztrendError(f"{name} is damaged or cut off ({str(error).splitlines()[0]}); export it again") from error


def _read_json(name: str, text: str) -> Table:
    """Read an object on each line, or one array of objects. A lone line may be torn, as by a power cut."""
    text = re.sub(r'(?<!\\)(": ?)(NaN|-?Infinity)', r'\1"\2"', text)  # Python's own json writes those
    if re.match(r"\s*\[\s*\{", text):
        return read_frame(pl.read_json(text.encode(), infer_schema_length=None), name, "JSON")
    lines = pl.Series(text.split("\n")).str.strip_chars()
    is_whole = lines.str.starts_with("{") & lines.str.json_path_match("$").is_not_null()
    torn = (~is_whole & (lines != "")).arg_true() + 1
    if len(torn) > max(1, len(lines) // 100):
        raise CztrendError(f"{name}: line {torn[0]} is no JSON object; export one object on each line")
    frame = pl.read_ndjson("\n".join(lines.filter(is_whole)).encode(), infer_schema_length=None)
    table = read_frame(frame, name, "JSON")
    table.notes += [f"skipped line {line}, which is no whole JSON object" for line in torn]
    return table
