"""`train`, `export` and `compare`. Only these load torch, and only once the logs have proved usable."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from cztrend.errors import CztrendError, own_errors
from cztrend.files import spare_inputs
from cztrend.model.session import Model
from cztrend_training import report
from cztrend_training.api.arguments import Duration, PathLike, names, size_or_none, whole_number
from cztrend_training.api.evaluate import Evaluation
from cztrend_training.api.label import timing_of
from cztrend_training.api.progress import Reporter
from cztrend_training.api.reading import Frame, Logs, LogsLike, open_logs
from cztrend_training.data.audit import Audit, audit_target
from cztrend_training.data.building import build_dataset
from cztrend_training.data.dataset import Dataset
from cztrend_training.data.labels import Timing
from cztrend_training.evaluation.overlap import describe_training_runs
from cztrend_training.learning.recipes import RECIPES, load_recipe
from cztrend_training.logs.inputs import choose_inputs, require_inputs
from cztrend_training.logs.reader import Log

if TYPE_CHECKING:
    from cztrend_training.pipeline import train as pipeline

DEFAULT_BUDGET = 30
_MAX_SEED = 2**32


class Trained(Evaluation):
    """A trained model with its validation scores. Pass it wherever a model is taken.

    `save` writes model.onnx, checkpoint.safetensors, report.html and metrics.json.

    Attributes:
        model: The exported model, loaded as the runtime loads it.
    """

    def __init__(self, result: "pipeline.Trained", run_names: Sequence[str], audit: Audit) -> None:
        super().__init__(result.metrics, result.truth, result.answers, run_names, audit)
        with tempfile.TemporaryDirectory() as scratch:
            result.checkpoint.save(Path(scratch, report.CHECKPOINT))
            result.checkpoint.export(Path(scratch, report.MODEL))
            self._stored = {name: Path(scratch, name).read_bytes() for name in (report.CHECKPOINT, report.MODEL)}
        self.model = Model(self._stored[report.MODEL])
        self.metrics.model = self.model.digest

    def _files(self) -> dict[str, bytes]:
        return super()._files() | self._stored


class _Prepared(NamedTuple):
    log: Log
    audit: Audit
    left_out: dict[str, str]  # the columns that are no inputs, and why
    dataset: Dataset


def _prepare(
    logs: Logs,
    target: str,
    deadband: float | None,
    timing: Timing,
    inputs: str | Sequence[str],
    exclude: str | Sequence[str],
    reporter: Reporter,
) -> _Prepared:
    deadband, log = size_or_none(deadband, "deadband"), logs.read()
    audit = audit_target(log, target, logs.options, timing)
    target = audit.target
    chosen, left_out = choose_inputs(log, target=target, named=names(inputs), excluded=names(exclude))
    require_inputs(chosen, left_out)
    log.require_inputs(chosen, target=target)
    reporter.tell_notes(log.notes)
    dataset = build_dataset(log.runs, chosen, target, timing, deadband)
    reporter.tell_notes(dataset.notes)
    amount = f"Labelled windows: {int(dataset.labelled.sum()):,}"
    if dataset.is_sparse:
        amount = f"Target points: {len(dataset.points.rows):,}"
    reporter.tell(f"Runs: {len(log.runs)}. Inputs: {len(chosen)}. {amount}.")
    if unused := [f"{name} {why}" for name, why in left_out.items() if name != target]:
        reporter.tell(f"Left out: {'; '.join(unused)}.")
    if deadband is None:
        reporter.tell_default_deadband(dataset.truth.deadband)
    return _Prepared(log, audit, left_out, dataset)


def _search_budget(tune: bool, budget: int | None) -> int:
    """The number of settings to try, which is 0 without a search."""
    if tune:
        return DEFAULT_BUDGET if budget is None else whole_number(budget, "budget", 4, 10_000)
    if budget is not None:
        raise CztrendError("--budget is the size of the search that --tune starts; add --tune, or leave --budget out")
    return 0


@own_errors()
def train(
    logs: LogsLike,
    *,
    target: str,
    deadband: float | None = None,
    window: Duration = "20min",
    step: Duration = "1min",
    inputs: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    recipe: str = "fused",
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    tune: bool = False,
    budget: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Trained:
    """Learn the target's trend from logs, validate the model and export it. Nothing is written until `save`.

    Args:
        logs: Whatever `read_logs` takes or returns.
        target: The column whose trend is wanted. It is never an input.
        deadband: A smaller change over a window is stable. By default it is the median change.
        window: The span of a trend.
        step: The grid's cell, and the time between results.
        inputs: Use only these columns; `*` matches any text.
        exclude: Leave these columns out.
        recipe: "fused", or "paper" for the paper's own model.
        settings: Overrides of the recipe's settings, as in a configuration's `[model]` table.
        seed: The same logs and seed give the same model.
        tune: Search the DBN's settings first, by sparrow search.
        budget: How many settings that search tries; 30 by default.
        progress: True shows notes and progress on standard error. By default only a notebook shows progress.
        **options: The options of `read_logs`.
    """
    if recipe not in RECIPES:
        raise CztrendError(f"there is no recipe {recipe!r}; choose from {', '.join(RECIPES)}")
    chosen_recipe, budget = load_recipe(recipe, dict(settings or {})), _search_budget(tune, budget)
    seed, opened, reporter = whole_number(seed, "seed", 0, _MAX_SEED), open_logs(logs, options), Reporter(progress)
    data = _prepare(opened, target, deadband, timing_of(step, window), inputs, exclude, reporter)

    from cztrend_training.pipeline.train import train_model

    with reporter.stages() as begin_stage:
        result = train_model(
            data.dataset,
            data.log.runs,
            chosen_recipe,
            target=data.audit.target,
            phase=opened.options.phase,
            seed=seed,
            budget=budget,
            left_out=data.left_out,
            notes=data.log.notes,
            progress=begin_stage,
        )
    card = result.checkpoint.card
    card.training_runs = describe_training_runs(data.log.runs, card, data.audit.target)
    return Trained(result, [run.name for run in data.log.runs], data.audit)


@own_errors()
def export(checkpoint: PathLike, output: PathLike) -> float:
    """Make the ONNX file again from a checkpoint, or from the folder that holds one.

    Returns:
        The largest difference between onnxruntime's probabilities and torch's.
    """
    from cztrend_training.pipeline.checkpoint import Checkpoint

    source = Path(checkpoint)
    spare_inputs(Path(output), [source / report.CHECKPOINT if source.is_dir() else source])
    return Checkpoint.load(source).export(Path(output))


@own_errors()
def compare(
    logs: LogsLike,
    *,
    target: str,
    deadband: float | None = None,
    window: Duration = "20min",
    step: Duration = "1min",
    inputs: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    progress: bool | None = None,
    **options: Any,
) -> Frame:
    """Cross-validate the paper's five methods, `fused`, ridge and always-majority. The arguments are `train`'s.

    Returns:
        A frame with a row for each `method`, and the current trend's `train_accuracy`, `test_accuracy`,
        `test_accuracy_sd` and `test_macro_f1` in percent.
    """
    fused, seed = load_recipe("fused", dict(settings or {})), whole_number(seed, "seed", 0, _MAX_SEED)
    opened, reporter = open_logs(logs, options), Reporter(progress)
    data = _prepare(opened, target, deadband, timing_of(step, window), inputs, exclude, reporter)

    from cztrend_training.pipeline.compare import compare_methods

    with reporter.stages() as begin_stage:
        rows, folds = compare_methods(data.dataset, fused, seed, begin_stage)
    reporter.tell(f"The scores are means over {folds}.")
    return opened.as_given(pl.DataFrame([row._asdict() for row in rows]).with_columns(pl.col(pl.Float64).round(2)))
