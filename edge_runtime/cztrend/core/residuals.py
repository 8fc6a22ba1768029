"""Follow the cross-check over time, and name the input that disagrees with the others.

For each input the graph predicts the recent movement from that of all the others, and gives three residuals:

- `size`: how far the input is from its prediction, with more tolerance when the others move a lot;
- `shift`: how far, and which way, the input moves the estimated trend from where the others put it;
- `evidence`: how much less surprising the window is without the input. A fault raises the residuals of its
  neighbours too, but this one most for the input at fault.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cztrend.core.cells import Known
from cztrend.model.card import CrossCheck

SIZE, SHIFT, EVIDENCE = range(3)
# A slow drift stands out most as it begins. So an input that passed a limit stays suspect down to this share of it.
_WATCH_SHARE = 0.35
# A slow creep may stay under the limit. A lasting shift of this share of it is rare, but no proof. One of under
# a tenth of the dead band changes too few trends to matter.
_DOUBT_SHARE, _LEAST_DOUBTFUL_SHIFT = 0.55, 0.1
# Where only two inputs witness a move, their evidence is equal to within this factor.
_TIE = 1.1


def running_statistics(residuals: np.ndarray, spans: Sequence[int]) -> np.ndarray:
    """Average the size and the shift over each span, up to each cell.

    Args:
        residuals: (max(spans) + n_cells, 3, n_inputs), which begins with the cells before those wanted.
        spans: Lengths in cells.

    Returns:
        (n_cells, 2 * len(spans), n_inputs): the absolute means, span by span.
    """
    sums, longest = residuals[:, :EVIDENCE].cumsum(axis=0, dtype=float), max(spans)
    means = [(sums[longest:] - sums[longest - span : -span]) / span for span in spans]
    return np.abs(np.concatenate(means, axis=1))


def disagreement_of(statistics: np.ndarray, usual: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Return each input's worst statistic as (n_cells, n_inputs), on a scale from 0 (usual) through 1 (the limit).

    `statistics` is (n_cells, n_statistics, n_inputs). `usual` and `limits` broadcast against it.
    """
    return ((statistics - usual) / (limits - usual)).max(axis=1, initial=0.0)


class Outcome(NamedTuple):
    """What the cross-check makes of some cells."""

    suspects: dict[int, int]  # by row: the input that disagrees, counted from 0
    disagreement: np.ndarray  # (n_cells, n_inputs), from 0 (usual) through 1 (the limit); NaN where it is unchecked
    doubt: np.ndarray  # (n_cells, n_inputs): over 1, the input has long shifted the trend one way


class ResidualMonitor:
    """Follows one feed's cells. A gap in them clears no sensor, so it never restarts.

    Attributes:
        memory_cells: A suspect depends on the residuals of this many of the newest cells, and on `watch`.
        watch: (n_inputs,) for how many more cells the lower limit applies to each.
    """

    def __init__(self, settings: CrossCheck, history_cells: int) -> None:
        self.settings = settings
        # The errors of a short history stay in the running means for a while.
        self._settled = history_cells + max(settings.spans) // 2
        self._usual, self._limits = (np.array(table).transpose(0, 2, 1) for table in (settings.usual, settings.limits))
        self._doubt_limits = np.maximum(_DOUBT_SHARE * self._limits[:, -1], _LEAST_DOUBTFUL_SHIFT)
        self.memory_cells = max(settings.spans) + settings.watch_cells + settings.hold_cells
        n_inputs = self._usual.shape[2]
        self._kept = np.zeros((max(settings.spans), 3, n_inputs), np.float32)
        self.watch = np.zeros(n_inputs)
        self._blames = deque[tuple[int, float]](maxlen=settings.hold_cells)  # each cell's input, and its evidence

    def push(self, residuals: np.ndarray, known: np.ndarray, depths: np.ndarray, may_hide: np.ndarray) -> Outcome:
        """Take the next (n_cells, 3, n_inputs) residuals, which are 0 for a cell that has none.

        The (n_cells,) `known` and `depths` choose the limits: the worst `Known` in each cell's history, and how
        many cells of it are real. `may_hide` marks the inputs whose fault can stay under their own limits.
        """
        series, span = np.concatenate((self._kept, residuals)), len(self._kept)
        self._kept = series[len(residuals) :]
        statistics = running_statistics(series, self.settings.spans)
        tables = np.where(depths < self._settled, Known.ABSENT, known)
        disagreement = disagreement_of(statistics, self._usual[tables], self._limits[tables])
        # After a gap the running means are low for lack of cells. This one counts only the checked cells, if they
        # are not too few.
        checked = series[:, EVIDENCE].any(axis=1).cumsum()
        lasting = statistics[:, -1] * span / np.maximum(checked[span:] - checked[:-span], span / 3)[:, None]
        is_checked = residuals[:, EVIDENCE] > 0
        doubt = lasting / self._doubt_limits[known] * (residuals[:, SHIFT] != 0)
        outcome = Outcome({}, np.where(is_checked, disagreement, np.nan), doubt)
        if not (self._blames or (outcome.disagreement > 1).any() or self.watch.any()):
            return outcome
        # A cell's own evidence shows a new fault. Its mean shows an old one, which keeps others over their limits.
        sums = series[:, EVIDENCE].cumsum(axis=0, dtype=float)
        evidence = (residuals[:, EVIDENCE] + (sums[span:] - sums[:-span]) / span) * is_checked
        # A hidden fault pushes the others over their limits first. So an input that explains them as well takes over.
        evidence = np.where(may_hide, _TIE * evidence, evidence)
        explains = may_hide & (evidence == evidence.max(axis=1, keepdims=True))
        disagreement = np.where(explains, (disagreement * is_checked).max(axis=1, keepdims=True), disagreement)
        over_limit = is_checked & (disagreement > 1)
        lingers = is_checked & ((disagreement > _WATCH_SHARE) | (lasting > _WATCH_SHARE * self._limits[known, -1]))
        is_busy = True
        for row, is_alarm in enumerate(np.count_nonzero(over_limit, axis=1).tolist()):
            if is_alarm:
                # The watch is as long as the excess is large, so that a limit that was only just touched costs little.
                worst, longest = (residuals[row, EVIDENCE] * over_limit[row]).argmax(), self.settings.watch_cells
                self.watch[worst] = min(self.watch[worst] + longest * (disagreement[row, worst] - 1), longest)
            elif not is_busy:
                continue
            is_suspect = over_limit[row] | (lingers[row] & (self.watch > 0))
            if (suspect := self._blame(evidence[row] * is_suspect)) is not None:
                outcome.suspects[row] = suspect
            self.watch = np.maximum(self.watch - (doubt[row] <= 1), 0)  # its time does not run while it is in doubt
            is_busy = bool(self._blames or self.watch.any())
        return outcome

    def _blame(self, evidence: np.ndarray) -> int | None:
        """Blame the input with the most (n_inputs,) `evidence`. Give the one that was blamed most of late, if any."""
        self._blames.append((int(evidence.argmax()), float(evidence.max())))
        inputs, weights = zip(*self._blames, strict=True)
        totals = np.bincount(inputs, weights)
        if totals.any():
            return int(totals.argmax())
        self._blames.clear()
        return None
