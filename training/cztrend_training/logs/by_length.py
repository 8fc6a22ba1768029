"""Place a target's points by the crystal's length, or by any other column that rises through a pull."""

from collections.abc import Sequence

import numpy as np

from cztrend.errors import CztrendError
from cztrend.units import conversion
from cztrend_training.logs.options import LogOptions
from cztrend_training.logs.reader import Log
from cztrend_training.logs.runs import Run, Series

# A column rises if it strays from its best rising fit by less than this share of its whole rise.
_MAX_WOBBLE = 0.02


def place_by_length(log: Log, runs: Sequence[Run], source: Log, piece: Run, name: str, options: LogOptions) -> Series:
    """Give each point of `name` in `piece` the time at which the column `options.join` reached its value.

    `runs` are one ingot of `log`, and `piece` is of `source`, the target's own files.
    """
    key, their_key = log.require(options.join, "--join"), source.require(options.join, "--join in --target-log")
    steps, reached = _rising_steps(runs, key)
    points = piece.matrix([their_key, name])[np.isfinite(piece.columns[name])]
    with_length = points[np.isfinite(points[:, 0])]
    lengths, values = np.unique(with_length, axis=0).T
    if len(repeated := lengths[1:][np.diff(lengths) == 0]):
        remedy = "keep one" if piece.numbered else "keep one, or give it an ingot column if it holds several ingots"
        raise CztrendError(f"{piece.name} has two values of {name} at a {key} of {repeated[0]:g}; {remedy}")
    units = source.units.get(their_key, ""), log.units.get(key, "")
    lengths = conversion(*units, key).apply(lengths)

    inside = (lengths >= steps[0]) & (lengths <= steps[-1])
    overlaps = inside.sum() >= max(min(3, (len(lengths) + 1) // 2), 1)
    # Lengths in cm, beside a log in mm, all fall into the ingot's first tenth.
    fits_tenfold = overlaps and 10 * lengths[-1] <= (1 + _MAX_WOBBLE) * steps[-1]
    if not overlaps or (fits_tenfold and not all(units) and "lengths" not in options.confirm):
        extent = f"goes from {lengths[0]:.6g} to {lengths[-1]:.6g}" if len(lengths) else "is empty"
        raise CztrendError(
            f"{key} in {piece.name} {extent}, and in {runs[0].name} from {steps[0]:.6g} to {steps[-1]:.6g}, as if in "
            f'another unit. State the unit in both files, like "{key} [mm]"'
            + (", or pass --confirm lengths if they are right" if overlaps else "")
        )
    skipped = {
        f"have no {key}": len(points) - len(with_length),
        "repeat another row": len(with_length) - len(lengths),
        f"lie beyond the {key} of {runs[0].name}": (~inside).sum(),
    }
    log.notes += [f"{piece.name}: {n} of {len(points)} points of {name} {why}" for why, n in skipped.items() if n]
    stamps, order = np.unique(np.interp(lengths[inside], steps, reached).round().astype(np.int64), return_index=True)
    return stamps, values[inside][order]


def _rising_steps(runs: Sequence[Run], key: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n_steps,) rising values of the column, with its noise taken out, and the time of each."""
    from scipy.optimize import isotonic_regression  # slow to import, and seldom needed

    times, levels = (np.concatenate(side) for side in zip(*(run.readings(key) for run in runs), strict=True))
    rising = isotonic_regression(levels).x if len(levels) > 1 else np.zeros(2)
    if rising[-1] == rising[0] or np.quantile(np.abs(levels - rising), 0.99) > _MAX_WOBBLE * (rising[-1] - rising[0]):
        raise CztrendError(
            f"{key} does not rise steadily in {runs[0].name}, so the join is ambiguous; --join another column"
        )
    steps, first, counts = np.unique(rising, return_index=True, return_counts=True)
    return steps, (times[first] + times[first + counts - 1]) / 2
