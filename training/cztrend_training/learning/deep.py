"""The deep path: a convolutional SAE, pre-trained with no target, and a DBN on its code."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cztrend.model.features import Features
from cztrend_training.learning.dbn import Dbn, TrendLoss
from cztrend_training.learning.encoder import SIGNALS, Encoder, Signals
from cztrend_training.learning.heads import RuleHead
from cztrend_training.learning.layers import Dense, Noise, dead_flags, draw_dead, minimise, scarcity
from cztrend_training.learning.recipes import Recipe
from cztrend_training.learning.sample import Sampler

# A batch is made of pieces of this many windows, which share most of the encoder's work.
_PIECE = 64
_STATISTIC_PIECES = 256
# This share of the pieces begins with a padded history, as after a start of the runtime.
_RESTART_SHARE = 0.1
# The autoencoder rebuilds the signals as they were, are and will be, this many looks apart.
_REBUILT_LOOKS = 10
# Fine-tuning also asks how the target has moved within the last so many looks. That tells the encoder far more
# precisely than a window's slope when each move came.
_MOVE_LOOKS, _MOVE_WEIGHT = np.array([1, 3, 8]), 12.0


class DeepPath(nn.Module):
    """The classes that the SAE and the DBN read from the cells of `n_inputs` inputs."""

    def __init__(
        self, recipe: Recipe, n_inputs: int, features: Features, generator: torch.Generator, deadband: float = 0.0
    ) -> None:
        super().__init__()
        sizes = [(SIGNALS + 1) * n_inputs, *recipe.sae_layers]
        self.signals, self.encoder = Signals(n_inputs), Encoder(sizes, features, generator)
        self.dbn, self.head = Dbn([sizes[-1], *recipe.dbn_layers, RuleHead.WIDTH], generator), RuleHead(deadband)
        self.shortcut = Dense(sizes[-1], 4, generator)  # straight to the slopes and curvatures
        for layer in (self.dbn.top, self.shortcut):
            layer.weight.data *= 0.1

    def top(self, code: Tensor) -> tuple[Tensor, Tensor]:
        """Return what `head` takes, for (n_windows, width) codes."""
        return self.dbn(code), self.shortcut(code)

    def forward(self, cells: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
        """Return the `top` of windows, as `cztrend.model.features.join_windows` gives them."""
        stride = self.encoder.stride
        code = self.encoder(self.signals(cells, stride), stride)
        return self.top(code[ends - self.encoder.reach * stride])


class DeepTraining:
    """Fits a deep path to these `inputs`, on the rows in the (n_cells,) mask `train`.

    It learns from real labels only. Pseudo-labels from the linear dynamics hold nothing that the linear path lacks.
    """

    def __init__(self, sampler: Sampler, train: np.ndarray, inputs: Sequence[int], recipe: Recipe, seed: int) -> None:
        self._sampler, self._inputs, self._recipe, dataset = sampler, inputs, recipe, sampler.dataset
        self._generator, self._rng = torch.Generator().manual_seed(seed), np.random.default_rng(seed)
        self._noise, deadband = Noise(self._generator), dataset.truth.deadband / sampler.unit
        self._path = DeepPath(recipe, len(inputs), sampler.features, self._generator, deadband)
        self._has_label = train & sampler.has_label
        self._ready, self._labelled = np.flatnonzero(train & sampler.ready), np.flatnonzero(self._has_label)
        self._scarcity = scarcity(len(self._labelled) / self._path.encoder.stride)
        self._stops = np.array([stretch.stop for stretch in dataset.stretches])

    def fit(self, *, levels: bool) -> DeepPath:
        """Pre-train the SAE and the RBMs on all rows, and fine-tune everything on those with a label."""
        self._path.signals.fit(self._draw(self._ready, _STATISTIC_PIECES)[0], levels=levels)
        self._pretrain()
        with torch.no_grad():
            codes = self._encode(self._draw(self._ready, _STATISTIC_PIECES // 4)[0], dead_share=0)
        self._path.dbn.pretrain(codes, self._recipe, self._generator)
        self._fine_tune()
        return self._path.requires_grad_(False)

    def _draw(self, anchors: np.ndarray, count: int = 0) -> tuple[Tensor, np.ndarray, np.ndarray]:
        """Draw a batch, or `count` pieces. Each lies within one stretch, and holds one of the rows `anchors`.

        Returns:
            The (reach + _PIECE, count, n_inputs) cells; each window's row, as (_PIECE * count,); and whether it
            counts, which it does not past the end of a short stretch.
        """
        dataset, warm_up, stride = self._sampler.dataset, self._sampler.warm_up_cells, self._path.encoder.stride
        rows = self._rng.choice(anchors, count or max(self._recipe.batch // _PIECE, 1))
        start, stop = rows - dataset.age[rows] + 1, self._stops[self._stops.searchsorted(rows, "right")]
        first = np.minimum(rows - stride * self._rng.integers(_PIECE, size=len(rows)), stop - 1 - stride * (_PIECE - 1))
        first = np.maximum(first, start + warm_up - 1)
        start = np.where(self._rng.random(len(rows)) < _RESTART_SHARE, first - warm_up + 1, start)
        looks = first + stride * np.arange(-self._path.encoder.reach, _PIECE)[:, None]
        rows = looks.clip(start, stop - 1)
        cells = torch.from_numpy(dataset.cells[rows[..., None], self._inputs])
        return cells, rows[-_PIECE:].ravel(), (looks[-_PIECE:] < stop).ravel()

    def _encode(self, cells: Tensor, dead_share: float) -> Tensor:
        """Return the windows' codes, with dead inputs, noise, an offset on each level, and Gaussian dropout."""
        path, recipe, noise, (_, count, n_inputs) = self._path, self._recipe, self._noise.like, cells.shape
        dead = draw_dead(n_inputs, count, dead_share, self._generator)
        signals = path.signals(cells.masked_fill(dead_flags(n_inputs)[dead] > 0, torch.nan), 1)
        spread = functional.pad((path.signals.gain != 0) * recipe.noise * self._scarcity**0.25, (0, n_inputs))
        is_level = torch.arange(len(spread)) < n_inputs
        signals += spread * (noise(signals) + noise(signals[0]) * is_level)
        return path.encoder(signals.flatten(0, 1), count, lambda x: x * (1 + recipe.dropout * noise(x)))

    def _pretrain(self) -> None:
        """Train the encoder as a denoising autoencoder, which often has to rebuild an input that it does not see."""
        path, recipe, n_signals, apart = self._path, self._recipe, len(self._path.signals.gain), _REBUILT_LOOKS
        decoder = Dense(recipe.sae_layers[-1], 3 * n_signals, self._generator)

        def loss() -> Tensor:
            cells = self._draw(self._ready)[0]
            clean = path.signals(cells, 1)[-_PIECE - apart :, :, :n_signals]
            wanted = torch.cat((clean[: -2 * apart], clean[apart:-apart], clean[2 * apart :]), dim=-1).flatten(0, 1)
            return functional.mse_loss(decoder(self._encode(cells, dead_share=0.5)[: len(wanted)]), wanted)

        minimise(loss, [*path.encoder.parameters(), *decoder.parameters()], recipe.sae_steps, recipe.sae_rate)

    def _fine_tune(self) -> None:
        path, recipe, truth = self._path, self._recipe, self._sampler.dataset.truth
        loss_of = TrendLoss(torch.tensor(truth.trends[self._labelled]).long(), recipe)
        to_moves = Dense(recipe.sae_layers[-1], len(_MOVE_LOOKS), self._generator)
        usual_moves = self._moves(self._labelled).std(axis=0) + 1e-30

        def loss() -> Tensor:
            cells, rows, counts = self._draw(self._labelled)
            code, is_known = self._encode(cells, recipe.dead_share), torch.tensor(counts & self._has_label[rows])
            trends = torch.tensor(truth.trends[rows]).long() * is_known[:, None]
            shapes = torch.tensor(np.nan_to_num(truth.shapes[rows]) / self._sampler.unit).float()
            moves = torch.tensor(self._moves(rows) / usual_moves).float().asinh()
            misses = functional.smooth_l1_loss(to_moves(code), moves, beta=0.1, reduction="none").mean(dim=1)
            return loss_of(path.head(*path.top(code)), trends, shapes) + _MOVE_WEIGHT * (misses * is_known).mean()

        steps = round(recipe.steps / self._scarcity**0.5)
        minimise(loss, [*path.parameters(), *to_moves.parameters()], steps, recipe.rate, recipe.weight_decay)

    def _moves(self, rows: np.ndarray) -> np.ndarray:
        """Return (n_rows, 3): how far the target has moved within each of _MOVE_LOOKS."""
        target, earlier = self._sampler.dataset.truth.target, rows[:, None] - _MOVE_LOOKS * self._path.encoder.stride
        return np.nan_to_num(target[rows, None] - target.take(earlier, mode="clip"))
