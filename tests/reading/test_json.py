import json

import pandas as pd
import pytest

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.tables import read_table

RECORDS = [{"id": "C7", "name": "Ann", "age": "30"}, {"id": "C9", "name": "Bo", "age": "41"}]
FRAME = pd.DataFrame(RECORDS)
DOCUMENTS = {
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "envelope": json.dumps({"data": RECORDS, "errors": [{"code": 1}], "request_id": "x"}, indent=2),
    "nested envelope": json.dumps({"reply": {"count": 2, "people": RECORDS}}),
    "arrays by column": json.dumps(FRAME.to_dict("list")),
    "pandas, ids as the index": FRAME.set_index("id").to_json(),
    "pandas, rows left out": FRAME.set_axis([3, 8]).to_json(),
    "pandas, table": FRAME.to_json(orient="table", index=False),
    "pandas, lines": FRAME.to_json(orient="records", lines=True),
    "keyed by id": FRAME.set_index("id").to_json(orient="index"),
    **{f"pandas, {orient}": FRAME.to_json(orient=orient) for orient in ("columns", "index", "split")},
}


@pytest.mark.parametrize("shape", DOCUMENTS)
@pytest.mark.parametrize("name", ["t.json", "t.txt"])
def test_a_document_gives_its_records(tmp_path, shape, name):
    (tmp_path / name).write_text(DOCUMENTS[shape])
    assert read_table(tmp_path / name).to_dict("records") == RECORDS


@pytest.mark.parametrize(("name", "key"), [("t.json", "id"), ("t.jsonl", "sku")])
def test_a_lone_record_is_no_envelope(tmp_path, name, key):
    (tmp_path / name).write_text(json.dumps({key: "7", "items": [{"n": "1"}, {"n": "2"}]}))
    assert read_table(tmp_path / name)[key].tolist() == ["7"]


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
        ("t.jsonl", '{"id": 1}\n[2]', "line 2: not a JSON object"),
        ("t.jsonl", '{"id": 1}\n{"id": 2, "name": "\\ud83d"}', "line 2: an escape .* is only half of a character"),
        ("t.jsonl", "[" * 100_000, "nested too deeply"),
        ("t.jsonl", '{"a.b": 1, "a": {"b": 2}}', "line 1: two keys both give the column 'a.b'"),
        ("t.jsonl", "\n", "is empty"),
        ("t.json", '[\n{"id": 1},\n{"id": 2', "line 3: not valid JSON"),
        ("t.json", '[{"id": 1}, 2]', "row 2: not a JSON object"),
        ("t.json", '{"data": []}', "is empty"),
        ("t.json", '"Ann"', "not a table but a single JSON value"),
        ("t.json", '{"north": [{"id": 1}], "south": [{"id": 2}]}', "JSON with 2 arrays of records"),
        ("t.json", '{"ann": {"age": 3}, "bo": {"age": 4}}', "whether those are its rows or its columns"),
    ],
    ids=range(12),
)
def test_refusals(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(PipelineError, match=f"{name}.*{message}"):
        read_table(tmp_path / name)
