import numpy as np
import onnx
import pytest
import torch

from cztrend.errors import ModelError
from cztrend.model.features import Features
from cztrend_export.graph import export_model
from cztrend_training.pipeline.checkpoint import Checkpoint
from support.commands import refuse, succeed
from support.models import rewrite_card


def test_export_makes_the_same_model_from_the_checkpoint(trained, tmp_path):
    succeed("export", trained / "out", "-o", tmp_path / "again.onnx")
    assert (tmp_path / "again.onnx").read_bytes() == (trained / "out" / "model.onnx").read_bytes()


def test_the_graph_agrees_with_torch_for_any_batch_size(trained, model):
    checkpoint = Checkpoint.load(trained / "out")
    for count in (1, 7, 100):
        windows, dead = checkpoint.windows[:count], np.arange(count) % 3
        features = Features.of(model.card)(windows)
        expected = checkpoint.network(torch.tensor(features), torch.tensor(dead))[0].numpy()
        assert np.abs(model.run(windows, dead).probabilities - expected).max() < 1e-5


def test_the_graph_has_only_standard_operators_and_no_arithmetic_on_shapes(model_file):
    nodes = onnx.load(model_file).graph.node
    assert len(nodes) < 150 and {node.domain for node in nodes} == {""}
    assert not {node.op_type for node in nodes} & {"Constant", "ConstantOfShape", "Expand", "Shape"}


def test_export_refuses_a_graph_that_disagrees_and_keeps_the_old_file(trained, tmp_path):
    checkpoint = Checkpoint.load(trained / "out")

    class TracedWrongly(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = checkpoint.network

        def forward(self, features, dead):
            probabilities, *others = self.network(features, dead)
            return probabilities + 3e-5 * torch.jit.is_tracing(), *others

    (path := tmp_path / "model.onnx").write_text("old")
    with pytest.raises(ModelError, match="differ"):
        export_model(TracedWrongly(), checkpoint.card, checkpoint.windows, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_checkpoint_that_is_a_pickle_is_not_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save(Payload(), tmp_path / "checkpoint.safetensors")
    assert "no cztrend checkpoint" in refuse("export", tmp_path, "-o", tmp_path / "m.onnx")
    assert not (tmp_path / "ran").exists() and not (tmp_path / "m.onnx").exists()


def test_a_damaged_model_is_refused(model_file, tmp_path):
    (cut := tmp_path / "cut.onnx").write_bytes(model_file.read_bytes()[:50_000])
    assert "cut off" in refuse("inspect", cut)
    graph = onnx.load(model_file)
    largest = max(graph.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    largest.raw_data = bytes(len(largest.raw_data))
    onnx.save(graph, tmp_path / "changed.onnx")
    assert "does not reproduce" in refuse("inspect", tmp_path / "changed.onnx")
    newer = rewrite_card(model_file, tmp_path / "newer.onnx", lambda card: card.update(format_version=99))
    assert "upgrade cztrend" in refuse("inspect", newer)
