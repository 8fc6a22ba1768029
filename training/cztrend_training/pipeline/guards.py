"""What the final network gets beside its trends: the cross-check and each input's limits."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import torch
from msgspec.structs import replace

from cztrend.model.card import Input
from cztrend.model.limits import level_limits, movement_limits
from cztrend_training.data.dataset import Dataset, thin
from cztrend_training.data.feeds import FEEDS, Feed, delivered
from cztrend_training.data.truth import NOW
from cztrend_training.evaluation.horizon import Scores
from cztrend_training.evaluation.verdict import CLEAR_LEAD
from cztrend_training.learning.crosscheck import (
    Checker,
    FittedCheck,
    Series,
    checked_features,
    fit_cross_check,
)
from cztrend_training.learning.fitting import Fitted
from cztrend_training.learning.sample import Sampler

# The model copes without an input if validation loses no more than this many points of macro-F1.
MAX_DISPENSABLE_LOSS = 5.0
# The cross-check is fitted to at most this many pieces of time, each of this many cells.
_CHECK_PIECES, _PIECE_CELLS = 60, 1024
# And to so many of each other feed.
_COPY_PIECES = 12
_SET_POINT_MARGIN = 2


def add_cross_check(fitted: Fitted, sampler: Sampler, *, levels: bool) -> FittedCheck | None:
    """Give the network a cross-check, unless it has only one input. It learns from runs without a target too."""
    if len(fitted.inputs) < 2:
        return None
    dataset, features = sampler.dataset, sampler.features
    checker = fitted.network.checker = Checker(
        len(fitted.inputs), features.count, checked_features(features, levels=levels)
    )
    warm_up, rng = int(dataset.age[sampler.ready].min()), np.random.default_rng(0)

    def series(cells: Dataset, pieces: int) -> Series:
        ready, checked, shifts = np.flatnonzero(cells.age >= warm_up), [], []
        for start in thin(np.arange(0, len(ready), _PIECE_CELLS), pieces):
            scaled = fitted.scale(cells.features(ready[start : start + _PIECE_CELLS], features))
            checked.append(scaled[:, checker.columns])
            shifts.append(fitted.network.regression.slope_shifts(scaled))
        return Series(torch.cat(checked), torch.cat(shifts))

    copies = [[_copy(dataset, feed, rng) for feed in feeds] for feeds in FEEDS.values()]
    copies.append([_restarting(dataset, warm_up, every) for every in (features.window_cells, features.history_cells)])
    copied = [[series(copy, _COPY_PIECES) for copy in group if (copy.age >= warm_up).any()] for group in copies]
    # A set point is no sensor, and the operator may well make a larger move than any in the logs.
    margins = np.array([_SET_POINT_MARGIN if dataset.inputs[i].kind == "set point" else 1 for i in fitted.inputs])
    return fit_cross_check(checker, series(dataset, _CHECK_PIECES), copied, margins, dataset.timing.window_cells)


def _copy(dataset: Dataset, feed: Feed, rng: np.random.Generator) -> Dataset:
    """Return the dataset with the cells of some of its runs, as the feed delivers them."""
    step_ms, runs = dataset.timing.step_ms, [dataset.runs[i] for i in rng.permutation(len(dataset.runs))]
    enough = np.searchsorted(np.cumsum([run.duration_ms for run in runs]), _COPY_PIECES * _PIECE_CELLS * step_ms) + 1
    return delivered(dataset, feed, runs[:enough], rng)


def _restarting(dataset: Dataset, warm_up: int, every: int) -> Dataset:
    """Return the dataset as if, once in `every` cells, the history were only just long enough for a trend."""
    return dataclasses.replace(dataset, age=np.minimum(dataset.age, warm_up + np.arange(len(dataset.age)) % every))


def describe_check(inputs: Sequence[Input], check: FittedCheck | None) -> None:
    """Note on each input how the cross-check sees it. One that the others confirm needs no check for being stuck."""
    for i, spec in enumerate(inputs):
        spec.confirmed = bool(check and check.confirmed[i])
        spec.witness = inputs[check.witnesses[i]].name if check and i in check.witnesses else ""
        spec.usual_disagreement = check.usual_disagreement[i] if check else None
        if spec.confirmed:
            spec.stuck_cells = None


def with_limits(spec: Input, *, uses_levels: bool, is_cross_checked: bool) -> Input:
    """Return the input with the limits that suit the model."""
    swings = (spec.min_swing, spec.max_swing) if spec.frozen_cells else None
    limits = strict = level_limits(spec.low, spec.high, spec.sd, swings)
    if not uses_levels:
        limits = movement_limits(spec.low, spec.high, swings)
    most_swing = None if is_cross_checked else strict.most_swing
    return replace(spec, limits=replace(limits, phase=spec.limits.phase, most_swing=most_swing))


def is_dispensable(spec: Input, loss: np.ndarray, scores: Sequence[Scores]) -> bool:
    """Return whether every published trend stays nearly as good without the input, and the current one fit.

    `loss` is the points of macro-F1 that each horizon loses without it.
    """
    now = scores[NOW].verdict
    baseline = max(now.majority_macro_f1 or 0, now.shifted_macro_f1 or 0)
    lead = np.inf if now.macro_f1 is None else now.macro_f1 - baseline
    small = all(lost <= MAX_DISPENSABLE_LOSS for lost, score in zip(loss, scores, strict=True) if score.verdict.fit)
    tells_the_phase = spec.limits.phase is not None
    return bool(now.fit and small and lead - loss[NOW] >= CLEAR_LEAD and not tells_the_phase)
