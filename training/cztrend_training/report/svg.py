"""Charts as data. The macros in charts.html.j2 draw them in SVG.

A plotting library takes a tenth of a second for each chart, and a page may have hundreds. Also, these charts stretch
to any width while their text keeps its size.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cztrend.ticks import round_ticks
from cztrend_training.logs.spans import spans

BOX = 2000  # the width and the height of the box that paths are drawn in
STRIP_HEIGHT = 20
_MOST_COLUMNS = 500  # of a band or a line


class Axis(NamedTuple):
    """The range of values that a chart shows."""

    low: float
    high: float

    @classmethod
    def around(cls, values: np.ndarray) -> "Axis":
        """Return an axis that holds all the finite values with a margin."""
        finite = values[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
        margin = 0.05 * (high - low) or 0.01 * abs(high) or 1.0
        return cls(low - margin, high + margin)

    def shares(self, values: np.ndarray) -> np.ndarray:
        """Return how far along the axis each value lies, from 0 to 1."""
        return ((values - self.low) / (self.high - self.low)).clip(0, 1)

    def ticks(self, count: int) -> list[tuple[float, str]]:
        """Return about `count` marks at round values: how far along each lies in percent, and its label."""
        step, decimals = round_ticks((self.high - self.low) / count)
        values = step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(round(100 * float(self.shares(value)), 2), f"{value:.{decimals}f}") for value in values]


class Layer(NamedTuple):
    """Points that are joined in order. NaN lifts the pen, and an infinite value is the chart's edge."""

    style: str  # a class of base.html.j2: "area", "line", "dashes", "dots" or "big-dots"
    x: np.ndarray  # (n_points,)
    y: np.ndarray  # (n_points,)
    colour: str
    label: str = ""  # in the legend


def band(x: np.ndarray, low: np.ndarray, high: np.ndarray, colour: str, label: str = "") -> Layer:
    """Return the area between two series over a rising `x`. Very close points merge, and no extreme is lost."""
    starts = np.flatnonzero(np.diff(x // (x.max(initial=0) / _MOST_COLUMNS or 1), prepend=np.nan))
    bottom = np.column_stack((x[starts], np.fmin.reduceat(low, starts)))
    top = np.column_stack((x[starts], np.fmax.reduceat(high, starts)))
    lift = np.full((1, 2), np.nan)
    outlines = [np.vstack((top[part], bottom[part][::-1], lift)) for part in spans(np.isfinite(bottom + top)[:, 1])]
    outline = np.vstack([lift, *outlines])
    return Layer("area", outline[:, 0], outline[:, 1], colour, label)


def line(x: np.ndarray, y: np.ndarray, colour: str, label: str = "") -> Layer:
    """Return a line over a rising `x`."""
    return band(x, y, y, colour, label)._replace(style="line")


def dots(x: np.ndarray, y: np.ndarray, colour: str, label: str = "", *, style: str = "dots") -> Layer:
    """Return points that are not joined."""
    return Layer(style, _in_turn(x, np.nan), _in_turn(y, np.nan), colour, label)


def boxes(x: tuple[ArrayLike, ArrayLike], y: tuple[ArrayLike, ArrayLike], colour: str, label: str = "") -> Layer:
    """Return rectangles. `x` holds their left and right sides, and `y` their lower and upper ones."""
    left, right, low, high = np.broadcast_arrays(*x, *y)
    corners = _in_turn(left, right, right, left, np.nan), _in_turn(low, low, high, high, np.nan)
    return Layer("area", *corners, colour, label)


def strip(edges: np.ndarray, is_coloured: np.ndarray, colour: str) -> Layer:
    """Return boxes of full height over the (n,) cells that are chosen. They lie between (n + 1,) `edges`."""
    parts = spans(is_coloured)
    left, right = [edges[part.start] for part in parts], [edges[part.stop] for part in parts]
    return boxes((left, right), (-np.inf, np.inf), colour)


def _in_turn(*columns: ArrayLike) -> np.ndarray:
    """Return the first value of each column, then the second of each, and so on. A single value repeats."""
    return np.stack(np.broadcast_arrays(*columns), axis=-1).ravel()


class Panel:
    """Layers on one vertical axis, the last on top. Without a finite value it is a strip, and shows no scale."""

    def __init__(self, title: str, layers: Sequence[Layer], height: int = 130) -> None:
        self.title, self.height = title, height
        self.layers = [layer for layer in layers if not np.isnan(layer.x + layer.y).all()]
        values = np.concatenate([layer.y for layer in layers])
        self._axis = Axis.around(values)
        self.ticks = self._axis.ticks(max(height // 22, 5)) if np.isfinite(values).any() else []

    def path(self, layer: Layer, along: Axis) -> str:
        """Return a layer's SVG path. The closing `h0` makes a lone point visible."""
        points = BOX * np.column_stack((along.shares(layer.x), 1 - self._axis.shares(layer.y)))
        numbers = np.nan_to_num(points).round().astype(int).tolist()
        pieces = (numbers[part] for part in spans(np.isfinite(points).all(axis=1)))
        return "".join("M" + " ".join(f"{x} {y}" for x, y in piece) + "h0" for piece in pieces)


class Chart(NamedTuple):
    """Panels above one horizontal axis."""

    panels: list[Panel]
    along: Axis
    label: str
    marks: int = 7  # about so many, on that axis
