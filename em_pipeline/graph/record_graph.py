"""The graph of some records: a node for each record, word and column, and an edge wherever one holds another."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from em_pipeline.core.sparse import incidence, rows_of
from em_pipeline.records.table import Records
from em_pipeline.records.text import arrow_strings, tokenize

Nodes = NDArray[np.int64]
HASH_BITS = 31  # two words in a hash share a vector, which is rare and does little harm


class RecordGraph:
    """The nodes are the records, by position, then the words, and then the columns if they are wanted."""

    def __init__(self, records: Records, ignore: Collection[str], column_nodes: bool = False) -> None:
        self.records = records
        used = [
            (start, name, table[name])
            for start, (source, table) in zip(records.starts, records.tables.items(), strict=False)
            for name in sorted(table.columns)
            if name not in ignore and f"{source}.{name}" not in ignore
        ]
        texts = pa.chunked_array([arrow_strings(cells) for *_, cells in used], pa.large_string())
        values = pc.dictionary_encode(texts.combine_chunks())  # most values repeat
        words_of_values, self.words = incidence(tokenize(values.dictionary))
        words_of_cells = words_of_values[values.indices.to_numpy()]

        names = sorted({name for _, name, _ in used})
        self.columns = pa.array(names if column_nodes else [], pa.string())
        holders = [[start + np.arange(len(cells)) for start, _, cells in used]]
        if column_nodes:
            first_column = len(records) + len(self.words)
            holders.append([np.full(len(cells), first_column + names.index(name)) for _, name, cells in used])
        cells = rows_of(words_of_cells)
        tails = np.concatenate([np.concatenate([np.empty(0, np.int64), *nodes])[cells] for nodes in holders])
        heads = np.tile(words_of_cells.indices, len(holders))
        # A row for each node and a column for each word.
        self.holds = sparse.csr_array((np.ones(len(tails), bool), (tails, heads)), shape=(len(self), len(self.words)))

    def __len__(self) -> int:
        return len(self.records) + len(self.words) + len(self.columns)

    @cached_property
    def word_hashes(self) -> NDArray[np.int64]:
        return hashes(self.words)

    def adjacency(self) -> sparse.csr_array:
        holds = self.holds
        edges = sparse.csr_array((holds.data, holds.indices + len(self.records), holds.indptr), (len(self), len(self)))
        return edges + edges.T

    def write_graphml(self, path: Path) -> None:
        import networkx as nx

        sources, ids = (_for_xml(arrow_strings(self.records.keys[name])) for name in ("source", "id"))
        nodes = [{"kind": "record", "source": source, "name": id} for source, id in zip(sources, ids, strict=True)]
        nodes += [{"kind": "value", "name": word} for word in _for_xml(self.words)]
        nodes += [{"kind": "column", "name": column} for column in _for_xml(self.columns)]
        graph: nx.Graph = nx.Graph()
        graph.add_nodes_from(enumerate(nodes))
        edges = sparse.triu(self.adjacency())
        graph.add_edges_from(zip(edges.row.tolist(), edges.col.tolist(), strict=True))
        nx.write_graphml(graph, path)


def hashes(names: pa.Array) -> NDArray[np.int64]:
    """What stands for a word or a column in the stored model, which keeps no vocabulary."""
    wide = pd.util.hash_array(names.to_numpy(zero_copy_only=False), categorize=False)
    return (wide >> (64 - HASH_BITS)).astype(np.int64)


def _for_xml(texts: pa.Array) -> list[str]:
    """XML cannot hold control characters."""
    return pc.replace_substring_regex(texts, r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]", "\ufffd").to_pylist()
