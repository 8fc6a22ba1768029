"""Turn files, folders and frames into one log: runs whose columns go by the same names."""

import os
import zoneinfo
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cztrend.errors import CztrendError, did_you_mean
from cztrend.payloads.headings import VALUE_NAME, find_name, is_named
from cztrend_training.logs.files import furnace_folders, list_files, plain_path, read_tables
from cztrend_training.logs.frames import is_frame, read_frame
from cztrend_training.logs.merge import merge_runs
from cztrend_training.logs.options import LogOptions
from cztrend_training.logs.runs import Run
from cztrend_training.logs.sheets import read_wanted
from cztrend_training.logs.signals import Signals
from cztrend_training.logs.split import split_table
from cztrend_training.logs.tables import Table, is_nameless


@dataclass
class Log:
    """All that was read.

    Attributes:
        runs: The runs, in the order of their files.
        names: The columns that hold numbers.
        left_out: The other columns, each with the reason.
        units: The unit of each column for which the logs, or the model, state one.
        forms: How each file was understood.
        skipped: The tables that were not read, each with the reason.
        notes: Whatever was skipped or assumed.
    """

    runs: list[Run] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    forms: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def find(self, wanted: str) -> str | None:
        """The log's own spelling of a column of numbers, if it has that column."""
        return find_name(wanted, self.names)

    def require(self, wanted: str, role: str) -> str:
        """Like `find`, but raises an error that says what the column was wanted for, and why it is not there."""
        if found := self.find(wanted):
            return found
        if name := find_name(wanted, self.left_out):
            raise CztrendError(f"{name} cannot be {role}: it {self.left_out[name]}")
        raise CztrendError(self.absent("there is", [wanted], role, self.names))

    def require_inputs(self, wanted: Sequence[str], *, target: str = "") -> None:
        """Raise an error that names the inputs of a model which a furnace lacks.

        A single run may lack a sensor, unless it has other columns instead: then it is another furnace's.
        """
        names = [
            self.require(name, "an input") if find_name(name, self.left_out) else self.find(name) or name
            for name in wanted
        ]
        has_furnaces = len({run.furnace for run in self.runs}) > 1
        held: dict[str, set[str]] = defaultdict(set)
        for run in self.runs:
            filled = {name for name, values in run.columns.items() if not (has_furnaces and np.isnan(values).all())}
            held[f"the furnace {run.furnace} has" if has_furnaces else "there is"] |= filled
        usual = {self.find(target)}.union(*(run.columns for run in self.runs if run.columns.keys() >= set(names)))
        held |= {f"{run.name} has": set(run.columns) for run in self.runs if run.columns.keys() - usual}
        for holder, columns in held.items():
            if missing := [name for name in names if name not in columns]:
                others = [name for name in self.names if name in columns and name not in names]
                raise CztrendError(self.absent(holder, missing, "an input of the model", others))

    def absent(self, holder: str, missing: list[str], role: str, others: list[str]) -> str:
        """Say that `holder`, such as "cz02 has", no columns `missing`, and what could have hidden them."""
        problem = f"{holder} no column {', '.join(missing)} for {role}{did_you_mean(missing[0], others) or '.'}"
        problem += f" The other columns are: {', '.join(others) or 'none'}. A furnace's own names go in a --tags file"
        for name, reason in list(self.skipped.items())[:1]:
            return f"{problem}. {name} was skipped, as {reason}; --sheet or --header-row would choose it"
        if len(others) == 1 and is_named(others[0], VALUE_NAME):
            return f"{problem}. If each file holds one tag, head its {others[0]} column with the tag's name"
        is_unnamed = any(map(is_nameless, others))
        return problem + (". If their names were missed, give that line with --header-row" if is_unnamed else "")


class Sources(NamedTuple):
    """What is to be read: paths, and frames by the names of their runs. Unlike an iterator it can be read twice."""

    paths: list[Path]
    frames: dict[str, Any]

    @classmethod
    def of(cls, given: Any) -> "Sources":
        """Check and sort whatever `read_logs` takes."""
        if isinstance(given, Sources):
            return given
        if isinstance(given, Mapping):
            if not all(map(is_frame, given.values())):
                raise CztrendError("a dict of logs maps each run's name to a frame; give paths as a list")
            return cls([], {str(name): frame for name, frame in given.items()})
        is_several = isinstance(given, Iterable) and not isinstance(given, str) and not is_frame(given)
        listed = list(given) if is_several else [given]
        if others := [one for one in listed if not (is_frame(one) or isinstance(one, str | os.PathLike))]:
            raise CztrendError(f"a log is a path or a pandas or Polars frame, not a {type(others[0]).__name__}")
        frames = {f"frame {number}": one for number, one in enumerate(listed, 1) if is_frame(one)}
        return cls([Path(one) for one in listed if not is_frame(one)], frames)


def read_logs(sources: Any, options: LogOptions | None = None, *, is_target: bool = False) -> Log:
    """Read logs into runs.

    Args:
        sources: A file, a folder, or a pandas or Polars frame; a list of those; or a dict from run names to frames.
        options: What the logs do not say themselves.
        is_target: These are a target's own files. They need no phase, and are neither cut at gaps nor merged.

    Raises:
        CztrendError: A log is broken or ambiguous. The message names the place, and the option that settles it.
    """
    given = options or LogOptions()
    given = replace(given, timezone=given.timezone or (given.tags.timezone if given.tags else None))
    if given.timezone is not None and given.timezone not in zoneinfo.available_timezones():
        raise CztrendError(f"{given.timezone!r} is not a time zone; write it like Europe/Berlin or Asia/Shanghai")
    sources, signals = Sources.of(sources), Signals(given.model_units, {})
    log = _read_tables(sources, given, signals, is_target=is_target)
    if usual_units := signals.outvoted():  # the user's limits, such as the dead band, are in the usual unit
        log = _read_tables(sources, given, Signals(given.model_units, usual_units), is_target=is_target)
    if not log.runs:
        place = next((f"{name}: it holds" for name in log.skipped), "there is")
        problem = f"{place} no table of readings; a log needs a time and at least one signal"
        raise CztrendError(". ".join([problem, *log.notes[:1]]))
    log.notes += [f"{name}: skipped, as {reason}" for name, reason in log.skipped.items()]
    log.names = list(dict.fromkeys(name for run in log.runs for name in run.columns))
    log.left_out = {name: reason for name, reason in log.left_out.items() if not log.find(name)}
    _refuse_nameless(log.runs)
    if not is_target:
        log.runs = merge_runs(log.runs, given, log.notes)
        for run in log.runs:  # the phase may come from another sheet or file, so its absence shows only now
            if given.phase and run.phase is None:
                others = [*run.columns, *log.left_out]
                raise CztrendError(log.absent(f"{run.name} has", [given.phase.tag], "the phase", others))
    return log


def _refuse_nameless(runs: list[Run]) -> None:
    """Rows without names, beside a table of much their width that has names, would pass for other signals."""
    nameless = [run for run in runs if run.columns and all(map(is_nameless, run.columns))]
    named = [run for run in runs if not all(map(is_nameless, run.columns))]
    for run, other in product(nameless, named):
        if 2 * len(run.columns) > len(other.columns):
            raise CztrendError(f"{run.name} has no header, while {other.name} has one; put its names above its rows")


def _read_tables(sources: Sources, options: LogOptions, signals: Signals, *, is_target: bool) -> Log:
    log = Log(units=signals.units)
    for tables, stem, folder in _open(sources, options, log.notes):
        read = partial(split_table, options=options, signals=signals, stem=stem, folder=folder, is_target=is_target)
        for table, outcome in read_wanted(tables, read, chosen=options.sheet is not None):
            log.notes += [f"{table.name}: {note}" for note in table.notes]
            log.left_out |= table.left_out
            if isinstance(outcome, str) or not any(run.columns or run.phase is not None for run in outcome):
                log.skipped[table.name] = outcome if isinstance(outcome, str) else "it holds no numbers"
            else:
                log.runs += outcome
                log.forms[table.name] = table.form
    return log


def _open(sources: Sources, options: LogOptions, notes: list[str]) -> Iterator[tuple[list[Table], str, str]]:
    """Yield each file's or frame's tables, stem and furnace folder in turn, so that only one is held as text."""
    files = list_files(sources.paths, notes)
    for file, folder in zip(files, furnace_folders(files), strict=True):
        yield read_tables(file, options), plain_path(file).stem, folder
    for name, frame in sources.frames.items():
        yield [read_frame(frame, name)], name, ""
