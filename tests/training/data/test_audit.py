"""Solves that were copied wrongly give the clean points, or stop with the cause. Clean ones are never stopped."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from scipy.interpolate import CubicSpline, PchipInterpolator

import cztrend_training as ct
from cztrend_training.data.audit import audit_target
from cztrend_training.data.labels import Timing
from cztrend_training.logs.inputs import choose_inputs
from cztrend_training.simulator.files import simulate_pulls, to_frame
from support.commands import refuse, succeed

PULLS = [to_frame(pull) for pull in simulate_pulls(4, hours=30, seed=9)]
PULLS = [pull.group_by_dynamic("time", every="1m").agg(pl.all().mean()) for pull in PULLS]
SENSORS = [pull.drop("gradient") for pull in PULLS]
ROWS = np.linspace(70, 1770, 40).astype(int) + np.arange(40) % 7
SOLVES = [pull.select("time", "gradient")[ROWS] for pull in PULLS]
G = pl.col("gradient")


def audit(solves, logs=SENSORS, **options):
    opened = ct.read_logs(logs, target_log=solves, **options)
    return audit_target(opened.read(), "gradient", opened.options, Timing(60_000, 1_200_000))


def in_log(values):
    """The sensors, with one (n_rows,) column of the target for each pull."""
    return [log.with_columns(gradient=pl.Series(v).fill_nan(None)) for log, v in zip(SENSORS, values, strict=True)]


def values_of(found):
    return [run.readings("gradient")[1].tolist() for run in found.runs]


def late(minutes, solves=SOLVES):
    return [one.with_columns(pl.col("time") + timedelta(minutes=minutes)) for one in solves]


def with_value(solves, row, value):
    return solves.with_columns(solves["gradient"].clone().scatter(row, value))


def test_clean_solves_are_described_and_all_kept():
    found = audit([one.rename({"gradient": "gradient [K/mm]"}) for one in SOLVES])
    assert [run.readings(found.target)[1].tolist() for run in found.runs] == [s["gradient"].to_list() for s in SOLVES]
    first = found.ingots[0]
    assert (first.source, first.points, first.unit, first.outliers) == ("frame 1", 40, "K/mm", 0)
    assert (first.low, first.high) == (SOLVES[0]["gradient"].min(), SOLVES[0]["gradient"].max())
    assert first.error < 0.02 and found.stamps.startswith("fit the sensors")


@pytest.mark.parametrize(
    ("minutes", "shift"), [(60, "-1h"), (-60, "1h"), (30, "-30min"), (480, "-8h"), (-330, "330min")]
)
def test_shifted_stamps_get_the_shift_that_gives_the_clean_points(minutes, shift):
    with pytest.raises(ct.CztrendError, match=f"Pass --target-shift={shift}\\."):
        audit(late(minutes))
    assert values_of(audit(late(minutes), target_shift=shift)) == [one["gradient"].to_list() for one in SOLVES]


def test_bursts_show_stamps_that_are_a_quarter_hour_late():
    planned = ct.plan(SENSORS, points=90).select(pl.col("time").cast(PULLS[0]["time"].dtype))
    bursts = [pull.select("time", G).join(planned, on="time") for pull in PULLS]
    assert audit(bursts).stamps.startswith("fit")
    with pytest.raises(ct.CztrendError, match="--target-shift=-15min"):
        audit(late(15, bursts))


def test_stamps_that_could_not_be_checked_get_a_note():
    assert "stamps of gradient were not checked" in ct.profile(SENSORS, target="gradient", target_log=SOLVES[0][:15])


def test_a_wrong_shift_is_no_confirmation():
    with pytest.raises(ct.CztrendError, match=r"still about 30min early.*--target-shift=-8h"):
        audit(late(480), target_shift="-510min")


def test_late_solves_in_the_log_itself_are_moved_too():
    logs = [log.join(one, on="time", how="left") for log, one in zip(SENSORS, late(60), strict=True)]
    with pytest.raises(ct.CztrendError, match="--target-shift=-1h"):
        audit((), logs)
    assert audit((), logs, target_shift="-1h").stamps.startswith("fit")


@pytest.mark.parametrize("option", [{"confirm": "stamps"}, {"target_shift": "0s"}])
def test_a_true_dead_time_can_be_confirmed(option):
    assert audit(late(60), **option).stamps == "confirmed by the user"


def test_a_confirmation_covers_only_its_own_kind():
    with pytest.raises(ct.CztrendError, match="another unit"):
        audit([SOLVES[0].with_columns(G * 10), *SOLVES[1:]], confirm="stamps")
    with pytest.raises(ct.CztrendError, match="--confirm takes stamps, values"):
        audit(SOLVES, confirm="stamp")


@pytest.mark.parametrize(
    ("first", "message"),
    [
        (late(60)[0], "in frame 1 are about 1h late beside those of the other ingots"),
        (SOLVES[0].with_columns(G * 10), "in frame 1 and .* as if in another unit"),
        (SOLVES[0].with_columns(G.shuffle(seed=1) * 2 - G.mean()), "in frame 1 do not follow its sensors"),
    ],
)
def test_one_wrong_ingot_is_named(first, message):
    with pytest.raises(ct.CztrendError, match=message):
        audit([first, *SOLVES[1:]])


def test_a_stated_unit_is_converted():
    stated = [one.rename({"gradient": "gradient [K/mm]"}) for one in SOLVES[:3]]
    found = audit([*stated, SOLVES[3].select("time", (G * 10).alias("gradient [K/cm]"))])
    assert found.ingots[3].high == pytest.approx(SOLVES[3]["gradient"].max())


@pytest.mark.parametrize("value", [0.0, -1.0, 41.0, 4.9])
def test_a_failed_or_mistyped_solve_is_left_out(value):
    found = audit([with_value(SOLVES[0], 11, value), *SOLVES[1:]])
    assert [(ingot.points, ingot.outliers) for ingot in found.ingots] == [(39, 1), (40, 0), (40, 0), (40, 0)]
    assert value not in values_of(found)[0]


@pytest.mark.parametrize("ingots", [1, 4])
def test_mistyped_digits_are_left_out_and_do_not_hide_late_stamps(ingots):
    true = SOLVES[0]["gradient"]
    solves = [with_value(with_value(SOLVES[0], 11, true[11] + 1), 25, true[25] - 0.2), *SOLVES[1:ingots]]
    found = audit(solves)
    assert values_of(found)[0] == np.delete(true, [11, 25]).tolist() and found.stamps.startswith("fit")
    assert audit(solves, confirm="values").ingots[0].points == 40
    with pytest.raises(ct.CztrendError, match="--target-shift=-1h"):
        audit(late(60, solves))


@pytest.mark.parametrize("fill", ["zero", "forward"])
def test_zeros_or_held_values_between_the_solves_are_no_points(fill):
    logs = [log.join(one, on="time", how="left") for log, one in zip(SENSORS, SOLVES, strict=True)]
    found = audit((), [log.with_columns(G.fill_null(strategy=fill)) for log in logs])
    assert values_of(found) == [one["gradient"].to_list() for one in SOLVES]


@pytest.mark.parametrize("fill", [lambda x, y: lambda at: np.interp(at, x, y), CubicSpline, PchipInterpolator])
@pytest.mark.parametrize("decimals", [2, 3])
def test_solves_that_were_filled_in_and_rounded_are_stopped(fill, decimals):
    rows = np.arange(len(SENSORS[0]))
    filled = [fill(ROWS, one["gradient"].to_numpy())(rows).round(decimals) for one in SOLVES]
    logs = in_log([np.where((rows >= ROWS[0]) & (rows <= ROWS[-1]), values, np.nan) for values in filled])
    with pytest.raises(ct.CztrendError, match="looks filled in"):
        audit((), logs)
    assert audit((), logs, confirm="dense").ingots[0].points > 1000


@pytest.mark.parametrize("decimals", [1, 2, 3, 6])
def test_a_dense_target_is_kept_whole_however_it_is_rounded(decimals):
    found = audit((), in_log([pull["gradient"].round(decimals) for pull in PULLS]))
    assert [ingot.points for ingot in found.ingots] == [len(pull) for pull in PULLS]


def test_copies_of_the_target_and_counters_are_no_inputs():
    hours = (pl.col("time") - PULLS[0]["time"][0]).dt.total_seconds() / 3600
    more = {"k_per_cm": (G * 10).round(1), "per_inch": G * 25.4, "heater_age_h": hours.floor(), "energy": hours**1.1}
    inputs, left_out = choose_inputs(
        ct.read_logs([pull.with_columns(**more) for pull in PULLS]).read(), target="gradient"
    )
    assert inputs == SENSORS[0].columns[1:]
    assert [left_out[name].split(",")[0] for name in more] == [*["is the target again"] * 2, *["is a counter"] * 2]


@pytest.mark.parametrize(("later", "points"), [(3.9, 0), (3.85, 1)])
def test_a_nominal_value_in_every_row_of_one_ingot_is_no_target(later, points):
    nominal = np.where(np.arange(1800) < 900, 3.9, later)
    found = audit((), in_log([nominal, *(pull["gradient"] for pull in PULLS[1:])]))
    assert [ingot.points for ingot in found.ingots] == [points, 1800, 1800, 1800]


def test_profile_shows_the_problem_that_stops_train(tmp_path):
    for folder, frames in (("logs", SENSORS), ("solves", late(60, [with_value(SOLVES[0], 5, 0.0), *SOLVES[1:]]))):
        (tmp_path / folder).mkdir()
        for number, frame in enumerate(frames):
            frame.write_parquet(tmp_path / folder / f"<b>{number}.parquet")
    arguments = (tmp_path / "logs", "--target", "gradient", "--target-log", tmp_path / "solves")
    shown = succeed("profile", *arguments, "-o", tmp_path / "page.html").stdout
    assert "PROBLEM: the stamps of gradient are about 1h late" in shown and "left out 1 of" in shown
    page = (tmp_path / "page.html").read_text()
    assert page.count('<path class="dots"') == 4 and "<b>0" not in page and "&lt;b&gt;0" in page
    assert "--target-shift=-1h" in refuse("train", *arguments, "--out", tmp_path / "model")


def test_lines_between_too_few_solves_to_be_taken_for_knots_are_stopped():
    pull, hourly = PULLS[0].head(600), np.arange(0, 601, 60)
    lines = np.interp(np.arange(600), hourly, PULLS[0]["gradient"].to_numpy()[hourly])
    with pytest.raises(ct.CztrendError, match="looks filled in"):
        audit((), [pull.with_columns(gradient=lines)])


def test_label_gives_no_trend_of_a_filled_target_unless_it_is_confirmed():
    logs = in_log([np.interp(np.arange(len(SENSORS[0])), ROWS, one["gradient"]) for one in SOLVES])
    with pytest.raises(ct.CztrendError, match="has no true trend"):
        ct.label(logs, target="gradient")
    assert ct.label(logs, target="gradient", confirm="dense")["trend"].count() > 7000
