import datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from em_pipeline.core.errors import PipelineError
from tests.library import people, records_of, serialized_of

RENAMED = {"name": "customer", "born": "dob", "street": "line1", "town": "Town ", "phone": "mobile"}


@pytest.fixture(scope="module")
def records():
    everyone = people(300)
    renamed = [{RENAMED[column]: value for column, value in reversed(row.items())} for row in everyone[100:]]
    return records_of(a=everyone[:200], b=[row | {"points": f"{n}.5"} for n, row in enumerate(renamed)])


def fields(records, **settings):
    return {field.name: field for field in serialized_of(records, **settings).schema.fields}


def test_columns_pair_up_under_different_names(records):
    found = fields(records)
    assert {name: field.columns["b"][0] for name, field in found.items()} == RENAMED | {"points": "points"}
    assert [found[name].kind for name in ("name", "born", "phone", "points")] == ["person", "date", "phone", "number"]


def test_settings_override_pairing_and_kind_and_ignore_columns(records):
    declared = {"place": {"columns": {"a": "town", "b": "line1"}}, "phone": {"kind": "name"}}
    found = fields(records, fields=declared, ignore=["born", "b.points"])
    assert found["place"].columns == {"a": ["town"], "b": ["line1"]}
    assert (found["phone"].kind, found["phone"].columns["b"]) == ("name", ["mobile"])
    assert not {"born", "points"} & {
        name for field in found.values() for names in field.columns.values() for name in names
    }


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ignore": ["stret"]}, "matching.ignore: there is no column 'stret'. Did you mean `street`"),
        ({"fields": {"x": {"columns": {"a": "dob"}}}}, "matching.fields.x.columns: there is no column 'a.dob'"),
        ({"fields": {"nmae": {"kind": "text"}}}, "matching.fields: there is no column 'nmae'"),
        ({"fields": {"town": {}, "x": {"columns": {"a": "town"}}}}, "town and x both use a.town"),
        ({"duplicates": {"c": True}}, "matching.duplicates: there is no source 'c'"),
        ({"ignore": list(RENAMED)}, "Source 'a' has no column to compare"),
    ],
)
def test_mistakes_are_named(records, settings, message):
    with pytest.raises(PipelineError, match=message):
        fields(records, **settings)


def in_pieces(person):
    (given, family), (year, month, day) = person["name"].split(), person["born"].split("-")
    house, road = person["street"].split(" ", 1)
    return {
        **{"first_name": given, "last_name": family, "birth_day": day, "birth_month": month, "birth_year": year},
        **{"house_no": house, "road": road, "city": person["town"], "work_phone": "", "mobile": person["phone"]},
    }


def test_fields_of_several_columns_are_found_and_read_as_their_counterparts_are():
    everyone = people(200)
    whole = pd.DataFrame(everyone)
    whole["street"] += ", " + whole.pop("town")
    pieces = [
        in_pieces(person) | ({"work_phone": person["phone"], "mobile": ""} if n % 2 else {})
        for n, person in enumerate(everyone)
    ]
    serialized = serialized_of(records_of(a=pieces, b=whole))
    assert {field.name: field.columns["a"] for field in serialized.schema.fields} == {
        "name": ["first_name", "last_name"],
        "born": ["birth_day", "birth_month", "birth_year"],
        "street": ["house_no", "road", "city"],
        "phone": ["work_phone", "mobile"],
    }
    assert serialized.texts[:200].tolist() == serialized.texts[200:].tolist()
    assert {"b": "name"} in serialized.schema.counterparts.values()  # no golden name is half of one


def test_another_person_or_address_in_the_row_is_a_field_of_its_own():
    rows = [in_pieces(person) for person in people(200)]
    own = pd.DataFrame(rows)[["first_name", "last_name", "mobile"]]
    own = own.join(own[::-1].reset_index(drop=True).add_prefix("kin_"))
    streets = [person["street"] for person in people(200)]
    own = own.assign(billing_address=streets, shipping_address=streets[::-1])
    other = {"name": own["first_name"] + " " + own["last_name"], "phone": own["mobile"], "address": streets}
    found = fields(records_of(a=own, b=other))
    shared = [field.columns["a"] for field in found.values() if "b" in field.columns]
    assert shared == [["first_name", "last_name"], ["mobile"], ["billing_address"]]


def test_a_bare_year_or_month_is_a_shorter_form_of_a_date():
    dates = {"birth_date": ["18410704", "1845----", "18360112"]}
    pieces = {"birth_year": ["1841", "1845", "1836"], "birth_month": ["JUL", "", "01"]}
    assert serialized_of(records_of(a=dates, b=pieces)).texts.tolist() == [
        *("1841 0704", "1845", "1836 0112"),
        *("1841 07", "1845", "1836 01"),
    ]


def test_a_year_of_two_digits_equals_the_year_that_it_stands_for():
    rows = {"release_year": ["2006", "'06", "1994", "94"] * 15, "row": range(60)}
    assert set(serialized_of(records_of(a=rows)).values(0).to_pylist()) == {"2006", "1994"}


def test_columns_can_be_listed():
    records = records_of(a={"x": ["Zhu"], "y": ["Wei"], "z": ["1"]}, b={"who": ["Wei Zhu"], "z": ["1"]})
    serialized = serialized_of(records, fields={"name": {"kind": "person", "columns": {"a": ["y", "x"], "b": "who"}}})
    assert serialized.schema.fields[0].columns == {"a": ["y", "x"], "b": ["who"]}
    assert serialized.texts.tolist() == ["wei zhu 1"] * 2


def test_default_values_are_blank_but_a_large_entitys_values_are_not():
    rows = [person | {"born": "1900-01-01"} if n < 30 else person for n, person in enumerate(people(300))]
    rows += [rows[-1] | {"street": f"{n} Quay Road"} for n in range(30)]
    assert [field.defaults for field in serialized_of(records_of(a=rows)).schema.fields if field.defaults] == [
        {"birth date": ["1900-0101"]}
    ]


def test_declared_blanks_hold_in_every_spelling():
    records = records_of(a={"name": ["Walk-in customer", "Ann Lee"], "born": ["01/01/1970", "25/03/1984"]})
    blanks = {"name": {"blanks": ["walk-in Customer"]}, "born": {"blanks": [datetime.date(1970, 1, 1)]}}
    assert serialized_of(records, fields=blanks).texts.tolist() == ["", "ann lee 1984 0325"]


def test_a_script_is_transliterated_only_beside_latin():
    assert serialized_of(records_of(a={"x": ["Москва"]}, b={"x": ["Moskva"]})).texts.tolist() == ["moskva"] * 2
    both = records_of(a={"full_name": ["吴丽勇"]}, b={"full_name": ["Liyong Wu"]})
    assert serialized_of(both).texts.tolist() == ["liyong wu"] * 2
    assert serialized_of(records_of(a={"x": ["张伟", "章薇"]})).texts.tolist() == ["张 伟", "章 薇"]


def test_amounts_in_other_units_are_brought_to_one_scale():
    seconds = np.random.default_rng(0).integers(100, 400, 50)
    records = records_of(a={"length": [f"{s // 60}:{s % 60:02}" for s in seconds]}, b={"length": 1000 * seconds})
    values = serialized_of(records).values(0).to_pylist()
    assert values[:50] == values[50:]


def test_the_papers_serialization_joins_the_values_as_given():
    records = records_of(a=[{"id": "7", "title": "iPhone 16 Pro", "maker": "", "price": "999.0"}])
    assert serialized_of(records, method="em-join").texts.tolist() == ["iPhone 16 Pro <SEP>  <SEP> 999.0"]


def test_word_vectors_are_tf_idf():
    serialized = serialized_of(records_of(a=[{"name": row["name"], "town": row["town"]} for row in people(200)]))
    oracle = TfidfVectorizer(binary=True, token_pattern=r"\S+").fit(serialized.texts)
    frequency = (oracle.transform(serialized.texts) > 0).sum(axis=0).A1
    oracle.idf_ = np.log(210 / frequency)
    expected, vectors = oracle.transform(serialized.texts), serialized.terms.words.vectors
    np.testing.assert_allclose((vectors @ vectors.T).toarray(), (expected @ expected.T).toarray(), atol=1e-5)


def test_a_spreadsheets_day_numbers_equal_the_dates_that_they_stand_for():
    dates, days = {"born": ["1984-03-02", "2024-01-31"]}, {"born": ["30743", "45322.0"]}
    assert serialized_of(records_of(a=dates, b=days)).texts.tolist() == ["1984 0302", "2024 0131"] * 2
    assert serialized_of(records_of(b=days)).texts.tolist() == ["30743", "45322"]
