import numpy as np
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
    assert {name: field.columns["b"] for name, field in found.items()} == RENAMED | {"points": "points"}
    assert [found[name].kind for name in ("name", "born", "phone", "points")] == ["name", "date", "code", "number"]


def test_settings_override_pairing_and_kind_and_ignore_columns(records):
    declared = {"place": {"columns": {"a": "town", "b": "line1"}}, "phone": {"kind": "name"}}
    found = fields(records, fields=declared, ignore=["born", "b.points"])
    assert found["place"].columns == {"a": "town", "b": "line1"}
    assert (found["phone"].kind, found["phone"].columns["b"]) == ("name", "mobile")
    assert not {"born", "points"} & {column for field in found.values() for column in field.columns.values()}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ignore": ["stret"]}, "matching.ignore: there is no column 'stret'. Did you mean `street`"),
        ({"fields": {"x": {"columns": {"a": "dob"}}}}, "matching.fields.x.columns: there is no column 'a.dob'"),
        ({"fields": {"nmae": {"kind": "text"}}}, "matching.fields: there is no column 'nmae'"),
        ({"duplicates": {"c": True}}, "matching.duplicates: there is no source 'c'"),
        ({"ignore": list(RENAMED)}, "Source 'a' has no column to compare"),
    ],
)
def test_mistakes_are_named(records, settings, message):
    with pytest.raises(PipelineError, match=message):
        fields(records, **settings)


def test_amounts_in_other_units_are_brought_to_one_scale():
    seconds = np.random.default_rng(0).integers(100, 400, 50)
    records = records_of(a={"length": [f"{s // 60}:{s % 60:02}" for s in seconds]}, b={"length": 1000 * seconds})
    values = serialized_of(records).values(0).to_pylist()
    assert values[:50] == values[50:]


def test_the_papers_serialization_joins_the_values_as_given():
    records = records_of(a=[{"id": "7", "title": "iPhone 16 Pro", "maker": "", "price": "999.0"}])
    assert serialized_of(records, method="em-join").texts.tolist() == ["iPhone 16 Pro <SEP>  <SEP> 999.0"]


def test_word_vectors_are_tf_idf():
    serialized = serialized_of(records_of(a=[{"name": row["name"], "street": row["street"]} for row in people(200)]))
    oracle = TfidfVectorizer(binary=True, token_pattern=r"\S+").fit(serialized.texts)
    frequency = (oracle.transform(serialized.texts) > 0).sum(axis=0).A1
    oracle.idf_ = np.log(210 / frequency)
    expected, vectors = oracle.transform(serialized.texts), serialized.terms.words.vectors
    np.testing.assert_allclose((vectors @ vectors.T).toarray(), (expected @ expected.T).toarray(), atol=1e-5)


def test_a_spreadsheets_day_numbers_equal_the_dates_that_they_stand_for():
    dates, days = {"born": ["1984-03-02", "2024-01-31"]}, {"born": ["30743", "45322.0"]}
    assert serialized_of(records_of(a=dates, b=days)).texts.tolist() == ["1984 0302", "2024 0131"] * 2
    assert serialized_of(records_of(b=days)).texts.tolist() == ["30743", "45322"]
