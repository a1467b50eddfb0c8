"""Signs, currencies and vowel marks tell values apart, and ordinary punctuation does not."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline.comparisons.comparer import Comparer
from em_pipeline.comparisons.levels import Level
from em_pipeline.records.signs import MAY_HAVE_A_SIGN, with_signs_spelt
from em_pipeline.records.text import having
from tests.library import records_of, serialized_of


def read(kind, values):
    records = records_of(a={"id": [f"{n:03}" for n in range(len(values))], "x": values})
    return serialized_of(records, fields={"x": {"kind": kind}} if kind else {})


@pytest.mark.parametrize("kind", [None, "name", "category", "code", "number", "product"])
@pytest.mark.parametrize(
    "values",
    [
        ("A+", "A-"),
        ("AB-", "AB"),
        ("C++", "C#"),
        ("C++ primer", "C primer"),
        ("$100", "€100"),
        ("100 GBP", "100", "$5", "$6"),
        ("359.50", "-359.50"),
        ("<5", ">5"),
        ("दिन", "दीन"),
        ("दिन", "दीन", "Dean"),
        ("สมศิริ", "สมศีริ", "Somsiri"),
        ("ป่า", "ป้า", "Pa"),
    ],
)
def test_a_sign_or_a_mark_makes_another_value(kind, values):
    serialized = read(kind, values)
    levels = Comparer(serialized).compare(np.array([0]), np.array([1]))["levels"][0]
    assert serialized.is_original.all()
    assert serialized.texts[0] != serialized.texts[1]
    assert set(levels) - {Level.BLANK, Level.EQUAL}


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("name", ("Coca-Cola, Inc.", "coca cola inc")),
        ("name", ("Pre- and post-war - a history -", "pre and post war: a history")),
        ("name", ("Annals 1990 -1995", "Annals 1990-1995")),
        ("name", ("Black+Decker #12", "Black Decker 12")),
        ("name", ("Route -66a", "Route 66a")),
        ("name", ("Galaxy S8+", "Galaxy S8 Plus")),
        ("name", ("$100 gift card", "100 gift card")),
        ("name", ("€100 gift card", "100 EUR gift card", "$5", "$6", "$7")),
        ("code", ("CHF-100", "chf100")),
        ("code", ("AB-12/3", "ab 12 3")),
        ("number", ("€ 1.234,50", "1234,5")),
        ("number", ("-$5", "\u22125")),
        ("phone", ("+1 518-555-4120", "(518) 555 -4120")),
        ("date", ("2020-03-04 10:00 -0500", "2020-03-04")),
    ],
)
def test_ordinary_punctuation_makes_no_difference(kind, values):
    texts = read(kind, values).texts
    assert texts[0] == texts[1] != ""


@settings(derandomize=True, max_examples=300)
@given(st.text("ac1 +#-(,<$\u2212\u266f", max_size=6))
def test_the_quick_test_misses_no_sign(text):
    assert having(pa.array([text]), MAY_HAVE_A_SIGN)[0] or with_signs_spelt(text) == text
