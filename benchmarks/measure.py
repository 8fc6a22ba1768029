"""What the benchmarks share: running the command, and printing a table."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    peak_mib: float


def cztrend(*arguments: object) -> Cost:
    """Run the real command in a process of its own, start-up included."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "cztrend", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    assert process.stderr
    told = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(told)
    return Cost(time.perf_counter() - began, usage.ru_maxrss / 1024)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print("\n" + "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines), flush=True)
