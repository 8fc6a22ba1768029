"""Mix the paths, and make the mixture's confidence true."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from cztrend.model.trends import STABLE

_FLOOR = 1e-4  # no class is ever called impossible
# A slight pull toward changing nothing, which matters only where there is little data.
_PULL = 1e-3
_ITERATIONS = 20
# In the mixture's fit a class counts by its frequency to minus this power, for each horizon. Without that, a forecast
# that nearly always says "stable" would get most of the say.
_BALANCE = (0.0, 0.25)


class Blend(nn.Module):
    """Each path gets a temperature and a share, for each horizon. Then the mixture's confidence is corrected.

    The methods take (n_paths, n_windows, 2 horizons, 7 classes) log-probabilities.
    """

    def __init__(self, n_paths: int) -> None:
        super().__init__()
        self.log_sharpness = nn.Parameter(torch.zeros(n_paths, 1, 2, 1))
        self.log_share = nn.Parameter(torch.zeros(n_paths, 1, 2, 1))
        self.correction = nn.Parameter(torch.zeros(3, 2, 1))

    def forward(self, log_probabilities: Tensor, shapes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (n_windows, 2 horizons, 7) probabilities, and the paths' (n_windows, 2, 2) mean shape."""
        return self._corrected(self._mixed(log_probabilities)), self._mean(shapes)

    def deep_shares(self) -> list[float]:
        """Return the second path's share in each horizon; nothing if there is only one path."""
        return [round(share, 3) for share in self.log_share.softmax(dim=0)[1:].ravel().tolist()]

    def _mean(self, by_path: Tensor) -> Tensor:
        return (self.log_share.softmax(dim=0) * by_path).sum(dim=0)

    def _mixed(self, log_probabilities: Tensor) -> Tensor:
        return self._mean((log_probabilities * self.log_sharpness.exp()).softmax(dim=3))

    def _corrected(self, mixed: Tensor) -> Tensor:
        """Apply one more temperature, so that the order of the classes stays.

        Training weighs rare classes up, which leaves "stable" too modest. So this one depends on the answer.
        """
        always, by_confidence, by_stable = self.correction
        confidence, stable = mixed.amax(dim=2, keepdim=True), mixed[..., STABLE - 1 : STABLE]
        sharpness = (always + by_confidence * confidence + by_stable * stable).exp()
        return ((mixed + _FLOOR).log() * sharpness).softmax(dim=2)

    def fit(self, log_probabilities: Tensor, trends: Tensor) -> tuple[Tensor, Tensor]:
        """Fit to windows that the paths did not train on, whose true `trends` are (n_windows, 2 horizons) codes.

        Returns:
            Each horizon's log-loss before the correction, and its share of right answers.
        """
        truth, weights = (trends - 1)[..., None], torch.bincount(trends.ravel())[trends] ** -torch.tensor(_BALANCE)

        def class_losses() -> Tensor:
            of_truth = self._mixed(log_probabilities).gather(2, truth)[..., 0]
            return -(weights * (of_truth + _FLOOR).log()).sum(dim=0) / weights.sum(dim=0)

        _minimise([self.log_sharpness, self.log_share], class_losses)
        mixed = self._mixed(log_probabilities).detach()
        said = mixed.argmax(dim=2, keepdim=True)

        def confidence_losses() -> Tensor:
            confidence = self._corrected(mixed).gather(2, said)
            return -(torch.where(said == truth, confidence, 1 - confidence) + _FLOOR).log()

        _minimise([self.correction], confidence_losses)
        self.requires_grad_(False)
        return class_losses(), (said == truth).float().mean(dim=(0, 2))


def _minimise(parameters: list[nn.Parameter], losses: Callable[[], Tensor]) -> None:
    optimiser = torch.optim.LBFGS(parameters, max_iter=_ITERATIONS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        total = _PULL * sum(p.square().sum() for p in parameters) + losses().mean()
        total.backward()
        return total

    optimiser.step(loss)
