"""Trace a torch module to ONNX, and verify the file with the runtime's own loader."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx
import onnxruntime
import torch

from cztrend.errors import ModelError
from cztrend.files import replacing
from cztrend.model.card import Card, Reference
from cztrend.model.features import Features
from cztrend.model.session import Model, graph_inputs
from cztrend_export.card import with_card

# onnx's own defaults are newer than what onnxruntime loads.
OPSET, IR_VERSION = 20, 10
TOLERANCE = 1e-5
_REFERENCES = 2


def export_model(network: torch.nn.Module, card: Card, windows: np.ndarray, path: Path) -> float:
    """Write the model to `path` if onnxruntime agrees with torch on `windows`. Returns the largest difference.

    `network` maps what `graph_inputs` gives to the tensors in `card.outputs`. `windows` are real cells, as
    (n_windows, n_inputs, n_history).
    """
    # Every other window does without one input, so that path is verified too.
    rows = np.arange(len(windows))
    dead = rows % 2 * (rows // 2 % len(card.inputs) + 1)
    given = graph_inputs(Features.of(card), windows, dead, joined=bool(card.deep_shares))
    arguments = tuple(map(torch.tensor, given.values()))
    with torch.no_grad():
        outputs = dict(zip(card.outputs, (output.numpy() for output in network.eval()(*arguments)), strict=True))
    references = [
        Reference(
            windows[i].tolist(), int(dead[i]), {name: array[i].ravel().tolist() for name, array in outputs.items()}
        )
        for i in rows[:_REFERENCES]
    ]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "graph.onnx")
        _trace(network, arguments, list(given), card.outputs, file)
        content = with_card(_simplified(file), msgspec.structs.replace(card, references=references))

    model, probabilities = Model(content), outputs["probabilities"]
    together = model.run(windows, dead).probabilities
    alone = model.run(windows[:1], dead[:1]).probabilities
    error = float(np.abs(np.concatenate((together - probabilities, alone - probabilities[:1]))).max())
    if not error <= TOLERANCE:
        raise ModelError(
            f"onnxruntime and torch differ by {error:.2g} in a probability (the limit is {TOLERANCE:g}), "
            "so no model was written; try the torch release in constraints.txt"
        )
    with replacing(path) as scratch:
        scratch.write_bytes(content)
    return error


def _trace(
    network: torch.nn.Module, arguments: tuple[torch.Tensor, ...], inputs: list[str], outputs: list[str], file: Path
) -> None:
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter is deprecated, but needs no onnxscript and writes neither a side file
        # nor source paths. pyproject.toml caps torch at a release that has it.
        torch.onnx.register_custom_op_symbolic("aten::asinh", lambda graph, x: graph.op("Asinh", x), OPSET)
        torch.onnx.register_custom_op_symbolic("aten::softplus", _softplus, OPSET)
        torch.onnx.export(
            network,
            arguments,
            file,
            dynamo=False,
            opset_version=OPSET,
            input_names=inputs,
            output_names=outputs,
            dynamic_axes={name: {0: "time" if name == "cells" else "windows"} for name in inputs + outputs},
        )


def _softplus(graph: Any, x: torch.Value, *_defaults: torch.Value) -> torch.Value:
    """Write max(x, 0) + log(1 + exp(-|x|)), which onnxruntime works out four times as fast as its own Softplus."""
    zero, one = (graph.op("Constant", value_t=torch.tensor(value)) for value in (0.0, 1.0))
    decay = graph.op("Exp", graph.op("Sub", zero, graph.op("Abs", x)))
    return graph.op("Add", graph.op("Clip", x, zero), graph.op("Log", graph.op("Add", one, decay)))


def _simplified(file: Path) -> bytes:
    """Return the model with all that is constant worked out. At this level onnxruntime keeps to standard operators."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(file.with_name("simplified.onnx"))
    onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    graph = onnx.load(options.optimized_model_filepath).graph
    used = {name for node in graph.node for name in node.input}
    constants = sorted((tensor for tensor in graph.initializer if tensor.name in used), key=lambda tensor: tensor.name)
    graph = onnx.helper.make_graph(graph.node, "cztrend", graph.input, graph.output, constants)
    _number_tensors(graph)
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    model = onnx.helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets, producer_name="cztrend")
    onnx.checker.check_model(model)
    return model.SerializeToString()


def _number_tensors(graph: onnx.GraphProto) -> None:
    """Put numbers in place of torch's long names. onnxruntime keeps many copies of each, up to 150 KB in all."""
    names = {name: name for name in ("", *(value.name for value in (*graph.input, *graph.output)))}  # "" is no input

    def numbered(name: str) -> str:
        return names.setdefault(name, str(len(names)))

    for tensor in graph.initializer:
        tensor.name = numbered(tensor.name)
    for node in graph.node:
        node.name, node.input[:], node.output[:] = "", map(numbered, node.input), map(numbered, node.output)
