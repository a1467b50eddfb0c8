import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline.graph.record_graph import RecordGraph
from em_pipeline.graph.walks import Walker
from em_pipeline.records.table import Records

CELL = st.lists(st.sampled_from(["ant", "bee", "cat", "1", "name"]), max_size=2).map(" ".join)
TABLE = st.dictionaries(st.sampled_from("123"), st.tuples(CELL, CELL))
TABLES = st.dictionaries(st.sampled_from("ab"), TABLE, min_size=1)


def records_of(tables, columns=("name", "city")):
    return Records(
        {
            source: pd.DataFrame(list(rows.values()), pd.Index(list(rows), dtype="str"), list(columns), dtype="str")
            for source, rows in tables.items()
        }
    )


def graph_of(tables, column_nodes=False, ignore=()):
    return RecordGraph(records_of(tables), ignore, column_nodes)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(TABLES)
def test_the_edges_are_the_records_words(tables):
    graph = graph_of(tables)
    keys, words = list(graph.records.keys.itertuples(index=False, name=None)), graph.words.to_pylist()
    expected = {
        ((source, id), word)
        for source in tables
        for id, row in tables[source].items()
        for word in " ".join(row).split()
    }
    assert {(keys[record], words[word]) for record, word in zip(*graph.holds.nonzero(), strict=True)} == expected


def test_ignored_columns_are_left_out():
    tables = {"a": {"1": ("ant", "rome")}, "b": {"1": ("bee", "oslo")}}
    assert graph_of(tables, ignore=["a.name", "city"]).words.to_pylist() == ["bee"]


@pytest.mark.parametrize("column_nodes", [False, True])
def test_graphml_reads_back(tmp_path, column_nodes):
    graph_of({"a": {"<1>\x01": ("Ant", "Köln"), "2": ("ant", "")}}, column_nodes).write_graphml(tmp_path / "g.graphml")
    read = nx.read_graphml(tmp_path / "g.graphml")
    names = {node: f"{about['kind']} {about['name']}" for node, about in read.nodes(data=True)}
    expected = {("record <1>\ufffd", "value ant"), ("record <1>\ufffd", "value koln"), ("record 2", "value ant")}
    if column_nodes:
        expected |= {("column name", "value ant"), ("column city", "value koln")}
    assert {tuple(sorted(names[node] for node in edge)) for edge in read.edges} == expected
    assert len(read) == 4 + 2 * column_nodes


@pytest.mark.parametrize("rarity", [0, 2])
def test_walks_follow_edges_and_favour_rare_values(rarity):
    graph = graph_of({"a": {str(number): ("common", "rare" * (number < 2)) for number in range(20)}})
    adjacency, names = graph.adjacency(), np.array([*graph.records.keys["id"], *graph.words.to_pylist()])
    walks = Walker(graph, graph.holds.sum(axis=0), rarity).walk(np.zeros(20_000, int), 4, np.random.default_rng(0))
    assert adjacency.toarray()[walks[:, :-1], walks[:, 1:]].all()
    rare, common = np.log(3) ** -rarity, np.log(21) ** -rarity
    assert (names[walks[:, 1]] == "rare").mean() == pytest.approx(rare / (rare + common), abs=0.01)
    after_common = pd.Series(walks[names[walks[:, 1]] == "common", 2]).value_counts(normalize=True)
    assert after_common.tolist() == pytest.approx([1 / 20] * 20, abs=0.015)
