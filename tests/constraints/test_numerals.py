from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mt_torch.constraints.numerals import Numerals


def values(language, text, counts=None):
    return [number.value for number in Numerals(language, counts or {}, True).find(text)]


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "two hundred and five dogs, two three", [205, 2, 3]),
        (
            "en",
            "1,234.5 or 21 billion in 2010 500 times",
            [Fraction("1234.5"), 21 * 10**9, 2010, 500],
        ),
        ("en", "449 783 344, 5 200, 450 thousands", [449_783_344, "5 200", 450_000]),
        ("en", "007 and 1.2.3", ["007", "1.2.3"]),
        ("fr", "quatre-vingt-dix-sept, 20 000 et 10 cents", [97, 20000, 10, 100]),
        ("de", "1.000,50 und 2 Billionen, 3 Mio.", [Fraction("1000.5"), 2 * 10**12, 3 * 10**6]),
        ("es", "dos mil millones", [2 * 10**9]),
        ("tr", "Yirmi beş ve 3 milyon", [25, 3 * 10**6]),
        ("zh", "3万5千本，2.5亿元，三十五岁", [35000, 250_000_000, 35]),
        ("hi", "१२,३४,५६७ और 5 लाख", [1234567, 500_000]),
        ("id", "seratus dua belas ribu", [112_000]),
        ("pl", "dziewięćdziesiąt", [90]),
        ("quc", "1,5 jun", [Fraction("1.5")]),
    ],
)
def test_numbers_are_read_as_their_language_writes_them(language, text, expected):
    assert values(language, text) == expected


@pytest.mark.parametrize(
    ("language", "counts", "expected"),
    [
        ("fr", {}, "1 234 567,5"),
        ("de", {}, "1.234.567,5"),
        ("hi", {}, "12,34,567.5"),
        ("de", {"20'000": 9, "3.5": 9}, "1'234'567.5"),
        ("es", {"20,000": 9, "3.5": 9}, "1,234,567.5"),
        ("fa", {"۲۰,۰۰۰": 9, "۳٫۵": 9}, "۱,۲۳۴,۵۶۷٫۵"),
    ],
)
def test_numbers_are_written_as_the_corpus_writes_them(language, counts, expected):
    assert Numerals(language, counts).format("1234567.5") == expected


@given(st.sampled_from(["en", "fr", "es", "tr", "ru", "zh", "ja", "pt"]), st.integers(0, 10**11))
def test_every_spelling_reads_back(language, number):
    for spelling in Numerals(language, {}).lexicon.spell(number):
        assert values(language, spelling) == [number]
