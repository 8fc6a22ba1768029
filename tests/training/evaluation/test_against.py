import json
from types import SimpleNamespace

import numpy as np
import pytest

import cztrend_training as ct
from cztrend_training.data.labels import Timing
from cztrend_training.data.truth import Truth
from cztrend_training.evaluation.against import Side, compare_models
from cztrend_training.simulator.files import to_frame, write_pull
from support.commands import refuse, succeed
from support.models import rewrite_card

CELLS, TIMING = 300, Timing(60_000, 1_200_000)


def side(true, right, *, seen=False):
    """A model that gives the true class where it is `right`, and another elsewhere."""
    run, said = np.arange(len(true)) // CELLS, np.where(right, true, true % 7 + 1)
    truth = Truth(run, None, np.zeros(len(true)), np.c_[true, true], None, np.ones(len(true), bool), 1.0, TIMING)
    answers = SimpleNamespace(trends=np.c_[said, said], values=np.full((len(true), 3), np.nan))
    return Side("id", truth, answers, np.broadcast_to(seen, len(true)))


def sides(rng, runs, *accuracies):
    """Each model is better on some runs than on others."""
    true = rng.integers(1, 8, runs * CELLS)
    return [side(true, rng.random(len(true)) < rng.normal(share, 0.04, runs).repeat(CELLS)) for share in accuracies]


def test_the_interval_covers_the_true_lead_with_as_few_as_four_runs():
    rng = np.random.default_rng(0)
    found = [compare_models(*sides(rng, 4, 0.8, 0.75), [""] * 4).trend.accuracy for _ in range(300)]
    assert 0.91 < np.mean([lead.low <= 5 <= lead.high for lead in found]) < 0.99


def test_the_answer_is_mirrored_and_given_for_each_furnace():
    good, poor = sides(np.random.default_rng(1), 8, 0.9, 0.6)
    furnaces = ["a", "b"] * 4
    found = compare_models(good, poor, furnaces)
    assert (found.answer, compare_models(poor, good, furnaces).answer) == ("better", "worse")
    assert [(f.name, f.trend.answer, f.trend.interval_over) for f in found.furnaces] == [
        (name, "better", "4 runs") for name in "ab"
    ]
    assert compare_models(good, good, furnaces).answer == "can't tell"


def test_too_little_data_or_training_data_cannot_tell():
    good, poor = sides(np.random.default_rng(1), 1, 0.9, 0.3)
    found = compare_models(good, poor, [""])
    assert (found.answer, found.trend.accuracy.low) == ("can't tell", None)
    good, poor = sides(np.random.default_rng(1), 6, 0.9, 0.3)
    assert compare_models(good, poor._replace(seen=poor.truth.run < 2), [""] * 6).trend.interval_over == "4 runs"
    assert compare_models(good._replace(seen=good.truth.scored), poor, [""] * 6).answer == "can't tell"


def test_a_model_is_not_worse_for_having_another_dead_band():
    narrow = np.random.default_rng(2).integers(1, 8, 5 * CELLS)
    wide = np.where(np.arange(len(narrow)) % 3, narrow, 4)
    found = compare_models(side(narrow, True), side(wide, True), [""] * 5)
    assert (found.answer, found.trend.accuracy.other) == ("can't tell", 100)
    assert found.windows_labelled_differently == (narrow != wide).sum()


def test_the_value_is_compared_and_a_withheld_one_counts_against_its_model():
    rng = np.random.default_rng(3)
    model, other = sides(rng, 5, 0.9, 0.9)
    model.truth.target[:] = real = rng.normal(size=5 * CELLS)
    close, rough = (side(model.truth.trends[:, 0], True)._replace(truth=model.truth) for _ in range(2))
    close.answers.values[:, 1], rough.answers.values[:, 1] = (real + rng.normal(0, sd, len(real)) for sd in (0.1, 0.3))
    answers = [compare_models(one, two, [""] * 5).value.answer for one, two in ((rough, close), (rough, other))]
    assert answers == ["worse", "better"] and compare_models(model, other, [""] * 5).value is None


def test_the_command_writes_its_answer_for_a_script(model_file, pull, tmp_path):
    write_pull(pull, log := tmp_path / "new.csv")
    mute = rewrite_card(model_file, tmp_path / "mute.onnx", lambda card: card["verdicts"][0].update(fit=False))
    printed = succeed("evaluate", model_file, log, "--against", mute, "--out", tmp_path / "out").stdout
    found = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert found["against"]["answer"] == "better" and "This model is better than" in printed
    assert found["against"]["trend"]["accuracy"]["difference"] == pytest.approx(found["trend"]["accuracy"])
    assert ct.evaluate(mute, log, against=model_file).metrics.against.answer == "worse"
    slow = rewrite_card(model_file, tmp_path / "slow.onnx", lambda card: card.update(step_ms=120_000))
    assert "different questions" in refuse("evaluate", model_file, log, "--against", slow)
    other = rewrite_card(model_file, tmp_path / "other.onnx", lambda card: card.update(target="melt_level"))
    assert "the other about melt_level" in refuse("evaluate", model_file, log, "--against", other)


def test_a_model_that_says_nothing_misses_every_episode(model_file, pull, tmp_path):
    mute = rewrite_card(model_file, tmp_path / "mute.onnx", lambda card: card["verdicts"][0].update(fit=False))
    spoken, silent = (ct.evaluate(one, to_frame(pull), alert_limit=0.01).metrics for one in (model_file, mute))
    assert silent.advisories.missed == silent.advisories.episodes == spoken.advisories.episodes > 0
