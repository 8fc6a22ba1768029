"""Join a target that other software computed, in files of its own, to the runs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace
from itertools import pairwise
from textwrap import shorten
from typing import NamedTuple

import numpy as np

from cztrend.errors import CztrendError
from cztrend.payloads.headings import name_key
from cztrend.times import format_stamp
from cztrend_training.logs.by_length import place_by_length
from cztrend_training.logs.options import CONFIRMABLE, LogOptions
from cztrend_training.logs.reader import Log, read_logs
from cztrend_training.logs.runs import Run, Series, usual_step
from cztrend_training.logs.zones import HALF_HOUR_MS, doubt_the_zone

# These describe one kind of file. Applied to another system's they would misread it.
_NOT_INHERITED = ("interval", "time_column", "long", "header_row", "sheet", "time_origin", "half_day")


class Joined(NamedTuple):
    """How the target came to the runs."""

    name: str  # as the files spell it
    sources: dict[str, str]  # by the run's name: the files or ingots of --target-log that gave its points
    doubt: str = ""  # why the stamps may be in another time zone


def has_target_log(options: LogOptions) -> bool:
    """Whether the target comes in files or frames of its own. A frame is neither true nor false."""
    return not isinstance(options.target_log, tuple | list | None) or bool(options.target_log)


def join_target(log: Log, target: str, options: LogOptions) -> Joined:
    """Find the target in the log, or join it from `options.target_log`. Afterwards `Run.readings` gives its points."""
    if unknown := set(re.findall(r"[^,\s]+", options.confirm)) - set(CONFIRMABLE):
        raise CztrendError(f"--confirm takes {', '.join(CONFIRMABLE)}; not {min(unknown)!r}")
    if not has_target_log(options):
        name = log.require(target, "the target")
        for run in log.runs if options.target_shift else ():
            times, values = run.readings(name)
            run.joined[name] = times + (options.target_shift or 0), values
        return Joined(name, {})
    if log.find(target):
        raise CztrendError(f"{target} is in the logs and in --target-log; remove one of the two")
    source = _read_target(options)
    name = source.require(target, "the target in --target-log")
    if not any(len(piece.readings(name)[0]) for piece in source.runs):
        raise CztrendError(f"the column {name} of --target-log is empty; fill the solves in")
    log.forms |= source.forms
    log.notes += source.notes
    if name in source.units:
        log.units[name] = source.units[name]

    parts: dict[int, dict[str, Series]] = defaultdict(dict)
    doubts = []
    for piece in source.runs:
        has_points = len(piece.readings(name)[0]) > 0
        if not (placed := _place(log, source, piece, name, options) if has_points else []):
            why = "no run is of that ingot" if has_points else f"it holds no {name}"
            log.notes.append(f"{piece.name}: skipped, as {why}")
            continue
        for run, series in placed:
            parts[id(run)][piece.name] = series
        if options.join == "time" and options.target_shift is None and "stamps" not in options.confirm:
            doubts.append(doubt_the_zone(piece, name, [run for run, _ in placed]))
    if not parts:
        theirs, ours = (shorten(", ".join(run.name for run in one.runs), 80) for one in (source, log))
        problem = f"no run has points of {name}: --target-log has {theirs}, and the logs have {ours}"
        raise CztrendError(f"{problem}. Name each ingot alike in both")
    matched = [run for run in log.runs if id(run) in parts]
    for run in matched:
        run.joined[name] = _in_sequence(run, list(parts[id(run)].values()))
    if without := len(log.runs) - len(parts):
        log.notes.append(f"{without} of {len(log.runs)} runs have no {name}")
    return Joined(name, {run.name: ", ".join(parts[id(run)]) for run in matched}, next(filter(None, doubts), ""))


def _read_target(options: LogOptions) -> Log:
    own = replace(options, **dict.fromkeys(_NOT_INHERITED))  # type: ignore[arg-type]
    if options.join not in ("time", "elapsed"):
        own = replace(own, time_column="none")  # a date there tells when the solver ran
    if given := options.target_options:
        changed = [f.name for f in fields(given) if getattr(given, f.name) is not None and f.default is None]
        own = replace(own, **{name: getattr(given, name) for name in changed})
    if own.decimal and not (given and given.decimal):
        with suppress(CztrendError):  # the logs' decimal comma counts only where these files leave a doubt
            return read_logs(own.target_log, replace(own, decimal=None), is_target=True)
    try:
        return read_logs(own.target_log, own, is_target=True)
    except CztrendError as error:
        raise CztrendError(f"{error}. Options for reading --target-log go in a --target-config file") from error


def _place(log: Log, source: Log, piece: Run, name: str, options: LogOptions) -> list[tuple[Run, Series]]:
    """The runs that one piece of the target belongs to, each with its points. None, if it names another ingot."""
    named = _named_runs(log.runs, piece)
    if options.join == "time":
        points, shares = piece.readings(name), _by_time(named or log.runs, piece, name, options.target_shift or 0)
    else:
        is_one_of_several = len(source.runs) > 1 and any(_named_runs(log.runs, other) for other in source.runs)
        if not named and (is_one_of_several or (piece.numbered and all(run.numbered for run in log.runs))):
            return []
        runs = _one_ingot(named or (log.runs if len(source.runs) == 1 else []), piece)
        if options.join == "elapsed":
            points = _by_elapsed(runs, piece, name)
        else:
            points = place_by_length(log, runs, source, piece, name, options)
        shares = _share_out(runs, points)
    if shares and (n_outside := len(points[0]) - sum(len(times) for _, (times, _) in shares)) > 0:
        log.notes.append(f"{piece.name}: {n_outside} of {len(points[0])} points of {name} lie outside every run")
    return shares


def _words(text: str) -> str:
    """The words of a name, between spaces. Leading zeros do not count, as a spreadsheet saves ingot 007 as 7."""
    return " " + " ".join(re.findall(r"0*([^\W_]+)", name_key(text))) + " "


def _names_run(piece: Run, run: Run) -> bool:
    return _words(run.identity) in _words(piece.identity)


def _named_runs(runs: Sequence[Run], piece: Run) -> list[Run]:
    """The runs that a target file names by its furnace, its ingot column or its own name."""
    place = _words(f"{piece.furnace} {piece.name}")
    same_furnace = [run for run in runs if run.furnace and _words(run.furnace) in place]
    if piece.identity.startswith("frame "):  # its place in a list names nothing
        return same_furnace
    pool = same_furnace or runs
    exact = [run for run in pool if _words(run.identity) == _words(piece.identity)]
    by_name = exact or [run for run in pool if _names_run(piece, run)]
    return by_name or [run for run in same_furnace if not (piece.numbered and run.numbered)]


def _one_ingot(runs: Sequence[Run], piece: Run) -> list[Run]:
    """The runs in the order of time, if they are the successive pieces of one ingot."""
    ordered = sorted(runs, key=lambda run: run.times[0])
    is_one_ingot = all(
        first.numbered and first.group == second.group and first.times[-1] < second.times[0]
        for first, second in pairwise(ordered)
    )
    if not runs or not is_one_ingot:
        raise CztrendError(
            f"the target in {piece.name} could belong to {len(runs) or 'any of the'} runs; put its run's name in "
            "the file's name, or give both files the same ingot column"
        )
    return ordered


def _share_out(runs: Sequence[Run], points: Series) -> list[tuple[Run, Series]]:
    """Give each run the points within it, and those just beyond its ends that lie in no other run."""
    times, values = points
    margin = min(usual_step(times), HALF_HOUR_MS)
    insides = [(times >= run.times[0]) & (times <= run.times[-1]) for run in runs]
    in_no_run = ~np.any(insides, axis=0)
    shares = []
    for run, inside in zip(runs, insides, strict=True):
        if inside.any():
            kept = inside | (in_no_run & (times >= run.times[0] - margin) & (times <= run.times[-1] + margin))
            shares.append((run, (times[kept], values[kept])))
    return shares


def _by_time(runs: Sequence[Run], piece: Run, name: str, shift_ms: int) -> list[tuple[Run, Series]]:
    if not piece.is_dated or not all(run.is_dated for run in runs):
        raise CztrendError(f"{piece.name} and the logs do not both hold dates; pass --join elapsed, or --join COLUMN")
    times, values = piece.readings(name)
    shares = _share_out(runs, (times + shift_ms, values))
    if not shares:
        if piece.numbered and not any(_names_run(piece, run) for run in runs):
            return []
        nearest = min(runs, key=lambda run: abs(run.times[0] - times[0]))
        raise CztrendError(
            (not shift_ms and doubt_the_zone(piece, name, [nearest]))
            or f"the target in {piece.name} (from {format_stamp(int(times[0]) + shift_ms)}) overlaps no run; "
            f"the nearest, {nearest.name}, starts at {format_stamp(int(nearest.times[0]))}. "
            "Pass --target-shift, or --join elapsed"
        )
    shares.sort(key=lambda share: share[0].times[0])
    for (first, _), (second, _) in pairwise(shares):
        if second.times[0] < first.times[-1] and not (first.group and first.group == second.group):
            raise CztrendError(
                f"the target in {piece.name} is ambiguous: {first.name} and {second.name} ran at the same time; put "
                "the run's or the furnace's name in the file's name, or give it an ingot column"
            )
    return shares


def _by_elapsed(runs: Sequence[Run], piece: Run, name: str) -> Series:
    if piece.clock == "none":
        raise CztrendError(f"{piece.name} has no elapsed time; call that column `time` and give its --time-unit")
    times, values = piece.readings(name)
    times = runs[0].times[0] + times - (0 if piece.clock == "elapsed" else piece.times[0])
    if (times <= runs[-1].times[-1]).sum() < min(3, (len(times) + 1) // 2):
        raise CztrendError(f"the target in {piece.name} does not overlap {runs[0].name}; check --time-unit")
    return times, values


def _in_sequence(run: Run, parts: list[Series]) -> Series:
    """The points of several target files as one series. Where two overlap, they must share points and agree."""
    parts.sort(key=lambda part: part[0][0])
    times, values = parts[0]
    for more_times, more_values in parts[1:]:
        _, ours, theirs = np.intersect1d(times, more_times, return_indices=True)
        agree = len(ours) > 0 and np.allclose(values[ours], more_values[theirs], rtol=1e-6)
        if more_times[0] < times[-1] and not agree:
            raise CztrendError(f"two target files cover the same part of {run.name}, which is ambiguous; remove one")
        times, first = np.unique(np.r_[times, more_times], return_index=True)
        values = np.r_[values, more_values][first]
    return times, values
