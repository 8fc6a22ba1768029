"""A target's own files come from another system, and may hold few points."""

from datetime import timedelta

import pytest

from cztrend.errors import CztrendError
from cztrend_training.logs.join import join_target
from cztrend_training.logs.options import LogOptions
from support.commands import refuse, table
from support.logs import ROWS, SIGNALS, TIMES_MS, lines, read, save

SENSORS = "time,heater,melt\n" + lines("{t},{h},{m}")
UNEVEN = [2, 7, 37, 51, 80, 110, 118]
POINTS = [ROWS[i] for i in UNEVEN]


def joined(folder, sensors, target, **options):
    log = read(save(folder, sensors), **options)
    found = join_target(log, "gradient", LogOptions(target_log=save(folder, target, "solver.txt"), **options))
    if found.doubt:  # as the audit does if the sensors cannot tell
        raise CztrendError(found.doubt)
    return log


@pytest.mark.parametrize(
    "target",
    [
        "time,gradient\n" + lines("{t},{g:.3f}", POINTS),
        "Solver,3.1\nMesh,fine\n\ntime,gradient\n" + lines("{t:%d-%b-%Y %H:%M},{g} K/cm", POINTS),
        "tag\ttime\tvalue\tquality\n" + lines("gradient\t{t}\t{g}\t192", POINTS),
        f"{'time':22}gradient\n" + lines("{t}   {g}", POINTS),
    ],
)
def test_forms_mix_and_options_for_the_logs_do_not_misread_the_target(target, tmp_path):
    sensors = "Ofen 3\nZeit;heater;melt\n" + lines("{t:%Y~%j %H:%M};{h};{m}").replace(".", ",")
    options = {"decimal": ",", "header_row": 2, "time_format": "%Y~%j %H:%M", "good_quality": "1"}
    times, values = joined(tmp_path, sensors, target, **options).runs[0].readings("gradient")
    assert times.tolist() == TIMES_MS[UNEVEN].tolist()
    assert values.tolist() == SIGNALS["gradient"][UNEVEN].tolist()


def test_every_point_reaches_its_run_however_few_there_are(tmp_path):
    def later(days, rows):
        return [(t + timedelta(days=days), h + days, g, m) for t, h, g, m in rows]

    sensors = SENSORS + lines("{t},{h},{m}", later(1, ROWS) + later(2, ROWS))
    log = joined(tmp_path, sensors, "time,gradient\n" + lines("{t},{g}", [ROWS[50], *later(2, POINTS[3:5])]))
    assert [run.readings("gradient")[1].tolist() for run in log.runs] == [[ROWS[50][2]], [], [ROWS[51][2], ROWS[80][2]]]


def test_the_target_has_options_of_its_own(tmp_path):
    logs = save(tmp_path, SENSORS)
    target = save(tmp_path, "time,gradient\n" + lines("{t:%H:%M},{g}"), "solver.csv")
    label = ("label", logs, "--target", "gradient", "--deadband", 0.1, "--target-log", target)
    assert "--target-config" in refuse(*label)
    rows = table(*label, "--target-config", save(tmp_path, "time-origin = 2026-03-17\n", "solver.toml"))
    assert float(rows[5]["value"]) == pytest.approx(SIGNALS["gradient"][5], abs=0.05)
    assert "did you mean `time_origin`" in refuse(*label, "--target-config", save(tmp_path, "time_orgin = 1", "x.toml"))


LENGTHS = "time,ingot,length [mm]\n" + "".join(f"{row[0]},A17,{10 * i}\n" for i, row in enumerate(ROWS))


@pytest.mark.parametrize(
    "target",
    [
        "length,gradient\n100,3.1\n500,3.2\n900,3.3\n",
        "length [cm],gradient\n10,3.1\n50,3.2\n90,3.3\n",
        "length,gradient\n100,3.1\n500,3.2\n500,3.2\n900,3.3\n",
        "date,length,gradient\n2026-05-01,100,3.1\n2026-05-01,500,3.2\n2026-05-02,900,3.3\n",
        "ingot,length,gradient\nA17,100,3.1\nA17,500,3.2\nA17,900,3.3\nB22,100,4\nB22,600,4.1\n",
        "length,gradient\n\uff11\uff10\uff10\uff0e\uff10,3.1\n500,3.2\n900,3.3\n",
    ],
    ids=["plain", "in cm", "a repeated row", "a date column", "an extra ingot", "full-width digits"],
)
def test_solves_are_joined_by_length(target, tmp_path):
    times, values = joined(tmp_path, LENGTHS, target, join="length").runs[0].readings("gradient")
    assert (times.tolist(), values.tolist()) == (TIMES_MS[[10, 50, 90]].tolist(), [3.1, 3.2, 3.3])


def test_each_solve_that_is_not_placed_is_told_with_its_own_cause(tmp_path):
    target = "length,gradient\n100,3.1\n500,3.2\n500,3.2\n,3.2\n900,3.3\n1500,3.4\n"
    assert joined(tmp_path, LENGTHS, target, join="length").notes == [
        f"solver: 1 of 6 points of gradient {why}"
        for why in ("have no length [mm]", "repeat another row", "lie beyond the length [mm] of A17")
    ]


def test_an_ingot_is_found_though_a_spreadsheet_dropped_its_zeros(tmp_path):
    target = "ingot,length,gradient\n7,100,3.1\n7,500,3.2\n7,900,3.3\n"
    log = joined(tmp_path, LENGTHS.replace("A17", "007"), target, join="length")
    assert log.runs[0].readings("gradient")[1].tolist() == [3.1, 3.2, 3.3]


def test_a_first_solve_that_cannot_be_read_is_not_lost_without_a_note(tmp_path):
    log = joined(tmp_path, LENGTHS, "length,gradient\nabout 100,3.1\n500,3.2\n700,3.2\n900,3.3\n", join="length")
    assert "skipped 1 rows between the names and the data, from line 2" in log.notes[0]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("ingot,length,gradient\nB22,100,4\nB22,600,4.1\n", "--target-log has B22, and the logs have A17"),
        ("length,gradient\n10,3.1\n50,3.2\n90,3.3\n", "as if in another unit"),
        (
            "ingot,length,gradient\nA17,100,3.1\nA17,100,3.4\nA17,900,3.3\n",
            "two values of gradient at .* 100; keep one$",
        ),
    ],
)
def test_a_doubtful_join_by_length_stops(target, message, tmp_path):
    with pytest.raises(CztrendError, match=message):
        joined(tmp_path, LENGTHS, target, join="length")
