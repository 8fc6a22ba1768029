"""Let the inputs check each other: predict each one's recent movement from that of all the others.

The prediction is the conditional mean of one Gaussian over a few features of every input, which makes this a linear
autoencoder that never sees the input that it rebuilds. It needs no target. `cztrend.core.residuals` describes the
three residuals, and follows them over time.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor, nn

from cztrend.core.residuals import SHIFT, SIZE, disagreement_of, running_statistics
from cztrend.model.card import CrossCheck
from cztrend.model.features import PER_SPAN, RATE, RAW, SHAPES, Features
from cztrend_training.learning.layers import dead_flags
from cztrend_training.learning.recipes import LEADING_SPANS
from cztrend_training.learning.ridge import input_columns

_FOLDS = 4
_PENALTY = 1e-4
# The share of the other feeds in the covariance.
_COPY_SHARE = 0.1
# An error is no surprise if its square is this share of that of the movement that the others predict.
_TOLERANCE = 0.04
# Far from steady, a furnace is not linear. So the allowance also grows with the others' mean square movement, in
# standard deviations: in proportion once that is over the first of these, and at most by the second.
_EXCURSION, _MOST_EXCURSIONS = 5.0, 8.0

# Lengths of time, in windows.
_SPANS, _HOLD, _WATCH, _BLOCK = (0.05, 1, 5), 1.5, 12, 24
# A limit lies this far above what nearly every block of healthy time stays under; further if there are few blocks.
_BLOCK_QUANTILE, _MARGIN, _MARGIN_BLOCKS = 0.98, 1.18, 4.0
# Further too for an input whose peaks are this many times its usual size: a larger move is sure to come.
_RARE_MOVES, _RARE_MARGIN = 10.0, 1.5
# Noise alone gives very steady residuals, and another furnace's sensors may well be noisier.
_LEAST_TIMES_USUAL = 2.5
# An input that moves the estimated slope by less than this share of the dead band misleads nobody.
_LEAST_SHIFT = 0.075
# The least limit for each span. A single cell gets twice as much, since it carries a sensor's noise in full.
_LEAST_SHIFTS = _LEAST_SHIFT * np.array([[2], [1], [1]])
# The others cannot predict an input that only the operator moves, so a new kind of move looks like a fault. If such
# an input hardly moves the estimate, its size may be up to this many times the usual limit.
_LENIENCY, _MOST_LENIENCY = 1.7, 6.0


def checked_features(features: Features, *, levels: bool) -> list[int]:
    """Return the positions of the features that are checked. The raw value is one if the model uses `levels`."""
    slopes = [SHAPES + PER_SPAN * i for i in range(min(len(features.spans), LEADING_SPANS))]
    movement = [*slopes, *features.lags, SHAPES + 1] if slopes else [RATE, *features.lags]
    return sorted([RAW, *movement] if levels else movement)


class Checker(nn.Module):
    """The cross-check's part of the graph, for `n_inputs` inputs with `n_features` features each."""

    def __init__(self, n_inputs: int, n_features: int, checked: list[int]) -> None:
        super().__init__()
        self._n_inputs, self._n_checked = n_inputs, len(checked)
        columns = torch.arange(n_inputs)[:, None] * n_features + torch.tensor(checked)
        self.columns, self._n_features = columns.ravel(), n_features
        self._to_checked = torch.eye(n_features)[:, checked]
        self._mean_of_others = (1 - torch.eye(n_inputs)) / (n_inputs - 1)
        # It gives coordinates in which an input's errors of prediction are independent, with unit variance.
        self.to_own: Tensor = nn.Buffer(torch.zeros(columns.numel(), columns.numel()))
        # The errors that each of those coordinates causes, in its own input and in the others.
        self.error_coupling: Tensor = nn.Buffer(torch.zeros(columns.numel(), columns.numel()))
        # By `dead` and by input: a dead input takes up a part of the others' errors, and this gives them unit variance.
        self.whitening: Tensor = nn.Buffer(torch.zeros(n_inputs + 1, n_inputs, len(checked), len(checked)))
        # By `dead`: the columns that are in use, and whether all are.
        self._in_use = 1 - dead_flags(n_inputs, len(checked))
        self._has_all = self._in_use.amin(dim=1, keepdim=True)

    def fit(self, covariance: np.ndarray) -> "Checker":
        """Fit to the covariance of the scaled features in `columns`."""
        precision = np.linalg.inv(covariance + _PENALTY * np.eye(len(covariance)))
        blocks = [input_columns(i, self._n_checked) for i in range(self._n_inputs)]
        to_own = block_diag(*(np.linalg.cholesky(precision[block, block]) for block in blocks))
        self.to_own = torch.tensor(to_own, dtype=torch.float32)
        to_errors = precision @ np.linalg.inv(to_own).T
        self.error_coupling = torch.tensor(np.linalg.solve(to_own, to_errors), dtype=torch.float32)
        n, k = self._n_inputs, self._n_checked
        by_pair = self.error_coupling.double().reshape(n, k, n, k).transpose(1, 2) * (1 - torch.eye(n))[..., None, None]
        covariances = torch.eye(k) - torch.cat((torch.zeros(1, n, k, k), by_pair.mT @ by_pair))
        self.whitening = torch.linalg.inv(torch.linalg.cholesky(covariances)).mT.float().contiguous()
        return self

    def forward(self, scaled: Tensor, shifts: Tensor, dead: Tensor) -> Tensor:
        """Return the (n_windows, 3, n_inputs) residuals. A dead input has none, and leaves the others no shift.

        Args:
            scaled: (n_windows, n_inputs * n_features).
            shifts: (n_windows, n_inputs): the estimated slope less the estimate without each input.
            dead: (n_windows,): the input to do without, counted from 1, or 0 for none.
        """
        in_use = self._in_use[dead]
        # This is `scaled[:, self.columns]`, which onnxruntime would copy value by value.
        checked = (scaled.reshape(-1, self._n_features) @ self._to_checked).reshape(-1, len(self.columns)) * in_use
        own = checked @ self.to_own
        errors = own @ self.error_coupling
        # This is as if the dead input had done just what the others predict.
        errors = (errors - (errors * (1 - in_use)) @ self.error_coupling) * in_use
        # Whitening is slow. So only the windows with a dead input get it, and the first stands in for all others.
        has_all, mean_square = self._has_all[dead], self._mean_square(errors)
        positions = dead.clamp(1, 1).cumsum(dim=0) - 1  # 0, 1, 2 and so on, with no arithmetic on shapes in the graph
        rows, places = (positions * dead.clamp(max=1)).unique(return_inverse=True)
        whitened = errors[rows].reshape(-1, self._n_inputs, 1, self._n_checked) @ self.whitening[dead[rows]]
        evidence = has_all * mean_square + (1 - has_all) * self._mean_square(whitened)[places]
        return self._residuals(checked, own - errors, mean_square, evidence, shifts * has_all)

    def residuals(self, checked: Tensor, shifts: Tensor) -> Tensor:
        """As `forward` with all inputs, for scaled features that are already cut down to `columns`."""
        own = checked @ self.to_own
        errors = own @ self.error_coupling
        mean_square = self._mean_square(errors)
        return self._residuals(checked, own - errors, mean_square, mean_square, shifts)

    def _residuals(self, checked: Tensor, predicted: Tensor, error: Tensor, evidence: Tensor, shifts: Tensor) -> Tensor:
        """`error` is the (n_windows, n_inputs) mean square of the errors."""
        activity_of_others = self._mean_square(checked) @ self._mean_of_others
        allowance = torch.sqrt(1 + _TOLERANCE * self._mean_square(predicted))
        allowance = allowance * (activity_of_others / _EXCURSION).clamp(1, _MOST_EXCURSIONS)
        side_by_side = torch.cat((error.sqrt() / allowance, shifts / allowance, evidence), dim=1)
        return side_by_side.reshape(-1, 3, self._n_inputs)

    def is_predictable(self, checked: Tensor) -> np.ndarray:
        """Return (n_inputs,): whether the others explain more of the input's movement than they leave unexplained."""
        own = checked @ self.to_own
        return self._mean_square(own - own @ self.error_coupling).mean(dim=0).numpy() > 1

    def witnesses(self, checked: Tensor) -> dict[int, int]:
        """Map each input that is no longer predictable without one certain other input to that input."""
        unexplained, witness = (self.whitening[1:] ** 2).sum(dim=3).mean(dim=2).max(dim=0)
        explained = self._mean_square(checked @ self.to_own).mean(dim=0) - unexplained
        is_lost = self.is_predictable(checked) & (explained < unexplained).numpy()
        return {i: int(witness[i]) for i in np.flatnonzero(is_lost).tolist()}

    def _mean_square(self, values: Tensor) -> Tensor:
        return (values * values).reshape(-1, self._n_inputs, self._n_checked).mean(dim=2)


class Series(NamedTuple):
    """What the checker sees of cells that follow one another."""

    checked: Tensor  # (n_cells, n_columns): the scaled features in `checker.columns`
    shifts: Tensor  # (n_cells, n_inputs), in dead bands


class FittedCheck(NamedTuple):
    """The cross-check, for the graph and for the card."""

    checker: Checker
    settings: CrossCheck
    usual_disagreement: list[float]  # by input
    confirmed: list[bool]  # by input: the others predict its movement
    witnesses: dict[int, int]  # by input, if it has one: the input without which they do not
    alarm_share: float  # of the training cells, in which some input is over its limit


def fit_cross_check(
    checker: Checker, logged: Series, copies: Sequence[Sequence[Series]], margins: np.ndarray, window_cells: int
) -> FittedCheck:
    """Fit the checker, and set its limits by the residuals of windows that it was not fitted to.

    Args:
        checker: It is fitted in place.
        logged: The training cells.
        copies: For each set of limits, from the strictest on, the cells of other feeds that must pass it too.
        margins: (n_inputs,) factors on the limits.
        window_cells: The span of a trend.
    """
    # What the checker has never seen vary, it takes to be exact. So it gets to see a little of each other feed.
    others = [series.checked.double() for feeds in copies[:-1] for series in feeds]
    seen = np.mean([(cells.T @ cells).numpy() / len(cells) for cells in others], axis=0) if others else None

    def fit(gram: np.ndarray, count: int) -> Checker:
        return checker.fit(gram / count if seen is None else (1 - _COPY_SHARE) * gram / count + _COPY_SHARE * seen)

    parts = logged.checked.tensor_split(_FOLDS)
    grams = [(part.double().T @ part.double()).numpy() for part in parts]
    total, count = np.sum(grams, axis=0), len(logged.checked)
    held_out = [
        fit(total - gram, count - len(part)).residuals(part, shifts)
        for gram, part, shifts in zip(grams, parts, logged.shifts.tensor_split(_FOLDS), strict=True)
    ]
    fit(total, count)

    spans = sorted({max(round(share * window_cells), 1) for share in _SPANS})
    confirmed, block_cells = checker.is_predictable(logged.checked), _BLOCK * window_cells
    statistics = _statistics(torch.cat(held_out), spans)
    tables = [_limits(statistics, confirmed, block_cells)]
    for feeds in copies:
        own = [_limits(_statistics(checker.residuals(*series), spans), confirmed, block_cells) for series in feeds]
        tables.append(np.max([tables[-1], *own], axis=0))
    for _, limits in tables[1:]:
        limits *= margins
    settings = CrossCheck(
        spans=spans,
        usual=[_four_digits(usual.T) for usual, _ in tables[1:]],
        limits=[_four_digits(limits.T) for _, limits in tables[1:]],
        hold_cells=round(_HOLD * window_cells),
        watch_cells=_WATCH * window_cells,
    )
    disagreement = disagreement_of(statistics, *tables[1])
    alarm_share = float((disagreement.max(axis=1) > 1).mean())
    usual_disagreement = np.median(disagreement, axis=0).round(4).tolist()
    witnesses = checker.witnesses(logged.checked)
    return FittedCheck(checker, settings, usual_disagreement, confirmed.tolist(), witnesses, alarm_share)


def _statistics(residuals: Tensor, spans: Sequence[int]) -> np.ndarray:
    nothing = np.zeros((max(spans), *residuals.shape[1:]), np.float32)
    return running_statistics(np.concatenate((nothing, residuals.numpy())), spans)


def _limits(statistics: np.ndarray, is_predictable: np.ndarray, block_cells: int) -> np.ndarray:
    """Return the usual value and the limit of each of the (n_cells, n_statistics, n_inputs) statistics."""
    peaks = [block.max(axis=0) for block in np.array_split(statistics, max(len(statistics) // block_cells, 1))]
    usual = np.median(statistics, axis=0)
    high_peak = np.quantile(peaks, _BLOCK_QUANTILE, axis=0)
    tail = np.where(high_peak[SIZE] > _RARE_MOVES * usual[SIZE], _RARE_MARGIN, 1.0)
    limits = high_peak * (_MARGIN + _MARGIN_BLOCKS / len(peaks)) * tail
    limits = np.maximum(limits, _LEAST_TIMES_USUAL * usual)
    sizes, shifts = limits[SIZE::2], limits[SHIFT::2]
    leniency = (_LEAST_SHIFT / (shifts.min(axis=0) + 1e-12)).clip(
        1, np.where(is_predictable, _LENIENCY, _MOST_LENIENCY)
    )
    limits[SIZE::2], limits[SHIFT::2] = sizes.clip(min=1.0) * leniency, shifts.clip(min=_LEAST_SHIFTS)
    return np.array((usual, limits))


def _four_digits(table: np.ndarray) -> list[list[float]]:
    return [[float(f"{value:.4g}") for value in row] for row in table.tolist()]
