import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from em_pipeline.config.graph import GraphSettings
from em_pipeline.config.matching import MatchingSettings
from em_pipeline.graph import matcher as matcher_module
from em_pipeline.graph.matcher import GraphMatcher
from em_pipeline.records.table import Records

COUNT = 200


def tables():
    """Two tables of the same things under the same ids. The second has a third of its words changed."""
    random = np.random.default_rng(0)
    words = random.integers(400, size=(COUNT, 9))
    changed = words.copy()
    changed[:, ::3] = random.integers(400, size=(COUNT, 3))
    ids = [f"{number:03}" for number in range(COUNT)]
    return [
        pd.DataFrame({"text": [" ".join(f"w{word}" for word in row) for row in rows], "shop": "same"}, index=ids)
        for rows in (words, changed)
    ]


A, B = tables()


def built(*steps, settings=None):
    matcher = GraphMatcher(settings)
    for step in steps:
        matcher.update(Records(step))
    return matcher


def first_neighbours(matcher, source):
    return matcher.neighbours().query("source == @source").drop_duplicates("id").set_index("id")["other_id"]


def accuracy(matcher, source="b"):
    first = first_neighbours(matcher, source)
    return (first == first.index).mean()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph")
    built({"a": A}, {"a": A, "b": B[100:]}, {"a": A, "b": B}).save(folder)
    return folder


def test_streamed_records_and_their_originals_find_each_other(saved):
    matcher = GraphMatcher.load(saved)
    assert min(accuracy(matcher, "a"), accuracy(matcher, "b")) > 0.97
    listed = matcher.neighbours()
    assert list(listed) == ["source", "id", "other_source", "other_id", "similarity"]
    assert listed.groupby(["source", "id"]).size().tolist() == [10] * 2 * COUNT
    assert (listed["source"] != listed["other_source"]).all()
    assert listed.equals(listed.sort_values(["source", "id", "similarity"], ascending=[True, True, False]))


@pytest.mark.parametrize("paper", [{"column_nodes": True}, {"walk_from_values": True}, {"walk_length": 60}])
def test_the_papers_options_work_and_take_effect(paper):
    plain = {"walks_per_node": 40, "dimensions": 64}
    steps = {"a": A[:60]}, {"a": A[:60], "b": B[:60]}
    matcher = built(*steps, settings=GraphSettings(**plain, **paper))
    assert accuracy(matcher) > 0.95
    assert not matcher.neighbours().equals(built(*steps, settings=GraphSettings(**plain)).neighbours())


def test_training_in_many_rounds_is_as_good(monkeypatch):
    monkeypatch.setattr(matcher_module, "STEPS_PER_ROUND", 20_000)
    assert accuracy(built({"a": A, "b": B})) > 0.97


def test_records_that_arrive_one_at_a_time_are_matched():
    assert accuracy(built({"a": A}, *({"a": A, "b": B[:end]} for end in range(1, 16)))) > 0.9


def test_saving_and_loading_between_updates_changes_nothing(saved, tmp_path):
    built({"a": A}, {"a": A, "b": B[100:]}).save(tmp_path)
    resumed = GraphMatcher.load(tmp_path)
    assert resumed.update(Records({"a": A, "b": B})) == 100
    assert resumed.update(Records({"b": B[::-1], "a": A})) == 0
    resumed.save(tmp_path)
    for file in saved.iterdir():
        assert file.read_bytes() == (tmp_path / file.name).read_bytes(), file.name


def test_a_deleted_record_leaves_every_list_and_file(saved, tmp_path):
    matcher = GraphMatcher.load(saved)
    matcher.update(Records({"a": A, "b": pd.concat([B, B[:1].assign(shop="secret").set_axis(["extra"])])}))
    before = matcher.neighbours()
    assert "extra" in before["other_id"].tolist()
    matcher.update(Records({"a": A[1:], "b": B}))
    gone = [("a", "000"), ("b", "extra")]
    kept = ~before.set_index(["source", "id"]).index.isin(gone)
    kept &= ~before.set_index(["other_source", "other_id"]).index.isin(gone)
    assert_frame_equal(matcher.neighbours(), before[kept].reset_index(drop=True))
    matcher.save(tmp_path)
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_replaced_record_is_matched_by_its_new_values(saved):
    matcher, changed = GraphMatcher.load(saved), B.copy()
    changed.loc["005"] = A.loc["150"]
    assert matcher.update(Records({"a": A, "b": changed})) == 1
    assert first_neighbours(matcher, "b")["005"] == "150"
    assert first_neighbours(matcher, "a")["005"] != "005"


def test_deduplicating_lists_neighbours_within_a_source():
    both = pd.concat([A[:50], B[:50].rename(index="{}x".format)])
    alone = built({"a": both})
    first = first_neighbours(alone, "a")
    assert (first.index != first).all()
    assert (first.index.str[:3] == first.str[:3]).mean() > 0.97
    alone.update(Records({"a": both, "b": B[100:110]}), MatchingSettings(deduplicate=True))
    assert first_neighbours(alone, "a")["000"] == "000x"


def test_pairs_are_positions_in_the_records_given(saved):
    matcher, records = GraphMatcher.load(saved), Records({"a": A[5:], "b": B})
    listed = matcher.neighbours().query("source == 'a' and id >= '005'")
    left, right = listed["id"].astype(int) - 5, listed["other_id"].astype(int) + COUNT - 5
    pairs = matcher.pairs(records)
    assert set(zip(left, right, strict=True)) <= set(pairs.itertuples(index=False, name=None))
    assert ((pairs["left"] >= 0) & (pairs["left"] < pairs["right"]) & ~pairs.duplicated()).all()
    assert_frame_equal(matcher.pairs(records, np.array([0])), pairs[pairs["left"] == 0])


@pytest.mark.parametrize(
    "step", [{"a": A[:0]}, {"a": A[:1]}, {"a": A[:3], "b": B[:0]}, {"a": A[:3].assign(text="", shop="?")}]
)
def test_nothing_to_compare_gives_an_empty_list(step, tmp_path):
    built(step).save(tmp_path)
    matcher = GraphMatcher.load(tmp_path)
    assert matcher.neighbours().shape == (0, 5)
    assert matcher.pairs(Records(step)).empty
    matcher.update(Records({"a": A[:3], "b": B[:3]}))
    assert accuracy(matcher) == 1
