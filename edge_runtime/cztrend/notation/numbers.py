"""Read a number. The log reader applies these patterns to whole columns, so each suits both `re` and Polars."""

import math
import re
import unicodedata

from cztrend.units import Quantity, is_unit

# Text that is kept from a spreadsheet's eyes, as '-0.01, '12:40' or ="007". One of two groups holds it.
GUARDED = r"""^(?:'(.*?)'?|="(.*)")$"""
# A negative number as (1.5), as 1.5-, or with a dash or the minus sign of Unicode. One of three groups holds the rest.
OTHER_MINUS = r"^(?:[−–‐](.+)|\(([\d.,]+)\)|([\d.,]+)-)$"
# A space between thousands, or after the sign. The groups that match hold what stays.
INNER_SPACE = r"(\d)[ '’](\d{3})|^([-+]) +"
# By decimal mark: a number whose thousands are parted by the other mark.
MARKED_THOUSANDS = {
    ".": r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$",
    ",": r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$",
}
# By decimal mark: a number that has it where no thousands separator could stand.
SHOWS_MARK = {
    mark: rf"^[-+]?(?:(?:0?|[\d{other}]{{4,}})[{mark}]\d+|\d+[{mark}](?:\d\d?|\d{{4,}})|\d+[{mark}]\d+[eE][-+]?\d+)$"
    for mark, other in (".,", ",.")
}
DIGITS = r"[-+]?[\d.,]*\d(?:[eE][-+]?\d+|[dD][-+]?\d+\b)?"  # Fortran writes 1.5D+02
# What follows the number may be a unit; `is_unit` tells.
NUMBER_WITH_SUFFIX = rf"^(?P<number>{DIGITS}) ?(?P<unit>(?:1/|[^-+\d\s.,:/])\S{{0,11}}(?: [CFK])?)?$"


def parse_number(text: str, decimal: str = ".") -> float:
    """Read a number with the decimal mark "." or ",". Returns NaN if the text is no number.

    It may have thousands separators or another minus sign. With a unit after it, it is a `Quantity`.
    """
    text = re.sub(GUARDED, r"\1\2", unicodedata.normalize("NFKC", text.replace("º", "°")).strip())
    parts = re.match(NUMBER_WITH_SUFFIX, re.sub(INNER_SPACE, r"\1\2\3", re.sub(OTHER_MINUS, r"-\1\2\3", text)))
    if parts is None or (parts["unit"] and not is_unit(parts["unit"])):
        return math.nan
    digits = parts["number"]
    if re.match(MARKED_THOUSANDS[decimal], digits):
        digits = digits.replace("." if decimal == "," else ",", "")
    try:
        number = float(digits.replace(decimal, ".").lower().replace("d", "e"))
    except ValueError:
        return math.nan
    return Quantity(number, parts["unit"]) if parts["unit"] else number
