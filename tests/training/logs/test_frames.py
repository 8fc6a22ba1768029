"""A frame gives what its file gives."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from cztrend.model.phase import Phase
from cztrend_training.logs.join import join_target
from cztrend_training.logs.options import LogOptions
from cztrend_training.logs.reader import read_logs

TIMES = pd.date_range("2026-01-25 06:00", periods=60, freq="min")
TIMES_MS = [1_769_320_800_000 + 60_000 * i for i in range(60)]
FRAME = pd.DataFrame({"diameter": 190.0 + np.arange(60) / 2, "mode": "BODY"}, index=TIMES)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.tz_localize("UTC").tz_convert("Asia/Shanghai"),
        FRAME.reset_index(names="time").convert_dtypes(),
        FRAME.reset_index(names="time").astype(str),
        FRAME.assign(ingot="A1").set_index("ingot", append=True),
        pl.from_pandas(FRAME.reset_index(names="time")),
        pl.from_pandas(FRAME.reset_index(names="time")).lazy(),
    ],
)
def test_a_frame_is_read_like_a_file(frame):
    log = read_logs(frame)
    assert log.names == ["diameter"]
    assert log.runs[0].times.tolist() == TIMES_MS
    assert log.runs[0].columns["diameter"].tolist() == FRAME["diameter"].tolist()


def test_a_dict_names_the_runs_and_the_target_may_be_a_frame():
    log = read_logs({"A1": FRAME})
    target = pd.DataFrame({"g": [3.0, np.nan, 3.5, 3.2]}, index=TIMES[[0, 10, 31, 58]])
    join_target(log, "g", LogOptions(target_log=target))
    assert log.runs[0].name == "A1"
    assert log.runs[0].readings("g")[1].tolist() == [3.0, 3.5, 3.2]


@pytest.mark.parametrize(
    ("condition", "ends"), [("diameter>200", [200.5, 219.5]), ("diameter>=200,<205", [200, 204.5])]
)
def test_a_compared_column_gives_the_phase_and_stays_a_measurement(condition, ends):
    values = read_logs(FRAME, LogOptions(phase=Phase.parse(condition))).runs[0].readings("diameter")[1]
    assert [values[0], values[-1]] == ends
