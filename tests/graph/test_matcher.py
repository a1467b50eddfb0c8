import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from em_pipeline.config.graph import GraphSettings
from em_pipeline.graph import matcher as matcher_module
from em_pipeline.graph.matcher import GraphMatcher, Setup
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


def reader(current, sizes):
    def read(keys):
        sizes.append(len(keys))
        return Records({source: current[source].loc[ids] for source, ids in keys.groupby("source")["id"]})

    return read


def arrive(matcher, current, **arrived):
    """Returns how many records were read."""
    records, sizes = Records(arrived), []
    matcher.remove(records.keys)
    matcher.add(records)
    matcher.learn(records, reader(current, sizes))
    return sum(sizes)


def holding(**tables):
    """Without pre-training."""
    matcher = GraphMatcher(Setup(sources=["a", "b"]))
    matcher.add(Records(tables))
    return matcher


def built(*steps, sources=("a", "b"), **setup):
    matcher, current = GraphMatcher(Setup(sources=sources, **setup)), {}
    for step in steps:
        current |= {source: pd.concat([current.get(source), rows]) for source, rows in step.items()}
        arrive(matcher, current, **step)
    return matcher


def files(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.*")}


def first_neighbours(matcher, source):
    return matcher.neighbours().query("source == @source").drop_duplicates("id").set_index("id")["other_id"]


def accuracy(matcher, source="b"):
    first = first_neighbours(matcher, source)
    return (first == first.index).mean()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph")
    built({"a": A}, {"b": B[100:]}, {"b": B[:100]}).save(folder)
    return folder


def test_streamed_records_and_their_originals_find_each_other(saved):
    matcher = GraphMatcher.load(saved)
    assert min(accuracy(matcher, "a"), accuracy(matcher, "b")) > 0.97
    listed = matcher.neighbours()
    assert list(listed) == ["source", "id", "other_source", "other_id", "similarity"]
    lengths = listed.groupby(["source", "id"]).size()
    assert lengths["b"].tolist() == [10] * COUNT and lengths["a"].max() == 10
    assert (listed["source"] != listed["other_source"]).all()
    assert listed.equals(listed.sort_values(["source", "id", "similarity"], ascending=[True, True, False]))


@pytest.mark.parametrize("paper", [{"column_nodes": True}, {"walk_from_values": True}, {"walk_length": 60}])
def test_the_papers_options_work_and_take_effect(paper):
    plain = {"walks_per_node": 40, "dimensions": 64}
    steps = {"a": A[:60]}, {"b": B[:60]}
    matcher = built(*steps, settings=GraphSettings(**plain, **paper))
    assert accuracy(matcher) > 0.95
    assert not matcher.neighbours().equals(built(*steps, settings=GraphSettings(**plain)).neighbours())


def test_training_in_many_rounds_is_as_good(monkeypatch):
    monkeypatch.setattr(matcher_module, "STEPS_PER_ROUND", 20_000)
    assert accuracy(built({"a": A, "b": B})) > 0.97


def test_records_that_arrive_one_at_a_time_are_matched():
    matcher = holding(a=A)
    for row in range(12):
        arrive(matcher, {"a": A, "b": B}, b=B[row : row + 1])
    assert accuracy(matcher) > 0.9


def test_an_increment_reads_and_writes_only_what_is_around_it(tmp_path_factory):
    words = np.random.default_rng(1).integers(400, 20_000, size=(20_000, 4))
    crowd = pd.DataFrame({"text": [f"w{a} w{b} w{c} w{d}" for a, b, c, d in words], "shop": "same"}).rename(
        index="x{}".format
    )
    current = {"a": pd.concat([A, crowd]), "b": B}
    holding(a=current["a"]).save(first := tmp_path_factory.mktemp("first"))
    before, matcher = files(first), GraphMatcher.load(first)
    read = arrive(matcher, current, b=B[:30])
    matcher.save(second := tmp_path_factory.mktemp("second"))

    assert accuracy(GraphMatcher.load(second)) > 0.9
    assert read <= 30 * (1 + matcher.settings.searched) + matcher_module.BACKGROUND
    assert files(first) == before
    assert all((first / base).samefile(second / base) for base in ("records/0.arrow", "postings/0.arrow"))
    assert not any(b"same" in content for content in files(second).values())


def test_saving_and_loading_between_updates_changes_nothing(saved, tmp_path):
    built({"a": A}, {"b": B[100:]}).save(tmp_path)
    resumed = GraphMatcher.load(tmp_path)
    arrive(resumed, {"a": A, "b": B}, b=B[:100])
    assert_frame_equal(resumed.neighbours(), GraphMatcher.load(saved).neighbours())


def test_a_deleted_record_leaves_every_list_and_is_not_found_again(saved):
    matcher, gone = GraphMatcher.load(saved), [("a", "000"), ("b", "007"), ("b", "never there")]
    before = matcher.neighbours()
    matcher.remove(pd.DataFrame(gone, columns=["source", "id"]))
    kept = ~before.set_index(["source", "id"]).index.isin(gone)
    kept &= ~before.set_index(["other_source", "other_id"]).index.isin(gone)
    assert_frame_equal(matcher.neighbours(), before[kept].reset_index(drop=True))
    arrive(matcher, {"a": A[1:], "b": B.drop("007")}, b=B[:1])
    assert "000" not in set(matcher.neighbours().query("source == 'b'")["other_id"])


def test_a_replaced_record_is_matched_by_its_new_values(saved):
    matcher, changed = GraphMatcher.load(saved), B.copy()
    changed.loc["005"] = A.loc["150"]
    arrive(matcher, {"a": A, "b": changed}, b=changed[5:6])
    assert first_neighbours(matcher, "b")["005"] == "150"
    assert first_neighbours(matcher, "a")["005"] != "005"


@pytest.mark.parametrize("setup", [{"sources": ["a"]}, {"deduplicate": True}])
def test_deduplicating_lists_neighbours_within_a_source(setup):
    first = first_neighbours(built({"a": pd.concat([A[:50], B[:50].rename(index="{}x".format)])}, **setup), "a")
    assert (first.index != first).all()
    assert (first.index.str[:3] == first.str[:3]).mean() > 0.97


def test_some_records_lists_are_those_rows_of_the_whole(saved):
    matcher = GraphMatcher.load(saved)
    keys = pd.DataFrame({"source": ["b", "a", "a"], "id": ["003", "120", "unknown"]})
    assert_frame_equal(matcher.neighbours(keys), matcher.neighbours().merge(keys))


@pytest.mark.parametrize(
    "step", [{"a": A[:0]}, {"a": A[:1]}, {"a": A[:3], "b": B[:0]}, {"a": A[:3].assign(text="", shop="?")}]
)
def test_nothing_to_compare_gives_an_empty_list(step, tmp_path):
    built(step).save(tmp_path)
    matcher = GraphMatcher.load(tmp_path)
    assert matcher.neighbours().shape == (0, 5)
    arrive(matcher, {"a": A, "b": B}, a=A[:3], b=B[:3])
    assert accuracy(matcher) == 1
