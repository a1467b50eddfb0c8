import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline.graph.record_graph import RECORD, RecordGraph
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


def graph_of(tables):
    graph = RecordGraph()
    graph.follow(records_of(tables), [])
    return graph


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(TABLES, min_size=2, max_size=3))
def test_after_any_history_the_graph_is_that_of_the_current_records(history):
    graph, before = RecordGraph(), set()
    for tables in history:
        old_nodes = graph.nodes
        remaining, arrived = graph.follow(records_of(tables), [])
        keys = [(node["source"], node["name"]) for node in graph.nodes.to_pylist()]
        rows = {((source, key), row) for source, table in tables.items() for key, row in table.items()}
        cells = {
            (key, word, column)
            for key, row in rows
            for column, cell in zip(("name", "city"), row, strict=True)
            for word in cell.split()
        }
        assert {(keys[record], keys[value][1], keys[column][1]) for record, value, column in graph.cells.T} == cells
        assert len(graph) == len(rows) + len({cell[1] for cell in cells}) + len({cell[2] for cell in cells})
        assert {keys[node] for node in arrived} == {key for key, _ in rows - before}
        assert graph.nodes[: remaining.sum()].to_pylist() == old_nodes.filter(remaining).to_pylist()
        before = rows


def test_blank_and_ignored_columns_change_no_record():
    graph = graph_of({"a": {"1": ("ant", "rome")}})
    wider = records_of({"a": {"1": ("", "rome", "ant", "secret")}}, ["note", "city", "name", "pin"])
    assert len(graph.follow(wider, ["a.pin"])[1]) == 0
    assert len(graph.follow(wider, ["pin", "city"])[1]) == 1
    assert sorted(graph.nodes["name"].to_pylist()) == ["1", "ant", "name"]


@pytest.mark.parametrize("column_nodes", [False, True])
def test_graphml_reads_back(tmp_path, column_nodes):
    graph_of({"a": {"<1>\x01": ("Ant", "Köln"), "2": ("ant", "")}}).write_graphml(tmp_path / "g.graphml", column_nodes)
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
    adjacency, names = graph.adjacency(column_nodes=False), np.array(graph.nodes["name"].to_pylist())
    walks = Walker(adjacency, graph.of_kind(RECORD), rarity).walk(np.zeros(20_000, int), 4, np.random.default_rng(0))
    assert adjacency.toarray()[walks[:, :-1], walks[:, 1:]].all()
    rare, common = np.log(3) ** -rarity, np.log(21) ** -rarity
    assert (names[walks[:, 1]] == "rare").mean() == pytest.approx(rare / (rare + common), abs=0.01)
    after_common = pd.Series(walks[names[walks[:, 1]] == "common", 2]).value_counts(normalize=True)
    assert after_common.tolist() == pytest.approx([1 / 20] * 20, abs=0.015)
