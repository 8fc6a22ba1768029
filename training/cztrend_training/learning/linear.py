"""The linear path: a ridge regression estimates the slope and the curvature, and a small DBN names their class."""

import torch
from torch import Tensor, nn

from cztrend.model.features import RAW
from cztrend_training.data.truth import NOW, SLOPE
from cztrend_training.learning.dbn import Dbn, TrendLoss
from cztrend_training.learning.heads import RuleHead
from cztrend_training.learning.layers import batch_rows, dead_flags, draw_dead, minimise, scarcity
from cztrend_training.learning.recipes import Recipe
from cztrend_training.learning.ridge import centre_and_gain, fit_ridge
from cztrend_training.learning.sample import Sample

# The slope and the curvature of two horizons.
_ESTIMATES = 4
# No training feature lies this many deviations out. The bound keeps a wild window's answer finite.
MAX_SCALED = 1e4
# The classifier has only the four estimates to learn from, so it is small, and needs no settings of its own.
_LAYERS, _MOST_STEPS, _BATCH, _RATE, _WEIGHT_DECAY = (32,), 400, 256, 0.012, 0.2
_ESTIMATE_GAIN = 3.0


class Regression(nn.Module):
    """The scaler and the ridge regression, for `n_inputs` inputs with `n_features` features each.

    Below, n_columns is n_inputs * n_features, and `dead` is (n_windows,): the input to do without, counted from 1,
    or 0 for none.
    """

    def __init__(self, n_inputs: int, n_features: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(n_inputs * n_features, dtype=torch.float64))
        self.gain = nn.Buffer(torch.ones(n_inputs * n_features, dtype=torch.float64))
        self.ridge = nn.Buffer(torch.zeros(n_inputs + 1, n_inputs * n_features, _ESTIMATES))
        self.intercept = nn.Buffer(torch.zeros(n_inputs + 1, _ESTIMATES))
        self._n_inputs, self._n_features = n_inputs, n_features
        self._one_hot = torch.eye(n_inputs + 1)[..., None]
        self._is_movement = torch.arange(n_inputs * n_features) % n_features != RAW

    def scale(self, features: Tensor) -> Tensor:
        """Return (n_windows, n_columns). The features are centred in float64, after which float32 is enough."""
        centred = features.reshape(-1, self._n_inputs * self._n_features) - self.centre
        return (centred * self.gain).float().clamp(-MAX_SCALED, MAX_SCALED)

    def estimate(self, scaled: Tensor, dead: Tensor) -> Tensor:
        """Return the (n_windows, 4) estimates that do without the `dead` inputs."""
        cases = dead.unique()  # nearly always one
        # Large weights of both signs cancel, so float32 sums would depend on their order.
        by_case = (scaled.double() @ self.ridge[cases].double()).float()
        return (by_case * self._one_hot[cases][:, dead]).sum(dim=0) + self.intercept[dead]

    def slope_shifts(self, scaled: Tensor) -> Tensor:
        """Return (n_windows, n_inputs): the estimated current slope, less the estimate without each input."""
        weights, intercept = self.ridge[..., SLOPE], self.intercept[:, SLOPE]
        return torch.addmm(intercept[0] - intercept[1:], scaled, (weights[0] - weights[1:]).T)

    def influence(self, scaled: Tensor, dead: Tensor) -> Tensor:
        """Return (n_windows, n_inputs): the share of the estimated current slope that comes from each movement."""
        pushes = scaled * (self.ridge[:, :, SLOPE] * self._is_movement)[dead]
        return pushes.reshape(-1, self._n_inputs, self._n_features).sum(dim=2)


def fit_regression(sample: Sample, *, levels: bool) -> tuple[Regression, Tensor, Tensor]:
    """Fit the scaler to all of the sample's windows, and the ridge regression to those with a label.

    Returns:
        The regression; the (n_windows, n_columns) scaled features; and the labelled windows' estimates as
        (n_inputs + 1, n_labelled, 4). Those come from inner folds, so they are as wrong as a new run's will be.
    """
    features, known = sample.features, sample.trends[:, NOW] > 0
    regression = Regression(*features.shape[1:])
    regression.centre[:], regression.gain[:] = (torch.tensor(part.ravel()) for part in centre_and_gain(features))
    scaled = torch.cat([regression.scale(part) for part in torch.from_numpy(features).split(256)])  # in the cache
    by_input = scaled.numpy().reshape(features.shape)
    weights, held_out = fit_ridge(by_input[known], sample.shapes[known], sample.trends[known], levels=levels)
    regression.ridge[:], regression.intercept[:] = torch.tensor(weights[:, :-1]), torch.tensor(weights[:, -1])
    return regression, scaled, torch.from_numpy(held_out)


class LinearPath(nn.Module):
    """The classes of the regression's estimate. It learns how sure to be of that, and corrects it a little."""

    def __init__(self, n_inputs: int, generator: torch.Generator, deadband: float = 0.0) -> None:
        super().__init__()
        self.head = RuleHead(deadband)
        self.dbn = Dbn([_ESTIMATES + n_inputs, *_LAYERS, RuleHead.WIDTH], generator)
        self._flags = dead_flags(n_inputs)
        nn.init.zeros_(self.dbn.top.weight)  # which gives the estimate's own answer

    def forward(self, _scaled: Tensor, estimate: Tensor, dead: Tensor) -> tuple[Tensor, Tensor]:
        """Return what `head` takes, for an (n_windows, 4) estimate that does without the `dead` inputs."""
        visible = torch.cat((_ESTIMATE_GAIN * estimate.asinh(), self._flags[dead]), dim=1)
        return self.dbn(visible), estimate


def fit_linear_path(sample: Sample, estimates: Tensor, recipe: Recipe, generator: torch.Generator) -> LinearPath:
    """Fit the path to the estimates that `fit_regression` gave for this sample."""
    known, n_inputs = sample.trends[:, NOW] > 0, len(estimates) - 1
    trends, shapes = torch.tensor(sample.trends[known]), torch.tensor(sample.shapes[known]).float()
    path, loss_of = LinearPath(n_inputs, generator, sample.deadband), TrendLoss(trends, recipe)

    def loss() -> Tensor:
        rows = batch_rows(len(trends), generator, _BATCH)
        dead = draw_dead(n_inputs, _BATCH, recipe.dead_share, generator)
        return loss_of(path.head(*path(None, estimates[dead, rows], dead)), trends[rows], shapes[rows])

    decay = _WEIGHT_DECAY * scarcity(len(trends))
    minimise(loss, path.parameters(), steps=min(recipe.steps, _MOST_STEPS), rate=_RATE, weight_decay=decay)
    return path.requires_grad_(False)
