import math

import pytest

from cztrend.notation.numbers import parse_number
from cztrend.notation.stamps import parse_written_stamp

MOMENT_MS = 1_773_754_805_000  # 2026-03-17 13:40:05 UTC


@pytest.mark.parametrize(
    ("text", "decimal", "number"),
    [
        ("1,838.5", ".", 1838.5),
        ("1.838,5", ",", 1838.5),
        ("1\u202f838,5", ",", 1838.5),
        ("−2e-3", ".", -0.002),
        ("1.5D+02", ".", 150),
        ("2.5-", ".", -2.5),
        ("31,25 K/cm", ",", 31.25),
        ("1425℃", ".", 1425),
    ],
)
def test_numbers(text, decimal, number):
    assert parse_number(text, decimal) == number


@pytest.mark.parametrize("text", ["", "Bad Data", "1,5", "1_000", "3 errors"])
def test_other_text_is_no_number(text):
    assert math.isnan(parse_number(text))


def test_a_stamp_says_whether_it_has_a_zone():
    assert parse_written_stamp("17.03.2026 13:40:05,25") == (MOMENT_MS + 250, False)
    assert parse_written_stamp("2026-03-17T21:40:05+08:00") == (MOMENT_MS, True)
    assert parse_written_stamp("2026.076 13:40:05", time_format="%Y.%j %H:%M:%S") == (MOMENT_MS, False)


def test_an_ambiguous_date_needs_its_order():
    with pytest.raises(ValueError, match="day or month first"):
        parse_written_stamp("02/01/1970 00:00")
    assert parse_written_stamp("02/01/1970 00:00", "dmy").ms == 86_400_000


@pytest.mark.parametrize("text", ["yesterday", "2026-02-30 10:00", "2026-03-17 25:00", "13:40:05"])
def test_other_text_is_no_stamp(text):
    with pytest.raises(ValueError, match="not a time"):
        parse_written_stamp(text)
