import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline.core.errors import PipelineError
from em_pipeline.entities.golden import GoldenSettings, golden_records
from em_pipeline.records.table import Records

FIELDS = {"name": {"crm": "name", "shop": "customer"}, "seen": {"crm": "seen", "shop": "last_order"}}


def records_of(**sources):
    tables = {source: pd.DataFrame(columns, dtype="str") for source, columns in sources.items()}
    return Records({source: table.set_axis(table.index.astype("str")) for source, table in tables.items()})


RECORDS = records_of(
    crm={"name": ["Rob", "Rob", "Robert Lee", ""], "seen": ["2020-01-05", "", "2021-06-01 09:00", "2030-01-01"]},
    shop={"customer": ["Bobby", "Bob"], "last_order": ["25/12/2020", "02/06/2021"]},
)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({}, "Rob"),
        ({"default": "longest"}, "Robert Lee"),
        ({"rules": {"name": "newest"}, "date_column": "last_order"}, "Bob"),
        ({"rules": {"Customer": "preferred_source"}, "preferred_sources": ["shop"]}, "Bobby"),
    ],
)
def test_rules(options, name):
    golden = golden_records(RECORDS, np.full(6, 7), FIELDS, GoldenSettings(**options))
    assert golden[["entity_id", "record_count", "name"]].to_numpy().tolist() == [[7, 6, name]]


def test_a_placeholder_beats_only_a_blank():
    records = records_of(crm={"city": ["N/A", "N/A", "Ely", "", "unknown", ""]})
    golden = golden_records(records, np.array([1, 1, 1, 2, 2, 3]), {}, GoldenSettings())
    assert golden["city"].tolist() == ["Ely", "unknown", ""]


def test_every_column_is_carried_whatever_its_name():
    records = records_of(
        crm={"entity_id": ["e"], "record_count": ["9"], "Note": [""], "name": ["Ann"]},
        shop={"note": ["vip"], "customer": ["Ann"], "name": ["basket"]},
    )
    golden = golden_records(records, np.array([1, 1]), {"name": FIELDS["name"]}, GoldenSettings())
    assert golden.iloc[0].to_dict() == {
        "entity_id": 1,
        "record_count": 2,
        "name": "Ann",
        "entity_id_2": "e",
        "record_count_2": "9",
        "Note": "vip",
        "name_2": "basket",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"default": "newest"}, "needs date_column"),
        ({"rules": {"name": "preferred_source"}}, "needs preferred_sources"),
        ({"rules": {"nmae": "longest"}}, "golden.rules: there is no column 'nmae'. The columns are: name, seen"),
        ({"preferred_sources": ["erp"]}, "there is no source 'erp'"),
        ({"date_column": "name"}, "'name' of crm holds no dates"),
    ],
)
def test_mistakes_in_the_settings(options, message):
    with pytest.raises((PipelineError, ValueError), match=message):
        golden_records(RECORDS, np.arange(6), FIELDS, GoldenSettings(**options))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.integers(1, 3), st.text("xy", max_size=2)), max_size=10), st.booleans())
def test_agrees_with_a_plain_oracle(rows, longest):
    records = records_of(crm={"name": [value for _, value in rows]})
    entity_ids = np.array([entity for entity, _ in rows], dtype=int)
    golden = golden_records(records, entity_ids, {}, GoldenSettings(default="longest" if longest else "most_common"))
    expected = []
    for entity in sorted(set(entity_ids)):
        values = [value for owner, value in rows if owner == entity]
        merit = {value: (value != "", longest * len(value), values.count(value), len(value)) for value in values}
        expected.append([entity, len(values), max(merit, key=merit.get)])
    assert golden.to_numpy().tolist() == expected
