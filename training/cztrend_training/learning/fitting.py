"""Fit a network step by step, and let it answer windows."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from cztrend.errors import CztrendError
from cztrend.model.features import Features
from cztrend.model.session import graph_inputs
from cztrend.model.trends import CLASSES
from cztrend_training.data.dataset import Dataset
from cztrend_training.data.truth import NOW
from cztrend_training.learning.deep import DeepTraining
from cztrend_training.learning.linear import Regression, fit_linear_path, fit_regression
from cztrend_training.learning.network import Network
from cztrend_training.learning.paper import fit_paper_path
from cztrend_training.learning.recipes import Recipe
from cztrend_training.learning.sample import Sample, Sampler
from cztrend_training.learning.selection import inside_whiskers, select_inputs

# Windows are answered in chunks of about this many cells.
_CHUNK_VALUES = 2_000_000


@contextmanager
def single_threaded() -> Iterator[None]:
    """Compute on one thread. Sums then come in one order, so a seed gives the same model on any number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)


@dataclass
class Fitted:
    """A network, its features, and the positions of the dataset's inputs that it uses.

    The arrays that its methods take have all of the dataset's inputs.
    """

    network: Network
    features: Features
    inputs: list[int]

    def _used(self, array: np.ndarray) -> np.ndarray:
        return array if len(self.inputs) == array.shape[1] else array[:, self.inputs]

    def scale(self, features: np.ndarray) -> Tensor:
        """Convert (n_windows, n_inputs, n_features) features into the (n_windows, n_columns) scaled ones in use."""
        return self.network.regression.scale(torch.from_numpy(self._used(features)))

    @torch.no_grad()
    def answer(self, dataset: Dataset, rows: np.ndarray, without: int | None = None) -> tuple[Tensor, Tensor]:
        """Answer the windows of these rows, if need be without one of the inputs.

        Returns:
            The uncalibrated (n_paths, n_rows, 2 horizons, 7) log-probabilities, and the (n_paths, n_rows, 2, 2) shapes.
        """
        network, history = self.network, self.features.history_cells
        dead = self.inputs.index(without) + 1 if without in self.inputs else 0
        size, parts = max(_CHUNK_VALUES // (history * len(dataset.inputs)), 1), []
        for chunk in np.split(rows, range(size, len(rows), size)):
            windows = self._used(dataset.windows(chunk, history))
            given = graph_inputs(self.features, windows, np.full(len(chunk), dead), joined=bool(network.deep))
            features, *others = map(torch.from_numpy, given.values())
            parts.append(network.answers(network.regression.scale(features), *others))
        log_probabilities, shapes = zip(*parts, strict=True)
        return torch.cat(log_probabilities, dim=1), torch.cat(shapes, dim=1)

    def classify(self, dataset: Dataset, rows: np.ndarray, without: int | None = None) -> np.ndarray:
        """Return the (n_rows, 2) trends. Until the network is calibrated, its paths have equal shares."""
        return self.network.blend(*self.answer(dataset, rows, without))[0].argmax(dim=-1).numpy() + 1

    def influence(self, features: np.ndarray) -> list[float]:
        """Return each of its inputs' share of the estimated changes, in percent."""
        pushes = self.network.regression.influence(self.scale(features), torch.zeros(len(features)).long()).abs()
        return (100 * pushes.sum(dim=0) / (pushes.sum() + 1e-30)).tolist()


class Prepared(NamedTuple):
    """A sample after all the steps that no network's settings change. See `fit_regression`."""

    sample: Sample
    inputs: list[int]
    regression: Regression
    scaled: Tensor
    estimates: Tensor


def prepare(sample: Sample, recipe: Recipe, required: Collection[int] = ()) -> Prepared:
    """Drop outliers, select inputs, among them those at the `required` positions, and fit the regression."""
    if (sample.trends[:, NOW] > 0).sum() < 2 * CLASSES:
        raise CztrendError("too little data is left to train on once a part is held out; add logs")
    if recipe.outliers == "box-plot":
        sample = inside_whiskers(sample)
    inputs = select_inputs(sample, recipe, required)
    if len(inputs) < sample.features.shape[1]:
        sample = sample._replace(features=sample.features[:, inputs])
    return Prepared(sample, inputs, *fit_regression(sample, levels=recipe.levels))


def fit_shallow(data: Prepared, recipe: Recipe, features: Features, seed: int) -> Fitted:
    """Return a network with only the path that works on the features: the linear one, or the paper's model."""
    sample, generator = data.sample, torch.Generator().manual_seed(seed)
    path = (
        fit_paper_path(sample, data.scaled, recipe, generator)
        if recipe.name == "paper"
        else fit_linear_path(sample, data.estimates, recipe, generator)
    )
    return Fitted(Network(data.regression, [path], sample.unit), features, data.inputs)


def deepen(fitted: Fitted, sampler: Sampler, train: np.ndarray, recipe: Recipe, seed: int, *, levels: bool) -> Fitted:
    """Return the network with a deep path added, which is fitted to the rows in the (n_cells,) mask `train`."""
    network, deep = fitted.network, DeepTraining(sampler, train, fitted.inputs, recipe, seed).fit(levels=levels)
    return Fitted(Network(network.regression, [*network.paths, deep], sampler.unit), fitted.features, fitted.inputs)
