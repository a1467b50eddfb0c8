import datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline.records.text import clean, tokenize
from em_pipeline.records.values import canonical, detect_kind


def column(*values):
    return pd.Series(values, dtype="str")


@pytest.mark.parametrize(
    ("kind", "spellings"),
    [
        (
            "date",
            ["2013-05-27", "27/05/2013", "5/27/13", "27 May 2013", "May 27th, 2013", "20130527", "2013-05-27T09:30:00"],
        ),
        ("number", ["1234.5", "$1,234.50", "1 234,50 €", "1.234,50", "1.2345e+3", "USD 1234.50"]),
        ("number", ["1999", "1999.0", " 1999 ", "\uff11\uff19\uff19\uff19"]),
        ("number", ["3:46", "226", "3m 46sec", "0:03:46"]),
        ("code", ["00421", "421", "421.0"]),
        ("code", ["(415) 555-0100", "415.555.0100", "4155550100"]),
        ("name", ["José O'Neil", "JOSE O\u2019NEIL", "Jose\u0301\u00a0 o'neil "]),
        ("text", ["Live, 7-May-13, 3:46", "live May 7, 2013 226"]),
    ],
)
def test_spellings_of_one_value_compare_as_equal(kind, spellings):
    texts = {canonical(column(spelling), kind)[0][0] for spelling in spellings}
    assert len(texts) == 1
    assert "" not in texts


def test_the_column_settles_what_one_value_leaves_open():
    assert canonical(column("01/02/2020", "25/02/2020"), "date")[0][0] == "2020-0201"
    assert canonical(column("01/02/2020", "02/25/2020"), "date")[0][0] == "2020-0102"
    assert canonical(column("1.234", "5,50"), "number")[1].tolist() == [1234, 5.5]
    assert canonical(column("1.234", "5.50"), "number")[1].tolist() == [1.234, 5.5]


def test_placeholders_are_blank_but_a_person_named_null_keeps_the_name():
    texts, _ = canonical(column("N/A", "null", "NULL", "Unknown", "-", "Null", "Nan"), "name")
    assert texts.tolist() == ["", "", "", "", "", "null", "nan"]


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("x", ["Ann Lee", "Bob Marsh"], "name"),
        ("x", ["a long description of a thing that is for sale"], "text"),
        ("x", ["1984-03-02", "N/A", "1990-12-31"], "date"),
        ("x", ["12.99", "5", "$140.00"], "number"),
        ("x", ["60621", "60617", "02117"], "code"),
        ("x", ["SW1A 1AA", "M1 1AE"], "code"),
        ("x", ["51.50735", "53.48076"], "coordinate"),
        ("Lat", ["51.5", "53.4"], "coordinate"),
        ("x", [], "name"),
    ],
)
def test_kinds(name, values, kind):
    assert detect_kind(name, column(*values)) == kind


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.dates(datetime.date(1000, 1, 1), datetime.date(2999, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%d %B %Y", "%d.%m.%Y"]),
)
def test_dates_agree_with_the_standard_library(date, layout):
    assert canonical(column(date.strftime(layout)), "date")[1][0] == (date - datetime.date(1970, 1, 1)).days


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.text(st.characters(exclude_categories=["Cs"]), max_size=12), max_size=4))
def test_any_text_is_read_and_has_no_empty_words(values):
    for kind in ("name", "text", "code", "number", "date", "coordinate"):
        assert len(canonical(column(*values), kind)[0]) == len(values)
    detect_kind("x", column(*values))
    assert all(word for words in tokenize(column(*values)).to_pylist() for word in words)
    assert clean(column(*values)).to_pylist() == [clean(column(value))[0].as_py() for value in values]
