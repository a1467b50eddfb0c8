import datetime
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from em_pipeline.core.errors import PipelineError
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


def test_int96_keeps_the_end_of_time(tmp_path):
    table = pa.table({"until": [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1, 9, 30)]})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_table(tmp_path / "t.parquet")["until"].tolist() == ["9999-12-31", "0001-01-01 09:30:00"]


@pytest.mark.parametrize(
    "column",
    [
        pa.array([0, 2**31 - 1], pa.date32()),
        pa.array([0, 2**62], pa.timestamp("us")),
        pa.array([0, 2**62], pa.timestamp("us", "UTC")),
        pa.array([[0], [2**31 - 1]], pa.list_(pa.date32())),
    ],
    ids=lambda column: str(column.type),
)
def test_a_date_far_out_of_range_is_named(tmp_path, column):
    pq.write_table(pa.table({"until": column}), tmp_path / "t.parquet")
    with pytest.raises(PipelineError, match=r"t.parquet, row 2, column 'until': the date is far outside"):
        read_table(tmp_path / "t.parquet")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.xlsx", "", "is empty"),
        ("t.xlsx", "id,name\n", "not a readable xlsx workbook"),
        ("t.parquet", "id,name\n1,Ann\n", "not a readable Parquet file"),
    ],
)
def test_refusals(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(PipelineError, match=f"{name}.*{message}"):
        read_table(tmp_path / name)
