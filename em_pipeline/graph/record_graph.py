"""The graph itself: a node for each record, word and column, and the edges of the current records and no others."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from em_pipeline.core.pairs import Positions
from em_pipeline.records.table import Records
from em_pipeline.records.text import tokenize

RECORD, VALUE, COLUMN = range(3)
# A record's name is its id. Only a record has a source, and a fingerprint of its values.
NODES = pa.schema({"kind": pa.int8(), "source": pa.string(), "name": pa.string(), "fingerprint": pa.uint64()})

Nodes = NDArray[np.int64]


@dataclass
class RecordGraph:
    """Nodes are numbered by their row in `nodes`."""

    nodes: pa.Table = field(default_factory=NODES.empty_table)
    # Three rows of nodes: a record, a value that it holds, and the column in which it does.
    cells: NDArray[np.int32] = field(default_factory=lambda: np.empty((3, 0), np.int32))

    def __len__(self) -> int:
        return len(self.nodes)

    def of_kind(self, kind: int) -> Nodes:
        return np.flatnonzero(self.nodes["kind"].to_numpy() == kind)

    def records_in_key_order(self) -> Nodes:
        nodes = self.of_kind(RECORD)
        order = pc.sort_indices(self.nodes.take(nodes), [("source", "ascending"), ("name", "ascending")])
        return nodes[np.asarray(order)]

    def by_source(self, nodes: Nodes) -> list[NDArray[np.bool_]]:
        """For each source that has any of these records, which of them are its own."""
        sources = self.nodes["source"].take(nodes)
        return [np.asarray(pc.equal(sources, source)) for source in pc.unique(sources)]

    def positions_in(self, records: Records) -> Positions:
        """For each node, its record's position, or -1."""
        nodes = self.of_kind(RECORD)
        positions = np.full(len(self), -1)
        keys = self.nodes.select(["source", "name"]).take(nodes).to_pandas()
        positions[nodes] = records.positions(keys["source"], keys["name"])
        return positions

    def follow(self, records: Records, ignore: Collection[str]) -> tuple[NDArray[np.bool_], Nodes]:
        """Becomes the graph of `records`, working only on those that differ. A replaced record gets a new node.

        Returns which of the old nodes remain, in their order and now numbered from 0, and the new records' nodes.
        """
        fingerprints = np.concatenate([np.empty(0, np.uint64), *(_fingerprints(t) for _, t in _used(records, ignore))])
        positions = self.positions_in(records)
        current = positions >= 0
        current[current] = self.nodes["fingerprint"].to_numpy()[current] == fingerprints[positions[current]]
        arriving = np.ones(len(records), dtype=bool)
        arriving[positions[current]] = False

        before = len(self)
        for start, (source, table) in zip(records.starts, _used(records, ignore), strict=False):
            if len(rows := np.flatnonzero(arriving[start : start + len(table)])):
                self._add(source, table.iloc[rows], fingerprints[start + rows])
        remaining = self._keep_records(np.concatenate([current, np.ones(len(self) - before, dtype=bool)]))[:before]
        record_nodes = self.of_kind(RECORD)
        return remaining, record_nodes[record_nodes >= remaining.sum()]

    def adjacency(self, column_nodes: bool) -> sparse.csr_array:
        """Undirected edges from each value to its records and, if wanted, to its columns."""
        records, values, columns = self.cells
        if column_nodes:
            records, values = np.concatenate([records, columns]), np.concatenate([values, values])
        edges = sparse.csr_array((np.ones(len(values), dtype=bool), (records, values)), shape=(len(self), len(self)))
        return edges + edges.T

    def write_graphml(self, path: Path, column_nodes: bool) -> None:
        import networkx as nx

        graph: nx.Graph = nx.Graph()
        # XML cannot hold control characters.
        text = [
            pc.replace_substring_regex(self.nodes[name], r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]", "\ufffd")
            for name in ("source", "name")
        ]
        described = zip(self.nodes["kind"].to_pylist(), *(column.to_pylist() for column in text), strict=True)
        for node, (kind, source, name) in enumerate(described):
            if kind == RECORD:
                graph.add_node(node, kind="record", source=source, name=name)
            elif kind == VALUE or column_nodes:
                graph.add_node(node, kind="value" if kind == VALUE else "column", name=name)
        edges = sparse.triu(self.adjacency(column_nodes))
        graph.add_edges_from(zip(edges.row.tolist(), edges.col.tolist(), strict=True))
        nx.write_graphml(graph, path)

    def save(self, folder: Path) -> None:
        with pa.ipc.new_file(str(folder / "nodes.arrow"), NODES) as file:
            file.write_table(self.nodes.combine_chunks())
        np.save(folder / "cells.npy", self.cells)

    @classmethod
    def load(cls, folder: Path) -> Self:
        with pa.OSFile(str(folder / "nodes.arrow")) as file:
            return cls(pa.ipc.open_file(file).read_all(), np.load(folder / "cells.npy"))

    def _add(self, source: str, table: pd.DataFrame, fingerprints: NDArray[np.uint64]) -> None:
        records = self._append(RECORD, pa.array(table.index, pa.string()), source, fingerprints)
        if not len(table.columns):
            return
        columns = self._find_or_append(COLUMN, pa.array(table.columns, pa.string()))
        words = tokenize(pd.concat([table[column] for column in table.columns], ignore_index=True))
        column, row = np.divmod(np.asarray(pc.list_parent_indices(words)), len(table))
        values = self._find_or_append(VALUE, pc.list_flatten(words).cast(pa.string()))
        self.cells = np.hstack([self.cells, np.stack([records[row], values, columns[column]])], dtype=np.int32)

    def _find_or_append(self, kind: int, names: pa.Array) -> Nodes:
        distinct = pc.unique(names)
        known = self.of_kind(kind)
        # Hashing the few arriving names, and not the many known ones, is the faster way round.
        places = pc.index_in(self.nodes["name"].take(known), distinct).fill_null(-1).to_numpy()
        nodes = np.full(len(distinct), -1)
        nodes[places[places >= 0]] = known[places >= 0]
        new = nodes < 0
        nodes[new] = self._append(kind, distinct.filter(new), "", np.zeros(new.sum(), np.uint64))
        return nodes[np.asarray(pc.index_in(names, distinct))]

    def _append(self, kind: int, names: pa.Array, source: str, fingerprints: NDArray[np.uint64]) -> Nodes:
        columns = [np.full(len(names), kind, np.int8), pa.repeat(source, len(names)), names, fingerprints]
        self.nodes = pa.concat_tables([self.nodes, pa.table(columns, schema=NODES)])
        return np.arange(len(self) - len(names), len(self))

    def _keep_records(self, kept: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Drops the other records, and the values and columns that only they held. Returns which nodes are left."""
        records = self.of_kind(RECORD)
        held = np.zeros(len(self), dtype=bool)
        held[records] = kept[records]
        if not kept[records].all():
            self.cells = self.cells[:, kept[self.cells[0]]]
        held[self.cells[1:]] = True
        if not held.all():
            self.nodes = self.nodes.filter(held)
            self.cells = (np.cumsum(held, dtype=np.int32) - 1)[self.cells]
        return held


def _used(records: Records, ignore: Collection[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    for source, table in records.tables.items():
        yield source, table[sorted(c for c in table.columns if c not in ignore and f"{source}.{c}" not in ignore)]


def _fingerprints(table: pd.DataFrame) -> NDArray[np.uint64]:
    """A hash of each row. Blanks add nothing, so a column that a partition brings leaves the older rows unchanged."""
    parts = [pa.repeat("", len(table))]
    for column in table.columns:
        values = pa.array(table[column], pa.string())
        named = pc.binary_join_element_wise(column, values, "", "\x1f")
        parts.append(pc.if_else(pc.equal(values, ""), "", named))
    rows = pc.binary_join_element_wise(*parts, "")
    return pd.util.hash_array(rows.to_numpy(zero_copy_only=False), categorize=False)
