"""The restricted Boltzmann machine (the paper's Eq. 4 to 7), trained by contrastive divergence."""

import torch
from torch import Tensor

from cztrend_training.learning.layers import batch_rows, initial


class Rbm:
    """Binary hidden units. The visible ones are binary too, or Gaussian with unit variance."""

    def __init__(self, visible: int, hidden: int, *, gaussian: bool, generator: torch.Generator) -> None:
        self._gaussian, self._generator = gaussian, generator
        self.weight = initial(visible, hidden, generator=generator)
        self.visible_bias, self.hidden_bias = torch.zeros(visible), torch.zeros(hidden)

    def hidden(self, visible: Tensor) -> Tensor:
        return torch.sigmoid(torch.addmm(self.hidden_bias, visible, self.weight))

    def visible(self, hidden: Tensor) -> Tensor:
        mean = torch.addmm(self.visible_bias, hidden, self.weight.T)
        return mean if self._gaussian else torch.sigmoid(mean)

    def _draw(self, probabilities: Tensor) -> Tensor:
        """NaN would make torch raise here. Divergence is reported once, after fine-tuning."""
        return torch.bernoulli(probabilities.nan_to_num(), generator=self._generator)

    def gradient(self, data: Tensor, gibbs_steps: int = 1) -> tuple[Tensor, Tensor, Tensor]:
        """The estimate of the log-likelihood's gradient for the weights, the visible and the hidden biases."""
        start = hidden = self.hidden(data)
        dream = data
        for _ in range(gibbs_steps):
            dream = self.visible(self._draw(hidden))
            if not self._gaussian:
                dream = self._draw(dream)
            hidden = self.hidden(dream)
        return (data.T @ start - dream.T @ hidden) / len(data), (data - dream).mean(dim=0), (start - hidden).mean(dim=0)

    def fit(self, data: Tensor, *, rate: float, steps: int) -> None:
        for _ in range(steps):
            gradients = self.gradient(data[batch_rows(len(data), self._generator)])
            for parameter, gradient in zip((self.weight, self.visible_bias, self.hidden_bias), gradients, strict=True):
                parameter.add_(gradient, alpha=rate)
