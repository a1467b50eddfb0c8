"""Finding entities by what their records hold."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from em_pipeline.core.pairs import Positions
from em_pipeline.explaining.findings import Findings
from em_pipeline.records.text import arrow_strings


class Search:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    def find(self, query: str, groups: Positions) -> Positions:
        """A record of each group that has every word in one record, or is named by its id. Those named come first,
        and then the largest."""
        findings, query = self._findings, query.strip()
        found = np.arange(len(groups))
        texts = self._texts
        for word in pc.utf8_lower(pa.array(query.split(), pa.string())).to_pylist():
            has_word = pc.match_substring(texts, word)
            texts, found = texts.filter(has_word), found[np.asarray(has_word)]
        keys, (source, _, id) = findings.records.keys, query.partition(":")
        named = ((keys["id"] == query) | ((keys["source"] == source) & (keys["id"] == id))).to_numpy()
        if query.isdecimal() and len(query) < 19:
            named = named | (findings.entity_ids == int(query))
        largest_first = found[np.argsort(-np.bincount(groups)[groups[found]], kind="stable")]
        ranked = np.append(np.flatnonzero(named), largest_first)
        return ranked[np.sort(np.unique(groups[ranked], return_index=True)[1])]

    @cached_property
    def _texts(self) -> pa.Array:
        parts = []
        for table in self._findings.records.tables.values():
            columns = [arrow_strings(table.index.to_series()), *(arrow_strings(table[name]) for name in table.columns)]
            parts.append(pc.utf8_lower(pc.binary_join_element_wise(*columns, pa.scalar(" ", pa.large_string()))))
        return pa.concat_arrays(parts)
