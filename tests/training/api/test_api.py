import html
import io
import re
import subprocess
import sys
from datetime import timedelta
from types import SimpleNamespace

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cztrend_training as ct
from cztrend_training.api import predict as predicting
from cztrend_training.api.progress import Reporter
from cztrend_training.logs import reader
from cztrend_training.report.csv import write_frames
from cztrend_training.simulator.files import simulate_pulls, to_frame, write_pull
from support.commands import refuse, succeed
from support.models import from_historian, matrix
from support.toy import toy


@pytest.fixture
def log(pull, tmp_path):
    write_pull(pull, path := tmp_path / "pull.csv")
    return path


def test_predict_gives_the_commands_rows_in_the_callers_kind_of_frame(model_file, log, pull, capfd):
    from_path = ct.predict(str(model_file), log)
    written = pl.read_csv(io.StringIO(succeed("predict", model_file, log).stdout), schema=from_path.schema)
    assert_frame_equal(written.with_columns(pl.col(pl.String).fill_null("")), from_path, check_exact=True)
    assert from_path["trend"][0] is None and from_path["trend"][-1] in range(1, 8)
    assert_frame_equal(ct.predict(model_file, {"pull": to_frame(pull)}), from_path)
    from_pandas = ct.predict(model_file, ct.read_logs({"pull": pd.read_csv(log)}))
    pd.testing.assert_frame_equal(from_pandas, from_path.to_pandas(), check_dtype=False)
    assert capfd.readouterr() == ("", "")


def test_batches_add_up_to_the_whole(model, monkeypatch, tmp_path):
    monkeypatch.setattr(predicting, "_BATCH_ROWS", 100)
    runs = [to_frame(pull) for pull in simulate_pulls(3, hours=2.5, seed=7)]
    batches = list(ct.predict_batches(model, runs))
    assert len(batches) == 3
    write_frames(tmp_path / "parts.csv", batches)
    write_frames(tmp_path / "whole.csv", [ct.predict(model, runs)])
    assert (tmp_path / "parts.csv").read_text() == (tmp_path / "whole.csv").read_text()


def test_a_log_too_short_for_one_cell_gives_the_columns_and_no_rows(model, pull):
    frame = ct.predict(model, to_frame(pull)[:3])
    assert frame.is_empty() and frame.columns[:2] == ["time", "status"]


def test_predict_and_evaluate_load_neither_torch_nor_click(model_file, log):
    script = f"""
import sys, cztrend_training as ct
assert "polars" not in sys.modules
ct.predict({str(model_file)!r}, {str(log)!r}), ct.evaluate({str(model_file)!r}, {str(log)!r})
assert not {{"torch", "click"}} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_logs_are_read_once_and_no_call_changes_them(monkeypatch, tmp_path):
    frame, reads, read = toy(), [], reader.read_logs
    frame.select("time", "y").write_csv(tmp_path / "y.csv")
    monkeypatch.setattr(reader, "read_logs", lambda *given, **more: reads.append(1) or read(*given, **more))
    logs = ct.read_logs(frame.drop("y"))
    joined = ct.label(logs, target="y", target_log=tmp_path / "y.csv", window=timedelta(minutes=10))
    assert "cause" in ct.profile(logs) and len(reads) == 1
    assert logs.names == ["cause", "noise"] and not logs.read().runs[0].joined
    assert joined["trend"].equals(ct.label(frame, target="y", window="10min")["trend"])
    assert ct.label(logs, target="cause", phase="noise>-9")["trend"].count()
    assert len(reads) == 3


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"dedband": 1}, "did you mean `deadband`"),
        ({"deadband": float("nan")}, "finite"),
        ({"window": 20}, "has no unit"),
        ({"step": "0s"}, "longer than 0"),
        ({"phase": "body"}, "phase="),
        ({"date_order": "dym"}, "must be one of"),
        ({"recipe": "best"}, "fused"),
        ({"settings": {"no_such": 1}}, "no_such"),
        ({"seed": -1}, "whole number"),
        ({"budget": 10}, "add --tune"),
    ],
)
def test_a_wrong_keyword_raises_our_own_error(keywords, message):
    with pytest.raises(ct.CztrendError, match=message):
        ct.train(toy(), target="y", **keywords)


def test_profile_refuses_a_sparse_target_for_the_window_that_was_asked_for():
    frame = toy(rows=3000).with_columns(pl.when(pl.int_range(pl.len()) % 10 == 0).then("y"))
    assert "window of 5min" in ct.profile(frame, target="y", window="5min")


def test_wrong_models_and_logs_raise_our_own_errors(model, log, tmp_path):
    for arguments in (
        (tmp_path / "none.onnx", log),
        (42, log),
        (model, tmp_path / "none.csv"),
        (model, 42),
        (model, []),
    ):
        with pytest.raises(ct.CztrendError):
            ct.predict(*arguments)
    assert "add --tune" in refuse("train", log, "--target", "gradient", "--out", tmp_path / "out", "--budget", 9)


@pytest.mark.parametrize("command", [ct.evaluate, ct.drift])
def test_a_note_that_the_work_itself_adds_is_told(command, model, pull, capfd):
    kept = from_historian(model, matrix(model, pull))
    log = to_frame(pull).with_columns(pl.DataFrame(kept, model.card.names, nan_to_null=True))
    command(model, log, progress=True)
    assert "compressed by a historian" in capfd.readouterr().err


def test_a_notebook_gets_the_report_that_save_writes(model, log, tmp_path):
    evaluation = ct.evaluate(model, log)
    evaluation.save(tmp_path / "out")
    shown = html.unescape(re.fullmatch(r'<iframe sandbox srcdoc="([^"]*)".*', evaluation._repr_html_())[1])
    assert shown == (tmp_path / "out" / "report.html").read_text() and model.digest in shown
    with pytest.raises(ct.CztrendError, match="already exists"):
        evaluation.save(tmp_path / "out")


@pytest.mark.parametrize(("progress", "bars"), [(None, ["0", "1", "2"]), (False, [])])
def test_a_notebook_shows_progress_unless_told_not_to(monkeypatch, capfd, progress, bars):
    shown = []

    def display(bundle, **_):
        shown.append(bundle["text/html"])
        return SimpleNamespace(update=display)

    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=object())))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    with Reporter(progress).stages() as begin:
        advance = begin("Training", 2)
        advance(), advance()
    assert re.findall(r'value="(\d)" max="2"', "".join(shown)) == bars
    assert capfd.readouterr() == ("", "")
