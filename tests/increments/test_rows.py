import pandas as pd
import pytest

from em_pipeline import PipelineError
from em_pipeline.config.model import Expectation, Source
from em_pipeline.engine.partition_rows import read_rows
from em_pipeline.reading.ids import keyed
from em_pipeline.records.log import RecordLog
from em_pipeline.store.data_files import DataFiles
from em_pipeline.store.log import LogIndex, Snapshot

SOURCE = Snapshot(version="", id_column="id", columns=["id", "full_name", "age"], rows=9)
EXPECTATIONS = [
    Expectation(type="expect_column_values_to_be_between", column="age", max_value=120),
    Expectation(type="expect_table_row_count_to_be_between", min_value=1000),
]


@pytest.fixture
def rows(tmp_path):
    def read(text, name="day.csv", source=SOURCE, streamed=False, accept=False, encoding=None):
        (tmp_path / name).write_text(text, encoding or "utf-8")
        table = keyed(pd.DataFrame("0042", [0], source.columns, dtype="str"), source.id_column)
        log = RecordLog(DataFiles(tmp_path / "log"), LogIndex()).with_snapshot("people", table, source)
        settings = Source(path="", expectations=EXPECTATIONS, encoding=encoding)
        return read_rows(tmp_path / name, "people", log, settings, streamed, accept)

    return read


def test_headers_may_differ_in_order_case_and_punctuation(rows):
    found = rows("Age;_Deleted;Full Name;ID;note\n30;FALSE;Ann;007;x\n999;Yes;;8;\n")
    assert found.table.to_dict("index")["007"] == {"full_name": "Ann", "age": "30", "note": "x"}
    assert found.deleted.tolist() == [False, True]
    assert "people has no such column: 'note'" in found.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,full_name,age\n", "has no rows"),
        ("full_name,age\nAnn,3\n", "has no id column 'id'"),
        ("id,full_name,age\n1,Ann,3\n,Bo,4\n", "blank on line 3"),
        ("id,full_name\n1,Ann\n", "lacks 'age', which people has"),
        ("id,full_name,age\n42,Ann,3\n", "1 of the ids of people in another spelling"),
        ("id,price\n1,3\n", "none of the columns of people"),
        ("id,full_name,age,_deleted\n1,Ann,3,maybe\n", "`_deleted` must be true, false or blank, and is not on line 2"),
        ("id,full_name,age\n1,Ann,3\n2,Bo,400\n", "1 of 2 rows do not meet it, the first on line 3"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(rows, text, message):
    with pytest.raises(PipelineError, match=message):
        rows(text)


def test_columns_may_be_left_out_of_json_of_deletions_and_on_request(rows):
    assert rows('{"id": 1, "age": 3}\n', "day.jsonl").table.loc["1", "full_name"] == ""
    assert rows("id,_deleted\n1,true\n").deleted.tolist() == [True]
    assert rows("id,full_name\n1,Ann\n", accept=True).table.loc["1", "age"] == ""


def test_a_partition_is_read_in_its_sources_encoding(rows):
    assert rows("id,full_name,age\n1,Zoë,3\n", encoding="cp850").table["full_name"].tolist() == ["Zoë"]


@pytest.mark.parametrize("text", ["C10003,Daniel Moore,41\n", "Daniel Moore,Kansas City\nAnn Lee,Reno\n"])
def test_a_file_without_a_header_is_refused_without_quoting_it(rows, text):
    with pytest.raises(PipelineError) as refusal:
        rows(text)
    assert "Daniel" not in str(refusal.value)


def test_in_a_stream_the_last_row_of_an_id_wins(rows):
    found = rows('{"id": 1, "age": 3}\n{"id": 1, "age": 4}\n', "day.jsonl", streamed=True)
    assert found.table["age"].tolist() == ["4"]


def test_without_ids_a_row_is_deleted_by_its_content(rows):
    source = Snapshot(version="", id_column=None, columns=["full_name", "age"], rows=9)
    added, deleted = (
        rows("full_name,age\nAnn,3\n", source=source),
        rows("AGE,full_name,_deleted\n3,Ann,1\n", source=source),
    )
    assert added.table.index.equals(deleted.table.index)
