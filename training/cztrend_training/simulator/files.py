"""Simulated pulls as log files."""

from pathlib import Path

import polars as pl

from cztrend.times import DAY_MS
from cztrend_training.simulator.pull import FIRST_START_MS, Pull, simulate_pull

_DAYS_APART = 3


def run_names(runs: int, suffix: str) -> list[str]:
    return [f"simulated-run-{number:0{max(len(str(runs)), 2)}}.{suffix}" for number in range(1, runs + 1)]


def write_pull(pull: Pull, path: Path) -> None:
    frame = pl.DataFrame({"time": pl.Series(pull.times).cast(pl.Datetime("ms", "UTC"))} | pull.columns)
    if path.suffix == ".parquet":
        frame.write_parquet(path)
    else:
        frame.write_csv(path, datetime_format="%Y-%m-%dT%H:%M:%SZ")


def write_runs(folder: Path, *, runs: int, hours: float, seed: int, suffix: str) -> None:
    """No two seeds share a run."""
    for i, name in enumerate(run_names(runs, suffix)):
        start_ms = FIRST_START_MS + i * _DAYS_APART * DAY_MS
        write_pull(simulate_pull(seed << 16 | i, hours=hours, start_ms=start_ms), folder / name)
