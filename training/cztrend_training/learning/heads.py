"""Turn a DBN's top layer into classes, by a soft form of the labelling rule or by a softmax."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cztrend.model.trends import CLASSES
from cztrend_training.data.labels import LINEAR_RATIO

# The labelling rule as six yes-or-no questions. A row is a class: 1 for yes, -1 for no, 0 for not asked.
_RULE = torch.tensor(
    [
        # moves, rises, linear if rising, linear if falling, convex if rising, convex if falling
        (1, -1, 0, -1, 0, 1),
        (1, -1, 0, 1, 0, 0),
        (1, -1, 0, -1, 0, -1),
        (-1, 0, 0, 0, 0, 0),
        (1, 1, -1, 0, 1, 0),
        (1, 1, 1, 0, 0, 0),
        (1, 1, -1, 0, -1, 0),
    ]
)
_QUESTIONS = 6
# From the log-losses of each yes, and then of each no, to the classes' log-probabilities.
_TO_CLASSES = -torch.cat((_RULE == 1, _RULE == -1), dim=1).T.float()
# How sharply each question is answered before any training, and how far training may change that (as a log).
_SHARPNESS, _LOG_SHARPENING = torch.tensor([6.0, 6, 12, 12, 12, 12]), (-6.0, 2.0)
# Each question's margin, which is positive for yes, as a weighted sum.
_MARGINS = _SHARPNESS * torch.tensor(
    [
        (1, 0, 0, 0, 0, 0),  # of the swing beyond the dead band
        (0, 1, 0, 0, 0, 0),  # the slope
        (0, 0, 0, 0, 1, 1),  # the curvature
        (0, 0, LINEAR_RATIO, LINEAR_RATIO, 0, 0),  # the slope's size
        (0, 0, -1, -1, 0, 0),  # the curvature's size
    ]
)


class RuleHead(nn.Module):
    """Take the slope and the curvature from the top layer, and how sharply to answer each of the rule's questions.

    `deadband` is in the unit of the slope and the curvature.
    """

    WIDTH = 2 * (2 + 2 * _QUESTIONS)

    def __init__(self, deadband: float) -> None:
        super().__init__()
        self.deadband = nn.Buffer(torch.tensor(deadband, dtype=torch.float32))

    def forward(self, top: Tensor, estimate: Tensor) -> tuple[Tensor, Tensor]:
        """Return (n_windows, 2 horizons, 7) log-probabilities, and the (n_windows, 2, 2) slopes and curvatures.

        `top` is (n_windows, WIDTH). It corrects the (n_windows, 4) `estimate` of both horizons' slope and curvature.
        """
        correction, sharpening, lean = top.reshape(-1, 2, self.WIDTH // 2).split([2, _QUESTIONS, _QUESTIONS], dim=2)
        shapes = correction + estimate.reshape(-1, 2, 2)
        sizes = shapes.abs()
        swing = _swing(sizes[..., 0], sizes[..., 1])  # onnxruntime is slow on a last axis of length 1
        terms = torch.cat(((swing - self.deadband)[..., None], shapes, sizes), dim=2)
        margins = terms @ _MARGINS / (swing + 0.5)[..., None]
        log_odds = margins * sharpening.clamp(*_LOG_SHARPENING).exp() + lean
        loss_of_no = functional.softplus(log_odds)
        return torch.cat((loss_of_no - log_odds, loss_of_no), dim=2) @ _TO_CLASSES, shapes


def softmax_head(top: Tensor, estimate: Tensor) -> tuple[Tensor, Tensor]:
    """Return what `RuleHead` does, for a top layer with an output for each class. The `estimate` stays as it is."""
    return top.reshape(-1, 2, CLASSES).log_softmax(dim=2), estimate.reshape(-1, 2, 2)


def _swing(slope: Tensor, curvature: Tensor) -> Tensor:
    """Return a parabola's swing, from those two sizes: end to end, or from its turning point if that lies inside."""
    inside = (2 * curvature - slope).clamp(min=0)
    return 2 * slope + inside * inside / (4 * curvature + 1e-6)
