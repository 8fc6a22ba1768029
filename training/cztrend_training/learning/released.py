"""The network of checkpoint formats 1 and 2, as far as exporting it needs. Nothing is trained with it.

In place of today's paths it had several DBNs side by side, its members, along the first axis of their tensors.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from cztrend.model.card import Card
from cztrend.model.features import RAW, Features
from cztrend.model.value_migration import value_from_tensors
from cztrend_training.learning.heads import RuleHead, softmax_head
from cztrend_training.learning.layers import dead_flags
from cztrend_training.learning.network import Network

# Format 1 named no parts. They followed from the recipe's name.
_PARTS = {
    "fused": {"scaler": "standard", "sae_input": "all", "activation": "silu", "head": "rule"},
    "paper": {"scaler": "min-max", "sae_input": "raw", "activation": "sigmoid", "head": "softmax"},
}


def released_network(tensors: dict[str, Tensor], recipe: dict[str, Any], card: Card) -> Network:
    """Return the network of a checkpoint's `tensors` and its `recipe` as JSON. The value moves into the `card`."""
    recipe = _PARTS[recipe["name"]] | {"estimate": any(member["estimate"] for member in recipe["members"])} | recipe
    network = Network.blank(card, [_Member(tensors, recipe, card, i) for i in range(len(recipe["members"]))])
    network.load_state_dict({name.replace("fusion.", "regression."): t for name, t in tensors.items()}, strict=False)
    if card.value:
        card.value_model = value_from_tensors(
            lambda name, *shape: tensors[name].numpy().reshape(shape), card, card.value.half_width
        )
    return network


class _Member(nn.Module):
    """One DBN, with the SAE and the weighted fusion below it."""

    def __init__(self, tensors: dict[str, Tensor], recipe: dict[str, Any], card: Card, position: int) -> None:
        super().__init__()

        def layers(part: str, count: int) -> list[tuple[Tensor, Tensor]]:
            return [(tensors[f"{part}.weights.{i}"], tensors[f"{part}.biases.{i}"]) for i in range(count)]

        self._recipe, member = recipe, recipe["members"][position]
        self._n_features, self._flags = Features.of(card).count, dead_flags(len(card.inputs))
        self._in_use = 1 - dead_flags(len(card.inputs), self._n_features)
        self._offset, self._weights = tensors["fusion.offset"], tensors["fusion.weights"]
        self._sae = layers("fusion.sae", len(recipe["sae_layers"]))
        of_all_members = layers("dbn", len(recipe["dbn_layers"]) + 1)
        self._dbn = [(weight[position], bias[position]) for weight, bias in of_all_members]
        self.head = RuleHead(float(tensors["dbn.deadband"])) if recipe["head"] == "rule" else softmax_head
        self._is_guided = float(member["estimate"] or recipe["head"] == "softmax")
        first_weights = self._dbn[0][0]  # format 1 kept weights for what a member does not see
        first_weights[: len(self._weights)] *= member["features"]
        first_weights[-4:] *= member["estimate"] or not recipe["estimate"]

    def forward(self, scaled: Tensor, estimate: Tensor, dead: Tensor) -> tuple[Tensor, Tensor]:
        recipe = self._recipe
        levels = (scaled.asinh() if recipe["scaler"] == "standard" else scaled) * self._in_use[dead]
        if self._sae:
            code = levels[:, RAW :: self._n_features] if recipe["sae_input"] == "raw" else levels
            for weight, bias in self._sae:
                code = torch.sigmoid(code @ weight + bias)
            levels = torch.cat((levels, code), dim=1)
        visible = [(levels - self._offset) * self._weights]
        visible += [self._flags[dead]] if recipe["dead_share"] else []
        visible += [3 * estimate.asinh()] if recipe["estimate"] else []

        x, (*hidden, (top_weight, top_bias)) = torch.cat(visible, dim=1), self._dbn
        for weight, bias in hidden:
            x = getattr(functional, recipe["activation"])(x @ weight + bias)
        return x @ top_weight + top_bias, estimate * self._is_guided
