"""What every HTML page shares: the templates and the colours."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jinja2
import numpy as np

from cztrend.model.trends import WORDS
from cztrend.times import format_duration, format_stamp
from cztrend_training.report.svg import BOX

# By trend code: blues fall and reds rise, and the darker the faster. Both stay apart for the colour-blind.
COLOURS = ("#e4e4e4", "#8ec6ec", "#2f7fc1", "#12306b", "#8d9396", "#8c1616", "#e4572e", "#f7b267")
BLACK, GREY, RED, ORANGE = "#1d2327", "#b9bec1", "#b3261e", "#d97400"
NAVY, BLUE, PALE_BLUE = "#12306b", "#2f7fc1", "#b2d0ea"
# The classes of an answer's box, the most urgent first: red, amber, grey and green.
TONES = ("unfit", "warning", "unknown", "fit")


class Headline(NamedTuple):
    """The answer that a summary and its page begin with."""

    title: str
    tone: str  # of TONES
    reasons: list[str]


def number(value: float, digits: int = 4) -> str:
    """So many significant digits, without an exponent."""
    return np.format_float_positional(value, precision=digits, fractional=False, unique=False, trim="-")


def listed(names: Sequence[str], word: str = "and", most: int = 5) -> str:
    """Names as words in a sentence: "a, b and c". Beyond `most`, the rest are counted."""
    shown = [*names[: most - 1], f"{len(names) - most + 1} more"] if len(names) > most else names
    return f" {word} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, ""),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters.update(
    one="{:.1f}".format, count="{:,}".format, number=number, duration=format_duration, stamp=format_stamp
)
_ENVIRONMENT.globals.update(colours=COLOURS, words=WORDS, BOX=BOX)


def render(template: str, **values: Any) -> str:
    """Fill a template of this package. Every value is escaped, so a user's text stays text."""
    return _ENVIRONMENT.get_template(template).render(values)
