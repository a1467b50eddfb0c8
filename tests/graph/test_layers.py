import numpy as np
import pyarrow as pa
import pytest

from em_pipeline.graph import layers
from em_pipeline.graph.layers import Layers


@pytest.mark.parametrize("merged_at_once", [200, layers.BYTES_MERGED_AT_ONCE])
def test_after_any_history_it_is_a_dict_in_a_few_files(tmp_path, monkeypatch, merged_at_once):
    monkeypatch.setattr(layers, "BYTES_MERGED_AT_ONCE", merged_at_once)
    random, expected, table = np.random.default_rng(0), {}, Layers("t", {"value": pa.int64()})
    for step in range(40):
        for _ in range(step % 3):
            keys = np.unique(random.integers(300, size=random.integers(20)))
            values = random.integers(1000, size=len(keys))
            table.put(keys, value=pa.array(values))
            expected |= dict(zip(keys.tolist(), values.tolist(), strict=True))
        (folder := tmp_path / str(step)).mkdir()
        table.save(folder)
        (table := Layers("t", {"value": pa.int64()})).load(folder)

        wanted = random.integers(-1, 301, size=200)
        assert table.get(wanted)["value"].to_pylist() == [expected[key] for key in wanted if key in expected]
        assert table.keys().tolist() == sorted(expected)
        assert len(list(folder.iterdir())) <= 5


def test_ranges_are_read_from_the_newest_layer_up_to_a_bound():
    table, low, high = Layers("t", {}), np.array([0, 10, 20]), np.array([10, 20, 30])
    table.put(np.array([1, 2, 3, 11]))
    table.put(np.array([4, 12]))
    assert table.count_between(low, high).tolist() == [4, 2, 0]
    ranges, keys = table.keys_between(low, high, most=np.array([2, 5, 5]))
    assert sorted(zip(ranges.tolist(), keys.tolist(), strict=True)) == [(0, 3), (0, 4), (1, 11), (1, 12)]
