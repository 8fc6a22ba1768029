"""Cross-validation: every scored window is answered by a network that never saw its run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cztrend.errors import CztrendError
from cztrend.model.trends import CLASSES
from cztrend_training.data.dataset import Dataset, thin
from cztrend_training.data.folds import Fold
from cztrend_training.data.truth import NOW, SLOPE
from cztrend_training.evaluation.scores import Answers, confusion, macro_f1
from cztrend_training.learning.calibration import Blend
from cztrend_training.learning.fitting import Fitted, deepen, fit_shallow, prepare
from cztrend_training.learning.recipes import Recipe
from cztrend_training.learning.sample import Sampler
from cztrend_training.pipeline.parallel import Progress, in_parallel

_CALIBRATION_WINDOWS = 8000
# A dead input is tried on this many pieces of each fold, each of this many windows.
_DEAD_INPUT_PIECES, _PIECE_WINDOWS = 24, 64
# The deep path costs time at the furnace. So it must lower the held-out log-loss by more than another seed does.
_CLEAR_GAIN = 0.025
# A model that uses levels is of no use after a recalibration, or on a sister furnace. So levels must also bring this
# many points of accuracy. They bring about one on the simulated puller, and about four on a solar collector field.
_LEVELS_POINTS = 2.5


@dataclass
class HeldOut:
    """One fold's network, and its uncalibrated answers for the windows that it did not train on."""

    fitted: Fitted
    train: np.ndarray  # (n_cells,) mask
    rows: np.ndarray  # (n_windows,)
    log_probabilities: Tensor  # (n_paths, n_windows, 2 horizons, 7 classes)
    shapes: Tensor  # (n_paths, n_windows, 2 horizons, 2)


def require_labels(dataset: Dataset, what: str) -> None:
    """Raise CztrendError if the target's points are too few for `what`, which chooses by the seven classes."""
    if dataset.is_sparse:
        raise CztrendError(f"{what} needs a target with at least five points in a window; `train` alone needs fewer")


def fit_folds(
    sampler: Sampler, folds: Sequence[Fold], others: Sequence[Fold], recipe: Recipe, seed: int, progress: Progress
) -> list[HeldOut]:
    """Fit a network to each of the `folds`, and then to each of the `others`, which have no say in any choice.

    Two of the folds try the deep path, without levels and with them. All networks then get what did best there.
    """
    dataset = sampler.dataset
    required = [i for i, spec in enumerate(dataset.inputs) if spec.limits.phase]

    def shallow(fold: Fold) -> HeldOut:
        fitted = fit_shallow(prepare(sampler.draw(fold.train), recipe, required), recipe, sampler.features, seed)
        rows = np.flatnonzero(fold.held_out & sampler.ready)
        return HeldOut(fitted, fold.train, rows, *fitted.answer(dataset, rows))

    def deep(position: int, levels: bool) -> HeldOut:
        fold = fits[position]
        fitted = deepen(fold.fitted, sampler, fold.train, recipe, seed, levels=levels)
        return HeldOut(fitted, fold.train, fold.rows, *fitted.answer(dataset, fold.rows))

    everyone = [*folds, *others]
    fits = in_parallel((partial(shallow, fold) for fold in everyone), progress("Training", len(everyone)))
    if not (recipe.has_deep_path and sampler.has_label.any()):
        return fits

    trying, choices = sorted({len(folds) // 4, len(folds) - 1}), [True] if recipe.levels else [False, True]
    trials = [(i, levels) for levels in choices for i in trying]
    advance = progress("Trying the SAE and the DBN", len(trials))
    done = dict(zip(trials, in_parallel((partial(deep, *trial) for trial in trials), advance), strict=True))
    best, levels = calibrate(dataset, [fits[i] for i in trying]), None
    for choice in choices:
        tried = calibrate(dataset, [done[i, choice] for i in trying])
        is_worth_it = choice == recipe.levels or tried.accuracy > best.accuracy + _LEVELS_POINTS
        if is_worth_it and tried.log_loss < (1 - _CLEAR_GAIN) * best.log_loss:
            best, levels = tried, choice
    if levels is None:
        return fits

    rest = [(i, levels) for i in range(len(fits)) if i not in trying]
    advance = progress("Training the SAE and the DBN", len(rest))
    done.update(zip(rest, in_parallel((partial(deep, *job) for job in rest), advance), strict=True))
    return [done[i, levels] for i in range(len(fits))]


class Calibration(NamedTuple):
    """The best mixture of the paths, and how well it does on the windows that it was fitted to."""

    blend: Blend
    log_loss: float  # the geometric mean of the two horizons
    accuracy: float  # of the current trend, in percent


def calibrate(dataset: Dataset, folds: Sequence[HeldOut]) -> Calibration:
    """Fit a blend to some of the held-out answers of these folds."""
    rows = np.concatenate([fold.rows for fold in folds])
    some = thin(np.flatnonzero(dataset.truth.scored[rows]), _CALIBRATION_WINDOWS)
    log_probabilities = torch.cat([fold.log_probabilities for fold in folds], dim=1)[:, some]
    blend = Blend(len(log_probabilities))
    log_losses, right = blend.fit(log_probabilities, torch.tensor(dataset.truth.trends[rows[some]]).long())
    return Calibration(blend, float(log_losses.prod().sqrt()), 100 * float(right[NOW]))


def collect_answers(dataset: Dataset, folds: Sequence[HeldOut]) -> Answers:
    """Join the folds' answers. Each fold is calibrated on the others, so that not even that has seen its windows."""
    answers = Answers.none(len(dataset.cells))
    others = ([other for other in folds if other is not fold] or [fold] for fold in folds)
    calibrations = in_parallel(partial(calibrate, dataset, rest) for rest in others)
    for fold, calibration in zip(folds, calibrations, strict=True):
        network = fold.fitted.network
        network.blend = calibration.blend
        probabilities, shapes = network.blend(fold.log_probabilities, fold.shapes)
        answers.probabilities[fold.rows] = probabilities.numpy()
        answers.trends[fold.rows] = probabilities.argmax(dim=-1).numpy() + 1
        answers.change[fold.rows], answers.next_change[fold.rows] = (shapes[..., SLOPE] * network.unit).numpy().T
    return answers


def dead_input_losses(dataset: Dataset, folds: Sequence[HeldOut], inputs: Sequence[int]) -> np.ndarray:
    """Return (n_inputs, 2 horizons): the points of macro-F1 that are lost without each of the `inputs`."""
    truth = dataset.truth

    def confusions(fold: HeldOut) -> np.ndarray:
        rows = fold.rows[truth.scored[fold.rows]]
        piece = np.arange(len(rows)) // _PIECE_WINDOWS
        rows = rows[np.isin(piece, thin(np.unique(piece), _DEAD_INPUT_PIECES))]
        tables = np.zeros((len(inputs) + 1, 2, CLASSES + 1, CLASSES + 1))
        for i, without in enumerate([None, *inputs] if len(rows) else []):
            said = fold.fitted.classify(dataset, rows, without)
            tables[i] = [confusion(truth.trends[rows, horizon], said[:, horizon]) for horizon in range(2)]
        return tables

    with_all, *without_each = macro_f1(np.sum(in_parallel(partial(confusions, fold) for fold in folds), axis=0))
    return with_all - np.array(without_each)
