"""The whole model, as it is exported: features in, calibrated probabilities out."""

import torch
from torch import Tensor, nn

from cztrend_training.learning.dbn import Dbn
from cztrend_training.learning.fusion import Fusion
from cztrend_training.learning.recipes import Recipe


class Blend(nn.Module):
    """Calibration: a temperature and a share for each DBN and horizon."""

    def __init__(self, members: int) -> None:
        super().__init__()
        self.log_sharpness = nn.Parameter(torch.zeros(members, 1, 2, 1))
        self.log_share = nn.Parameter(torch.zeros(members, 1, 2, 1))

    def forward(self, log_probabilities: Tensor, shapes: Tensor) -> tuple[Tensor, Tensor]:
        shares = torch.softmax(self.log_share, dim=0)
        probabilities = torch.softmax(log_probabilities * self.log_sharpness.exp(), dim=-1)
        return (shares * probabilities).sum(dim=0), (shares * shapes).sum(dim=0)

    def fit(self, log_probabilities: Tensor, trends: Tensor) -> "Blend":
        """Maximise the likelihood of windows that the DBNs did not train on. All have both labels."""
        optimiser = torch.optim.LBFGS(self.parameters(), max_iter=30, line_search_fn="strong_wolfe")
        truth = (trends - 1).unsqueeze(-1)

        def loss() -> Tensor:
            optimiser.zero_grad()
            likelihood = self(log_probabilities, torch.zeros(1))[0].gather(-1, truth)
            # A slight pull toward plain averaging, which matters only where there is little data.
            total = 1e-3 * sum(p.square().sum() for p in self.parameters()) - (likelihood + 1e-4).log().mean()
            total.backward()
            return total

        optimiser.step(loss)
        return self.requires_grad_(False)


class Network(nn.Module):
    unit: Tensor

    def __init__(self, fusion: Fusion, dbn: Dbn, unit: float) -> None:
        super().__init__()
        self.fusion, self.dbn, self.blend = fusion, dbn, Blend(len(dbn.recipe.noise))
        # The change over a window, from u = -1 to 1, is twice the slope.
        self.register_buffer("unit", torch.tensor(2 * unit, dtype=torch.float32))

    @classmethod
    def blank(cls, recipe: Recipe, inputs: int, width: int) -> "Network":
        """A network to load a checkpoint into."""
        fusion = Fusion(recipe, inputs, width)
        return cls(fusion, Dbn(recipe, fusion.size), 1.0)

    def members(self, features: Tensor, dead: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each DBN's log-probabilities and shapes before calibration, and the inputs' influence."""
        fusion = self.fusion
        scaled = fusion.scale(features)
        estimate, influence = fusion.estimate(scaled, dead)
        fused = fusion.extend(fusion.weigh(fusion.levels(scaled, dead)), estimate, dead)
        log_probabilities, shapes = self.dbn(fused, estimate)
        return log_probabilities, shapes, influence

    def forward(self, features: Tensor, dead: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        log_probabilities, shapes, influence = self.members(features, dead)
        probabilities, shape = self.blend(log_probabilities, shapes)
        return probabilities, shape[:, :, 0] * self.unit, influence * self.unit
