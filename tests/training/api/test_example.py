import runpy
import sys
from functools import partial
from pathlib import Path

import cztrend_training as ct

EXAMPLE = Path(__file__).parents[3] / "examples" / "whole_job.py"


def test_the_example_does_the_whole_job(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), str(tmp_path / "model")])
    # The demo's test trains with the default settings. This one is about the calls around that.
    monkeypatch.setattr(ct, "train", partial(ct.train, settings={"steps": 200, "sae_layers": []}))
    found = runpy.run_path(str(EXAMPLE))
    printed = capfd.readouterr()
    assert printed.err == "" and "the card says" in printed.out
    assert found["results"]["model"].unique().to_list() == [found["trained"].metrics.model]
    assert len(list((tmp_path / "model").iterdir())) == 4
