"""The paper's Table 3 on the user's own logs: every method on the same folds and the same windows."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from cztrend_training.data.dataset import Dataset, thin
from cztrend_training.data.dynamics import choose_memory
from cztrend_training.data.folds import Fold, split
from cztrend_training.data.labels import shapes_of
from cztrend_training.data.truth import NOW
from cztrend_training.evaluation.scores import score
from cztrend_training.learning.baselines import Classifier, PaperMethods
from cztrend_training.learning.fitting import Fitted, single_threaded
from cztrend_training.learning.recipes import PAPER, Recipe
from cztrend_training.learning.sample import Sampler
from cztrend_training.pipeline.parallel import Progress, in_parallel, quiet
from cztrend_training.pipeline.validate import collect_answers, fit_folds, require_labels

# Of each fold. A kernel SVM's answers are slow.
_TRAIN_WINDOWS, _TEST_WINDOWS = 2000, 6000


class Row(NamedTuple):
    """Means over the folds, in percent."""

    method: str
    train_accuracy: float
    test_accuracy: float
    test_accuracy_sd: float
    test_macro_f1: float


def compare_methods(dataset: Dataset, fused: Recipe, seed: int, progress: Progress = quiet) -> tuple[list[Row], str]:
    """Score every method's current trend. Also returns words for how the folds were made."""
    require_labels(dataset, "`compare`")
    truth, usable = dataset.truth, dataset.whole & dataset.truth.scored

    def ridge(fitted: Fitted, rows: np.ndarray) -> np.ndarray:
        """The labelling rule, on the slope and the curvature that the linear path starts from."""
        scaled = fitted.scale(dataset.features(rows, fitted.features))
        estimates = fitted.network.regression.estimate(scaled, dead=torch.zeros(len(rows)).long())
        slope, curvature, *_ = ours.unit * estimates.numpy().T
        return shapes_of(slope, curvature, dataset.timing.window_cells).trends(truth.deadband)

    def one_fold(fold: Fold, fitted: Fitted) -> dict[str, list[float]]:
        classic = PaperMethods(dataset, paper.draw(fold.train), seed)
        commonest = np.bincount(truth.trends[fold.train & usable, NOW]).argmax()
        methods: dict[str, Classifier] = classic.rivals() | {
            "MF-SAE-DBN": lambda rows: classic.own.classify(dataset, rows)[:, NOW],
            "fused": lambda rows: fitted.classify(dataset, rows)[:, NOW],
            "ridge": partial(ridge, fitted),
            "always-majority": lambda rows: np.full(len(rows), commonest),
        }
        seen = thin(np.flatnonzero(fold.train & usable), _TRAIN_WINDOWS)
        unseen = thin(np.flatnonzero(fold.held_out & usable), _TEST_WINDOWS)
        found = {}
        for name, classify in methods.items():
            train, test = (score(truth.trends[rows, NOW], classify(rows)) for rows in (seen, unseen))
            found[name] = [train.accuracy, test.accuracy, test.macro_f1]
        return found

    with single_threaded():
        paper, ours = (Sampler(dataset, recipe, choose_memory(dataset, recipe.memory)) for recipe in (PAPER, fused))
        folds, how = split(dataset, ours.features.history_cells)
        fits = fit_folds(ours, folds, (), fused, seed, progress)
        collect_answers(dataset, fits)  # which calibrates them
        jobs = (partial(one_fold, fold, held_out.fitted) for fold, held_out in zip(folds, fits, strict=True))
        results = in_parallel(jobs, progress("Fitting the other methods to each fold", len(folds)))
    rows = []
    for name in results[0]:
        train, test, f1 = np.array([result[name] for result in results]).T
        rows.append(Row(name, train.mean(), test.mean(), test.std(), f1.mean()))
    return rows, how
