"""How fast logs are read, beside another installation of cztrend, such as the last release.

python benchmarks/logs.py [OTHER_VENV]
"""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import xlsxwriter

from cztrend_training.simulator.files import simulate_pulls, to_frame
from measure import print_table

HOURS = 36
DISTINCT_PULLS = 4
SMALL_ROWS = 100
WARM_ROUNDS, COLD_ROUNDS = 21, 5
ISO, GERMAN = "%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M:%S"
# Reads each path that it is sent, and answers with the CPU seconds of all its threads.
WORKER = """
import sys, time, cztrend_training
for path in sys.stdin:
    began = time.process_time()
    cztrend_training.read_logs(path.strip())
    print(time.process_time() - began, flush=True)
"""


def moved(pulls: list[pl.DataFrame], number: int) -> pl.DataFrame:
    """One of the pulls at a later date, with another weight so that it is no copy."""
    rounds, which = divmod(number, len(pulls))
    later = pl.col("time") + pl.duration(days=3 * len(pulls) * rounds)
    return pulls[which].with_columns(later, (pl.col("crystal_weight") + rounds / 1000).round(3))


def write_forms(folder: Path, pulls: list[pl.DataFrame]) -> dict[str, Path]:
    """Write the pulls in each form. Returns the forms' paths."""
    one, twelve = pulls[0], [moved(pulls, number) for number in range(12)]
    ingots = pl.concat(pull.with_columns(ingot_no=pl.lit(f"A{number}")) for number, pull in enumerate(twelve))
    texts = {
        "CSV": one.write_csv(datetime_format=ISO),
        "CSV, settings above": "Model,R-200\n\n" + one.write_csv(datetime_format=ISO),
        "CSV, decimal commas": one.write_csv(separator=";", decimal_comma=True, datetime_format=GERMAN),
        "CSV, a row for each tag": one.unpivot(index="time", variable_name="tag").write_csv(datetime_format=ISO),
        "CSV, 12 pulls with gaps": pl.concat(twelve).write_csv(datetime_format=ISO),
        "CSV, 12 numbered ingots": ingots.write_csv(datetime_format=ISO),
    }
    (folder / "files").mkdir(parents=True)
    paths = {form: folder / f"{number}.csv" for number, form in enumerate(texts)}
    for form, text in texts.items():
        paths[form].write_text(text)
    for number, pull in enumerate(twelve):
        pull.write_csv(folder / "files" / f"{number}.csv", datetime_format=ISO)
    one.write_parquet(folder / "log.parquet")
    with xlsxwriter.Workbook(folder / "log.xlsx") as book:
        one.with_columns(pl.col("time").dt.replace_time_zone(None)).write_excel(book, position="A3")
        book.worksheets()[0].write("A1", "Puller 7")
    return paths | {"12 CSV files": folder / "files", "Parquet": folder / "log.parquet", "Excel": folder / "log.xlsx"}


def warm_call(worker: subprocess.Popen[str], path: Path) -> float:
    print(path, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def cold_command(venv: Path, path: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([venv / "bin/cztrend", "profile", path], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def side_by_side(timers: list[Callable[[Path], float]], path: Path, rounds: int) -> str:
    """The first timer's median in ms, and the median of its ratio to the second's. They take turns."""
    seconds = np.array([[timer(path) for timer in timers] for _ in range(rounds)])
    ratio = f" ({np.median(seconds[:, 0] / seconds[:, 1]):.2f})" if len(timers) > 1 else ""
    return f"{1000 * np.median(seconds[:, 0]):.0f}{ratio}"


def main() -> None:
    venvs = [Path(venv) for venv in (sys.prefix, *sys.argv[1:2])]
    pulls = [to_frame(pull) for pull in simulate_pulls(DISTINCT_PULLS, hours=HOURS)]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        small = write_forms(Path(folder, "small"), [pull.head(SMALL_ROWS) for pull in pulls])
        large = write_forms(Path(folder, "large"), pulls)
        start = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=folder)
        workers = [stack.enter_context(start([venv / "bin/python", "-c", WORKER])) for venv in venvs]
        warm = [partial(warm_call, worker) for worker in workers]
        cold = [partial(cold_command, venv) for venv in venvs]
        rows = [
            [form]
            + [side_by_side(warm, paths[form], WARM_ROUNDS) for paths in (small, large)]
            + [side_by_side(cold, paths[form], COLD_ROUNDS) for paths in (small, large)]
            for form in small
        ]
    print_table(["CPU ms (ratio)", "API, small", "API, large", "command, small", "command, large"], rows)


if __name__ == "__main__":
    main()
