"""train and compare, as a data team runs them."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from cztrend.model.session import Model
from cztrend_training.data.building import build_dataset
from cztrend_training.data.folds import split
from cztrend_training.data.labels import Timing
from cztrend_training.learning import baselines
from cztrend_training.learning.recipes import PAPER
from cztrend_training.logs.options import LogOptions
from cztrend_training.logs.reader import read_logs
from cztrend_training.pipeline.checkpoint import Checkpoint
from cztrend_training.simulator.files import write_pull
from support.commands import QUICK, refuse, succeed, table
from support.toy import toy

TINY = "[model]\nsteps = 60\nsae_layers = []\n"


@pytest.fixture
def train(tmp_path):
    def arguments(frames, *more, out="out", config=TINY):
        for name, frame in (frames if isinstance(frames, dict) else dict(enumerate(frames))).items():
            (path := tmp_path / "logs" / f"{name}.csv").parent.mkdir(parents=True, exist_ok=True)
            frame.write_csv(path)
        (tmp_path / "train.toml").write_text(config)
        more = more if "--target" in more else ("--target", "y", *more)
        return "train", tmp_path / "logs", "--out", tmp_path / out, "--config", tmp_path / "train.toml", *more

    return arguments


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_train_writes_four_files_and_a_model_that_is_fit(trained, model):
    names = {path.name for path in (trained / "out").iterdir()}
    assert names == {"model.onnx", "checkpoint.safetensors", "report.html", "metrics.json"}
    found = metrics(trained / "out")
    assert found["trend"]["accuracy"] > 85 and found["trend"]["majority"]["accuracy"] < 70
    assert [verdict.fit for verdict in model.card.verdicts] == [True, True]
    assert "gradient" not in model.card.names
    assert str(trained).encode() not in (trained / "out" / "model.onnx").read_bytes()


def test_the_same_seed_gives_the_same_model(train, tmp_path):
    for out, seed in (("a", 3), ("b", 3), ("c", 4)):
        printed = succeed(*train([toy(i) for i in range(3)], "--seed", seed, out=out))
    a, b, c = ((tmp_path / out / "model.onnx").read_bytes() for out in "abc")
    assert a == b != c
    assert "always-majority" in printed.stdout and "Training" in printed.stderr


@pytest.mark.parametrize(
    ("frames", "more", "message"),
    [
        ([toy()], ("--target", "yy"), "did you mean y?"),
        ([toy(rows=150)], (), "too little data"),
        ([toy(rows=900)], ("--deadband", 1000), "only one class"),
        ([toy(rows=900)], ("--inputs", "cause,y"), "is the target"),
        ([toy(rows=900)], ("--window", "90s"), "whole number of steps"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(train, tmp_path, frames, more, message):
    assert message in refuse(*train(frames, *more))
    assert {path.name for path in tmp_path.iterdir()} == {"logs", "train.toml"}


@pytest.mark.parametrize(("config", "guess"), [("dedband = 1", "deadband"), ("[model]\nstep = 9", "steps")])
def test_a_mistyped_key_is_named(train, config, guess):
    assert f"did you mean `{guess}`?" in refuse(*train([toy()], config=config))


def test_train_replaces_a_model_only_when_forced_and_takes_options_from_the_config_file(train, trained, tmp_path):
    shutil.copytree(trained / "out", tmp_path / "out")
    old = (tmp_path / "out" / "model.onnx").read_bytes()
    assert "--force" in refuse(*train([toy(rows=900)]))
    refuse(*train([toy(rows=100)], "--force"))
    assert (tmp_path / "out" / "model.onnx").read_bytes() == old
    succeed(*train([toy(rows=900)], "--force", config='deadband = 2.5\ninputs = ["cause"]\nwindow = "10min"\n' + TINY))
    card = Model.load(tmp_path / "out" / "model.onnx").card
    assert (card.target, card.deadband, card.window_cells, card.names) == ("y", 2.5, 10, ["cause"])


def test_a_model_that_learnt_nothing_is_marked_and_withheld(train, tmp_path):
    printed = succeed(*train([toy(i) for i in range(4)], "--exclude", "cause")).stdout
    assert printed.count("NOT FIT") == 2
    assert "Not fit to deploy" in (tmp_path / "out" / "report.html").read_text()
    rows = table("predict", tmp_path / "out" / "model.onnx", tmp_path / "logs")
    assert {(row["status"], row["trend"], row["next_trend"]) for row in rows} == {("check_function", "", "")}
    succeed("evaluate", tmp_path / "out" / "model.onnx", tmp_path / "logs", "--out", tmp_path / "scored")
    assert metrics(tmp_path / "scored")["trend"]["coverage"] == 0


def test_a_copy_of_the_target_is_pointed_out_and_names_stay_text(train, tmp_path):
    name = "=<script>alert(1)</script>"
    near_copy = pl.col("y") * -2 + 5 + 0.3 * pl.col("y").std() * pl.int_range(pl.len()).truediv(60).sin()
    frames = {f"<b>{i}": toy(i).with_columns(near_copy.alias(name)) for i in range(3)}
    assert f"{name} is nearly a copy" in succeed(*train(frames)).stdout
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<script" not in page and "<b>0" not in page and "&lt;script&gt;alert(1)" in page
    assert "http" not in page.replace("http-equiv", "")
    drivers = {row["driver_1"] for row in table("predict", tmp_path / "out" / "model.onnx", tmp_path / "logs")}
    assert f"'{name} rising" in drivers and not any(driver.startswith("=") for driver in drivers)


def test_furnaces_are_scored_apart_and_left_out(train, tmp_path):
    frames = {f"{furnace}/{i}": toy(10 * n + i) for n, furnace in enumerate(("cz01", "cz02", "cz03")) for i in range(2)}
    frames["cz03/1"] = frames["cz03/1"].drop("y")
    succeed(*train(frames))
    found = metrics(tmp_path / "out")
    for key in ("furnaces", "unseen_furnaces"):
        assert [(part["name"], part["trend"]["accuracy"] > 70) for part in found[key]] == [
            (name, True) for name in ("cz01", "cz02", "cz03")
        ]
    assert "cz01, cz02, cz03" in succeed("inspect", tmp_path / "out" / "model.onnx").stdout


def test_the_phase_is_kept_in_the_model(train, tmp_path):
    mode = pl.Series("mode", ["NECK"] * 50 + ["BODY"] * 300 + ["TAIL"] * 50)
    hot = pl.when(mode == "BODY").then(pl.col("cause")).otherwise(5000)
    succeed(*train([toy(i).with_columns(mode, hot) for i in range(4)], "--phase", "mode=body"))
    model = tmp_path / "out" / "model.onnx"
    assert Model.load(model).card.inputs[0].high < 100
    rows = table("predict", model, tmp_path / "logs" / "0.csv")
    assert [i for i, row in enumerate(rows) if row["trend"]] == list(range(80, 350))  # the gate holds one row
    assert {row["status"] for row in rows[:50] + rows[51:80] + rows[350:]} == {"check_function"}


def test_the_paper_recipe_learns_and_is_served(trained, tmp_path, pull):
    (tmp_path / "short.toml").write_text("[model]\nsteps = 900\nsae_steps = 40\nrbm_steps = 50\n")
    arguments = ["--target", "gradient", "--deadband", 0.01, "--config", tmp_path / "short.toml", "--recipe", "paper"]
    succeed("train", *sorted((trained / "logs").iterdir())[:3], *arguments, "--out", tmp_path)
    card = Model.load(tmp_path / "model.onnx").card
    assert len(card.inputs) == 8 and card.verdicts[0].macro_f1 > 25
    write_pull(pull, tmp_path / "unseen.csv")
    assert len({row["trend"] for row in table("predict", tmp_path / "model.onnx", tmp_path / "unseen.csv")}) > 3


@pytest.mark.parametrize("recipe", ["fused", "paper"])
def test_tuning_reports_only_on_folds_that_it_did_not_use(train, tmp_path, recipe):
    succeed(*train([toy(i) for i in range(5)], "--tune", "--budget", 5, "--recipe", recipe))
    found = metrics(tmp_path / "out")
    assert found["tuning"]["best_score"] >= found["tuning"]["default_score"]
    assert (found["tuning"]["folds"], len(found["runs"])) == (2, 3)
    assert list(Checkpoint.load(tmp_path / "out").recipe.dbn_layers) == found["tuning"]["settings"]["dbn_layers"]


def test_compare_gives_the_papers_table(train, tmp_path, monkeypatch):
    monkeypatch.setattr(baselines, "PAPER", replace(PAPER, steps=600, sae_steps=100, rbm_steps=100))
    monkeypatch.setattr(baselines, "_RNN_STEPS", 100)
    train([toy(i) for i in range(3)], config=QUICK)
    succeed(
        "compare", tmp_path / "logs", "--target", "y", "--config", tmp_path / "train.toml", "-o", tmp_path / "t.csv"
    )
    accuracy = dict(pl.read_csv(tmp_path / "t.csv").select("method", "test_accuracy").rows())
    assert list(accuracy) == [
        "PCA-SVM",
        "SAE-SVM",
        "PCA-RNN",
        "SAE-RNN",
        "MF-SAE-DBN",
        "fused",
        "ridge",
        "always-majority",
    ]
    assert min(accuracy["fused"], accuracy["ridge"]) > accuracy["always-majority"] + 30
    assert min(accuracy["MF-SAE-DBN"], accuracy["SAE-RNN"], accuracy["PCA-RNN"]) > accuracy["always-majority"]


def test_odd_columns_do_not_break_training(train, tmp_path):
    row = pl.int_range(pl.len())
    odd = {"huge": pl.col("noise") * 1e200, "tiny": pl.col("noise") * 1e-200, "once": (row == 50).cast(int)}
    frame = toy(rows=900).with_columns(**odd, flag=row // 200 % 2 == 0, slow=pl.when(row % 15 == 0).then("noise"))
    assert "huge: 900 bad values" in succeed(*train([frame])).stderr
    assert metrics(tmp_path / "out")["trend"]["verdict"]["fit"]


def test_settings_that_diverge_get_a_message(train):
    assert "diverged" in refuse(*train([toy(rows=900)], config="[model]\nsteps = 20\nsae_steps = 0\nrbm_rate = 1.0"))


@pytest.mark.parametrize("runs", [1, 6])
def test_no_fold_trains_on_a_cell_that_it_is_scored_on(tmp_path, runs):
    for i in range(runs):
        toy(i, rows=2400 // runs).write_csv(tmp_path / f"{i}.csv")
    dataset = build_dataset(read_logs([tmp_path], LogOptions()).runs, ["cause"], "y", Timing(60_000, 1_200_000), 1.0)
    folds, _ = split(dataset)

    def cells_read(windows):
        rows = np.flatnonzero(windows & dataset.whole & dataset.truth.scored)
        return set((rows[:, None] + np.arange(-59, 21)).ravel())

    assert len(folds) == 5
    assert not any(cells_read(fold.train) & cells_read(fold.held_out) for fold in folds)
    assert (sum(fold.held_out for fold in folds)[dataset.truth.scored] == 1).all()
