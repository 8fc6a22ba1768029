"""Small pieces that every torch part here shares. All randomness comes from a generator passed in."""

import math

import torch
from torch import Tensor

BATCH = 128


def initial(*shape: int, generator: torch.Generator) -> Tensor:
    """Weights whose last two axes are fan-in and fan-out."""
    return (torch.rand(shape, generator=generator) * 2 - 1) / math.sqrt(shape[-2])


def batch_rows(count: int, generator: torch.Generator) -> Tensor:
    return torch.randint(count, (BATCH,), generator=generator)
