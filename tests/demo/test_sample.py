from em_pipeline.demo.data import write_sample
from em_pipeline.reading.ids import find_id_column, keyed
from em_pipeline.reading.pairs import read_pairs
from em_pipeline.reading.tables import read_table


def test_the_seed_decides_the_sample(tmp_path):
    first, again, other = (write_sample(tmp_path / name, 50, seed) for name, seed in [("a", 0), ("b", 0), ("c", 1)])
    assert first.sources[1].read_bytes() == again.sources[1].read_bytes() != other.sources[1].read_bytes()


def test_the_truth_links_the_tables_and_no_one_column_gives_it_away(tmp_path):
    sample = write_sample(tmp_path)
    crm, shop = (keyed(table, find_id_column(table, None, "t")) for table in map(read_table, sample.sources))
    truth = read_pairs(sample.truth, ["crm", "shop"])
    assert 0.5 * len(crm) < len(truth) < 0.8 * len(shop)
    assert truth["left_id"].is_unique
    assert truth["right_id"].is_unique
    assert not set(crm.columns) & set(shop.columns)
    left, right = crm.loc[truth["left_id"]], shop.loc[truth["right_id"]]
    for ours, theirs in [("name", "customer"), ("email", "e_mail"), ("address", "street"), ("zip", "postcode")]:
        assert 0.25 < (left[ours].to_numpy() == right[theirs].to_numpy()).mean() < 0.85
    assert crm.duplicated(["address", "zip"]).sum() > 100  # relatives
