"""The paper's own model, MF-SAE-DBN: raw, shallow and deep features, weighted by mutual information, into a DBN."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cztrend.model.features import RAW
from cztrend.model.trends import CLASSES
from cztrend_training.data.dataset import thin
from cztrend_training.data.truth import NOW
from cztrend_training.learning.dbn import Dbn, TrendLoss
from cztrend_training.learning.heads import softmax_head
from cztrend_training.learning.layers import Dense, batch_rows, dead_flags, minimise
from cztrend_training.learning.recipes import Recipe
from cztrend_training.learning.sample import Sample

_BINS, _INFORMATION_WINDOWS = 12, 4000


def pretrain_layer(encoder: nn.Module, x: Tensor, recipe: Recipe, generator: torch.Generator) -> Tensor:
    """Train one layer of the SAE (Eq. 1 to 3) on (n_windows, n_features) data from 0 to 1. Returns their code."""
    decoder = Dense(encoder(x[:1]).shape[1], x.shape[1], generator)
    decoder.bias.data = torch.logit(x.mean(dim=0), 1e-3)

    def loss() -> Tensor:
        batch = x[batch_rows(len(x), generator)]
        return functional.mse_loss(torch.sigmoid(decoder(encoder(batch))), batch)

    minimise(loss, [*encoder.parameters(), *decoder.parameters()], steps=recipe.sae_steps, rate=recipe.sae_rate)
    return encoder.requires_grad_(False)(x)


def fusion_weights(features: np.ndarray, trends: np.ndarray) -> np.ndarray:
    """Return Eq. 14's (n_features,) weights: each one's mutual information with the (n_windows, 2) trends.

    The paper's add up to 1, which leaves the DBN next to nothing to learn from. These have the same ratios, and
    the largest is 1.
    """
    from sklearn.metrics import mutual_info_score  # slow to import, and only this recipe needs it

    edges = np.quantile(features, np.arange(1, _BINS) / _BINS, axis=0, method="lower")
    bins = (features > edges[:, None]).sum(axis=0)
    gains = np.full(features.shape[1], 1e-12)
    for labels in trends.T:
        if labels.any():
            gains += [mutual_info_score(column, labels[labels > 0]) for column in bins[labels > 0].T]
    return gains / gains.max()


class PaperPath(nn.Module):
    """The paper's classifier, for `n_inputs` inputs with `n_features` features each."""

    def __init__(self, recipe: Recipe, n_inputs: int, n_features: int, generator: torch.Generator) -> None:
        super().__init__()
        self._n_features, n_columns, sizes = n_features, n_inputs * n_features, [n_inputs, *recipe.sae_layers]
        n_levels = n_columns + (sizes[-1] if recipe.sae_layers else 0)
        self.sae = nn.Sequential(*(nn.Sequential(Dense(m, n, generator), nn.Sigmoid()) for m, n in pairwise(sizes)))
        self.dbn = Dbn([n_levels, *recipe.dbn_layers, 2 * CLASSES], generator, binary=True)
        self.low, self.gain = nn.Buffer(torch.zeros(n_columns)), nn.Buffer(torch.ones(n_columns))
        self.weights = nn.Buffer(torch.ones(n_levels))
        self.head, self._in_use = softmax_head, 1 - dead_flags(n_inputs, n_features)

    def min_max(self, scaled: Tensor) -> Tensor:
        """Return the (n_windows, n_columns) features such that those of training lie from 0 to 1."""
        return (scaled - self.low) * self.gain

    def levels(self, scaled: Tensor) -> Tensor:
        """Return the (n_windows, n_levels) raw, shallow and deep features, unweighted."""
        x = self.min_max(scaled)
        return torch.cat((x, self.sae(x[:, RAW :: self._n_features])), dim=1) if len(self.sae) else x

    def forward(self, scaled: Tensor, estimate: Tensor, dead: Tensor) -> tuple[Tensor, Tensor]:
        """Return what `head` takes: the top layer, and the ridge `estimate`.

        A `dead` input's features count as their training means. Validation thus sees what each input is worth.
        """
        return self.dbn(self.levels(scaled * self._in_use[dead]) * self.weights), estimate


def fit_paper_path(sample: Sample, scaled: Tensor, recipe: Recipe, generator: torch.Generator) -> PaperPath:
    """Fit the path to the sample, whose (n_windows, n_columns) features are `scaled`."""
    n_inputs, n_features = sample.features.shape[1:]
    path, (low, high) = PaperPath(recipe, n_inputs, n_features, generator), scaled.aminmax(dim=0)
    path.low[:], path.gain[:] = low, torch.where(high > low, 1 / (high - low), 0)
    code = path.min_max(scaled)[:, RAW::n_features]
    for encoder in path.sae:
        code = pretrain_layer(encoder, code, recipe, generator)

    known = sample.trends[:, NOW] > 0
    scaled, trends = scaled[torch.from_numpy(known)], torch.tensor(sample.trends[known])
    levels, some = path.levels(scaled), thin(np.arange(len(trends)), _INFORMATION_WINDOWS)
    path.weights[:] = torch.tensor(fusion_weights(levels[some].numpy(), trends[some].numpy()))
    path.dbn.pretrain(levels * path.weights, recipe, generator)
    loss_of, no_shapes = TrendLoss(trends, recipe), torch.zeros(recipe.batch, 2, 2)

    def loss() -> Tensor:
        rows = batch_rows(len(trends), generator, recipe.batch)
        return loss_of(path.head(*path(scaled[rows], no_shapes, 0)), trends[rows], no_shapes)

    minimise(loss, path.dbn.parameters(), steps=recipe.steps, rate=recipe.rate, weight_decay=recipe.weight_decay)
    return path.requires_grad_(False)
