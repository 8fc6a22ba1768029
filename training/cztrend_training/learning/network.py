"""The whole model, as it is exported: features and cells in; probabilities and residuals out."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from cztrend.model.card import Card
from cztrend.model.features import Features
from cztrend.model.trends import CLASSES
from cztrend_training.data.truth import SLOPE
from cztrend_training.learning.calibration import Blend
from cztrend_training.learning.crosscheck import Checker, checked_features
from cztrend_training.learning.deep import DeepPath
from cztrend_training.learning.linear import Regression


class Network(nn.Module):
    """The regression, the paths to the classes, and their calibration. Training may add a cross-check.

    The methods take what `cztrend.model.session.graph_inputs` gives. Only a deep path needs `cells` and `ends`.
    The slopes and curvatures are in `unit`.
    """

    def __init__(self, regression: Regression, paths: Sequence[nn.Module], unit: float) -> None:
        super().__init__()
        self.regression, self.paths, self.blend = regression, nn.ModuleList(paths), Blend(len(paths))
        self.checker: Checker | None = None
        # The change over a window, from u = -1 to 1, is twice the slope.
        self.unit = nn.Buffer(torch.tensor(2 * unit, dtype=torch.float32))

    @classmethod
    def blank(cls, card: Card, paths: Sequence[nn.Module]) -> "Network":
        """Return a network to load a checkpoint into."""
        features, n_inputs = Features.of(card), len(card.inputs)
        network = cls(Regression(n_inputs, features.count), paths, 1.0)
        if card.cross_check:
            network.checker = Checker(n_inputs, features.count, checked_features(features, levels=card.uses_levels))
        return network.requires_grad_(False)

    @property
    def deep(self) -> DeepPath | None:
        """The deep path, if there is one."""
        return last if isinstance(last := self.paths[-1], DeepPath) else None

    def answers(self, scaled: Tensor, dead: Tensor, *joined: Tensor) -> tuple[Tensor, Tensor]:
        """Return (n_paths, n_windows, 2 horizons, 7) log-probabilities, and (n_paths, n_windows, 2, 2) shapes."""
        estimate, n_paths = self.regression.estimate(scaled, dead), len(self.paths)
        by_path = [path(*joined) if path is self.deep else path(scaled, estimate, dead) for path in self.paths]
        # All paths have the same head, and the graph is smaller with one copy of it.
        head = cast(nn.Module, self.paths[0].head)
        log_probabilities, shapes = head(*map(torch.cat, zip(*by_path, strict=True)))
        return log_probabilities.reshape(n_paths, -1, 2, CLASSES), shapes.reshape(n_paths, -1, 2, 2)

    def forward(self, features: Tensor, dead: Tensor, *joined: Tensor) -> tuple[Tensor, ...]:
        """Return the outputs that `Card.outputs` names; `cztrend.model.session.Outputs` has their shapes."""
        scaled = self.regression.scale(features)
        probabilities, shapes = self.blend(*self.answers(scaled, dead, *joined))
        outputs = [probabilities, shapes[..., SLOPE] * self.unit, self.regression.influence(scaled, dead) * self.unit]
        if self.checker:
            outputs.append(self.checker(scaled, self.regression.slope_shifts(scaled), dead))
        return tuple(outputs)
