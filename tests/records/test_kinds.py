import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline.comparisons.comparer import Comparer
from em_pipeline.comparisons.levels import Level
from em_pipeline.records.kinds import KINDS
from em_pipeline.records.text import clean, tokenize
from tests.library import records_of, serialized_of


def column(*values):
    return pd.Series(values, dtype="str")


def read(kind, *values):
    return serialized_of(
        records_of(a={"id": [f"{n:03}" for n in range(len(values))], "x": values}), fields={"x": {"kind": kind}}
    )


def parts(kind, value):
    serialized = read(kind, value)
    named = {name: serialized.values(number)[0].as_py() for number, (_, name) in enumerate(serialized.schema.parts)}
    return {name: text for name, text in named.items() if text}


def level(kind, one, other, part=0):
    return Comparer(read(kind, one, other)).compare(np.array([0]), np.array([1]))["levels"][0, part]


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
        ("phone", ["(415) 555-0100", "+1 415 555 0100", "1-415-555-0100", "415.555.0100 ext. 12"]),
        ("phone", ["020 7946 0018", "+44 (0)20 7946 0018", "0044 20 7946 0018"]),
        ("email", ["Ann.Lee@mail.example", " ann.lee+shop@MAIL.example"]),
        ("person", ["Ann M. Lee Jr.", "Lee, Ann M, Junior", "LEE, ANN M JR", "Dr Ann M Lee jnr"]),
        ("organization", ["I.B.M. Ltd.", "I B M Limited", "The IBM Ltd"]),
        ("organization", ["Marsh & Sons Pty Ltd", "Marsh and Sons Proprietary Limited", "Marsh &amp; Sons P/L"]),
        ("address", ["Flat 9A, 14 Quay Street", "14 QUAY ST APT 9a", "14 Quay St. #9-A"]),
        ("product", ["Oats 1.5kg", "OATS 1500 g", "Oats 1,5 KG"]),
        ("product", ["Tea 1/2 lb", "Tea 8oz", "Tea 227 g"]),
        ("product", ["Zinc 1,000 mg", "Zinc 1g"]),
        ("product", ["Cola 6 x 330ml", "Cola pack of 6 33 cl", "Cola 6-pack 330 ml"]),
        ("name", ["Rocky V", "Rocky 5", "Rocky Five"]),
        ("phone", ["415 555 0100, 415 555 0199", "+1 415 555 0100 / +1 415 555 0199"]),
        ("person", ["Ann Lee", "Ann Lee, MD", "Ann Lee PhD"]),
        ("text", ["Live, 7-May-13, 3:46", "live May 7, 2013 226"]),
    ],
)
def test_spellings_of_one_value_compare_as_equal(kind, spellings):
    first, *others = (parts(kind, spelling) for spelling in spellings)
    assert first
    assert others == [first] * len(others)


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (
            "person",
            "Mrs Ann Marie Lee III",
            {"given name": "ann", "middle name": "marie", "family name": "lee", "suffix": "iii", "title": "ms"},
        ),
        (
            "address",
            "Flat 9, Gray Court, 64 West 5th Avenue",
            {"street": "gray ct w 5th ave", "house number": "64", "flat": "9"},
        ),
        ("organization", "Quay Motors GmbH & Co. KG", {"whole": "quay motors", "legal form": "gmbh and co kg"}),
        (
            "affiliation",
            "Dept. of Geology, Univ. of Ys, Ys, Brittany",
            {"whole": "university of ys", "division": "dept of geology", "place": "ys brittany"},
        ),
        ("product", "Drill DX-370 2 kg", {"whole": "drill dx-370 2000-g", "size": "2000-g", "model": "dx370"}),
    ],
)
def test_a_value_is_read_into_its_parts(kind, value, expected):
    assert parts(kind, value) == expected


@pytest.mark.parametrize(
    ("kind", "one", "alike", "unlike"),
    [
        ("person", "Margaret Lee", "Peggy Lee", "Maureen Lee"),
        ("person", "Paula Lee", "Pauula Lee", "Paul Lee"),
        ("person", "Paula Lee", "P. Lee", "A. Lee"),
        ("person", "Ann Lee", "Lee Ann", "Eve Lee"),
        ("organization", "Bank of Northern Ys", "BNY", "BYN"),
        ("organization", "Basin Electric Cooperative", "Basin Elec Coop", "Baker Electric Cooperative"),
        ("text", "South American Under-17 Cup", "Cup South American under 17", "South Asian Under 19 Cup"),
        ("date", "2024-01-31", "2024-02-01", "2023-07-19"),
        ("email", "ann.lee@mail.example", "ann.le@mail.example", "bob.marsh@mail.example"),
    ],
)
def test_values_are_compared_by_what_they_mean(kind, one, alike, unlike):
    assert level(kind, one, alike) >= Level.VERY_ALIKE > level(kind, one, unlike)


def test_another_flat_or_size_is_no_slip():
    assert level("address", "Flat 1, 14 Quay St", "Flat 11, 14 Quay St", part=2) == Level.DIFFERENT
    assert level("product", "Oats 500g", "Oats 1500g", part=1) == Level.DIFFERENT


def test_the_column_settles_what_one_value_leaves_open():
    assert read("date", "01/02/2020", "25/02/2020").values(0)[0].as_py() == "2020-0201"
    assert read("date", "01/02/2020", "02/25/2020").values(0)[0].as_py() == "2020-0102"
    assert read("number", "1.234", "5,50").quantities(0).tolist() == [1234, 5.5]
    assert read("number", "1.234", "5.50").quantities(0).tolist() == [1.234, 5.5]


def test_placeholders_are_blank_but_a_person_named_null_keeps_the_name():
    texts = read("name", "N/A", "null", "NULL", "Unknown", "-", "Null", "Nan").values(0)
    assert texts.to_pylist() == ["", "", "", "", "", "null", "nan"]


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("x", ["Ann Lee", "Bob Marsh"], "person"),
        ("Nachname", ["Okoro", "Zhu"], "person"),
        ("x", ["Blue Train", "Kind of Blue"], "name"),
        ("x", ["Quay Motors Ltd", "Marsh & Sons"], "organization"),
        ("x", ["Dept. of Geology, Ys University, Ys"], "affiliation"),
        ("x", ["14 Quay Street", "2 Mill Rd"], "address"),
        ("email_address", ["ann@mail.example"], "email"),
        ("x", ["(415) 555-0100"], "phone"),
        ("homePhone2", ["4155550100"], "phone"),
        ("x", ["Rolled Oats 500g", "Cordless drill DX370"], "product"),
        ("x", ["f", "m"] * 15, "category"),
        ("x", ["a long description of a thing that is for sale"], "text"),
        ("x", ["1984-03-02", "N/A", "1990-12-31"], "date"),
        ("x", ["12.99", "5", "$140.00"], "number"),
        ("x", ["60621", "60617", "02117"], "code"),
        ("x", ["SW1A 1AA", "M1 1AE"], "code"),
        ("x", ["51.50735", "53.48076"], "coordinate"),
        ("Lat", ["51.5", "53.4"], "coordinate"),
        ("x", [""], "name"),
    ],
)
def test_kinds(name, values, kind):
    assert serialized_of(records_of(a={name: values, "row": range(len(values))})).schema.fields[0].kind == kind


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.dates(datetime.date(1000, 1, 1), datetime.date(2999, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%d %B %Y", "%d.%m.%Y"]),
)
def test_dates_agree_with_the_standard_library(date, layout):
    assert read("date", date.strftime(layout)).quantities(0)[0] == (date - datetime.date(1970, 1, 1)).days


@settings(derandomize=True, deadline=None, max_examples=8)
@given(st.lists(st.text(st.characters(exclude_categories=["Cs"]), max_size=12), min_size=1, max_size=4))
def test_any_text_is_read_and_has_no_empty_words(values):
    for kind in (None, *KINDS):
        serialized = read(kind, *values)
        assert "" not in serialized.terms.words.vocabulary.to_pylist()
        compared = Comparer(serialized).compare(np.zeros(len(values), int), np.arange(len(values)))
        assert all(np.isfinite(feature).all() for feature in compared.values())
    assert all(word for words in tokenize(column(*values)).to_pylist() for word in words)
    assert clean(column(*values)).to_pylist() == [clean(column(value))[0].as_py() for value in values]
