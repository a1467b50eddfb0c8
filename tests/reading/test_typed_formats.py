import datetime
import uuid
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from em_pipeline.errors import PipelineError
from em_pipeline.reading import limits
from em_pipeline.reading.tables import read_table, text_table

TYPED = [
    (1999.0, "1999"),
    (12.5, "12.5"),
    (123456789012345.0, "123456789012345"),
    (float("nan"), ""),
    (2**63 - 1, "9223372036854775807"),
    (True, "true"),
    (Decimal("12.50"), "12.50"),
    (datetime.date(2024, 1, 31), "2024-01-31"),
    (datetime.datetime(2024, 1, 31), "2024-01-31"),
    (datetime.datetime(2024, 1, 31, 9, 30), "2024-01-31 09:30:00"),
    (datetime.datetime(2024, 1, 31, tzinfo=datetime.UTC), "2024-01-31 00:00:00+00:00"),
    (uuid.UUID(int=7), "00000000-0000-0000-0000-000000000007"),
    (["a", "b"], "a, b"),
    ({"city": "Köln"}, '{"city": "Köln"}'),
    (b"bytes", "bytes"),
    (" null ", " null "),
]


def test_typed_values_become_the_same_text_from_parquet_and_pandas(tmp_path):
    values = {f"c{number}": [value, None] for number, (value, _) in enumerate(TYPED)}
    expected = [[text for _, text in TYPED], [""] * len(TYPED)]
    pq.write_table(pa.table(values), tmp_path / "typed.parquet")
    assert read_table(tmp_path / "typed.parquet").to_numpy().tolist() == expected
    assert text_table(pd.DataFrame(values, dtype=object)).to_numpy().tolist() == expected


def test_a_frame_with_pandas_own_types():
    frame = pd.DataFrame(
        {
            "year": [1999, np.nan],
            "count": pd.array([2**60 + 1, None], "Int64"),
            "kind": pd.Categorical(["a", None]),
            "seen": pd.to_datetime(["2024-01-31", None]),
            "small": np.array([0.1, np.inf], "float32"),
            5: ["x", 1.0],
        },
        index=pd.Index(["p", "q"], name="id"),
    )
    table = text_table(frame)
    assert list(table.columns) == ["id", "year", "count", "kind", "seen", "small", "5"]
    assert table.to_numpy().tolist() == [
        ["p", "1999", str(2**60 + 1), "a", "2024-01-31", "0.1", "x"],
        ["q", "", "", "", "", "inf", "1"],
    ]


@pytest.mark.parametrize(
    ("index", "columns"),
    [
        (pd.Index([9, 2, 5]), {}),
        (pd.Index([9, 2, 5], name="id"), {"id": ["9", "2", "5"]}),
        (pd.RangeIndex(1, 4, name="id"), {"id": ["1", "2", "3"]}),
    ],
)
def test_parquet_keeps_only_a_named_index(tmp_path, index, columns):
    pd.DataFrame({"name": list("abc")}, index).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").to_dict("list") == {"name": list("abc"), **columns}


def test_parquet_is_measured_as_it_unpacks(tmp_path, monkeypatch):
    pq.write_table(pa.table({"name": ["x" * 100] * 10_000}), tmp_path / "t.parquet")
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    with pytest.raises(PipelineError, match="limit of 100,000 bytes"):
        read_table(tmp_path / "t.parquet")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_the_table_is_found_in_a_workbook(tmp_path):
    rows = [
        ["Customers"],
        [],
        [None, "id", "zip", "born"],
        [None, 1.0, 2134, datetime.date(1980, 2, 13)],
        [],
        [None, "007"],
    ]
    book = workbook(tmp_path / "t.xlsx", notes=[["Read me"], ["first"]], data=rows)
    book["data"]["C4"].number_format = "00000"
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx").to_dict("index") == {
        4: {"id": "1", "zip": "02134", "born": "1980-02-13"},
        6: {"id": "007", "zip": "", "born": ""},
    }


def test_a_second_table_in_a_workbook_is_never_ignored_unless_hidden(tmp_path):
    book = workbook(tmp_path / "t.xlsx", north=[["id", "name"], [1, "Ann"]], south=[["id", "name"], [2, "Bob"]])
    with pytest.raises(PipelineError, match=r"several sheets \(north, south\)"):
        read_table(tmp_path / "t.xlsx")
    book["north"].sheet_state = "hidden"
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx")["name"].tolist() == ["Bob"]


def test_json_lines(tmp_path):
    (tmp_path / "t.jsonl").write_text(
        '{"id": 12345678901234567890123, "year": 1999.0, "home": {"city": "Leeds"}}\n\n'
        '{"price": 12.50, "id": "b", "year": null, "tags": ["x", 1], "new": true}\n'
    )
    table = read_table(tmp_path / "t.jsonl")
    assert list(table.columns) == ["id", "year", "home.city", "price", "tags", "new"]
    assert table.index.tolist() == [1, 3]
    assert table.to_numpy().tolist() == [
        ["12345678901234567890123", "1999", "Leeds", "", "", ""],
        ["b", "", "", "12.50", "x, 1", "true"],
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", '{"id": 1}\n{"id": 2', "line 2: not a JSON object"),
        ("t.jsonl", '[{"id": 1}]', "line 1: not a JSON object"),
        ("t.jsonl", "[" * 100_000, "nested too deeply"),
        ("t.jsonl", '{"a.b": 1, "a": {"b": 2}}', "line 1: two keys both give the column 'a.b'"),
        ("t.jsonl", "\n", "is empty"),
        ("t.xlsx", "", "is empty"),
        ("t.xlsx", "id,name\n", "not a readable xlsx workbook"),
        ("t.parquet", "id,name\n1,Ann\n", "not a readable Parquet file"),
    ],
    ids=range(8),
)
def test_refusals(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(PipelineError, match=f"{name}.*{message}"):
        read_table(tmp_path / name)
