import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline.store.keyed_table import KeyedTable, LatestTable

KEYS = st.lists(st.integers(0, 6), max_size=9)


def rows(keys, first):
    serials = first + np.arange(len(keys))
    columns = {"text": pa.array(map(str, serials), pa.large_string()), "vector": np.column_stack([serials, -serials])}
    return np.array(keys, np.int32), columns


@settings(max_examples=60, derandomize=True, deadline=None)
@given(KEYS, st.lists(st.tuples(KEYS, st.booleans()), max_size=6), KEYS)
def test_it_agrees_with_a_list_through_saves_and_merges(first, additions, asked):
    table, plain = KeyedTable.of(*rows(first, 0)), list(first)
    with tempfile.TemporaryDirectory() as name:
        for step, (keys, is_saved) in enumerate(additions):
            table, plain = table.plus(*rows(keys, len(plain))), plain + keys
            if is_saved:
                table.save(Path(name, str(step)))
                table = KeyedTable.load(Path(name, str(step)))
        expected = [[serial for serial, key in enumerate(plain) if key == wanted] for wanted in asked]
        places, found = table.every(np.array(asked))
        assert [found["vector"][places == place, 0].tolist() for place in range(len(asked))] == expected
        places, found = table.last(np.array(asked), np.full(len(asked), 2))
        assert [found["vector"][places == n, 0].tolist() for n in range(len(asked))] == [one[-2:] for one in expected]
        newest = table.newest(np.array([key for key in asked if key in plain]))
        assert newest["text"].to_pylist() == [str(serials[-1]) for serials in expected if serials]


def test_an_addition_shares_the_base_and_many_make_few_files(tmp_path):
    KeyedTable.of(*rows(range(1000), 0)).save(tmp_path / "0")
    for step in range(1, 101):
        KeyedTable.load(tmp_path / str(step - 1)).plus(*rows([step], 0)).save(tmp_path / str(step))
    assert (tmp_path / "100/0.arrow").samefile(tmp_path / "0/0.arrow")
    assert len(list((tmp_path / "100").iterdir())) <= 1 + 7


def test_a_latest_table_drops_the_rows_that_were_replaced(tmp_path):
    LatestTable.of(*rows([1, 2, 3], 0)).plus(*rows([3, 2, 5], 3)).save(tmp_path / "table")
    table = LatestTable.load(tmp_path / "table")
    assert table.column("key").tolist() == [1, 2, 3, 5]
    assert table.column("text").to_pylist() == ["0", "4", "3", "5"]
