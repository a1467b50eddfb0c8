"""Finding entities by what their records hold, whatever the case, the accents and the punctuation."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from em_pipeline.core.pairs import Positions
from em_pipeline.explaining.findings import Findings
from em_pipeline.records.kinds import KINDS
from em_pipeline.records.kinds.kind import WHOLE, Cell, Reading
from em_pipeline.records.text import Strings, arrow_strings, clean, joined, tokenize
from em_pipeline.review.standing import Standing

_FEWEST_PHONE_DIGITS = 6
_LONGEST_ENTITY_ID = 18  # digits


class Search:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    def find(self, query: str, standing: Standing) -> Positions:
        """A record of each entity that has every word in one record, or is named by an id. Those named come first,
        and then the largest."""
        query, groups = query.strip(), standing.groups
        found = self._holding(query) if query else np.arange(len(groups))
        keys, (source, _, id) = self._findings.records.keys, query.partition(":")
        named = ((keys["id"] == query) | ((keys["source"] == source) & (keys["id"] == id))).to_numpy()
        if query.isdecimal() and len(query) <= _LONGEST_ENTITY_ID:
            named = named | (standing.entity_ids == int(query))
        ranked = np.append(np.flatnonzero(named), found[np.argsort(-standing.sizes[found], kind="stable")])
        return ranked[np.sort(np.unique(groups[ranked], return_index=True)[1])]

    def _holding(self, query: str) -> Positions:
        written = arrow_strings(pa.array([query]))
        spellings = [tokenize(written)[0].as_py()]
        if sum(map(str.isdecimal, query)) >= _FEWEST_PHONE_DIGITS and not any(map(str.isalpha, query)):
            national = KINDS["phone"].read([Cell(WHOLE, written)], Reading(kind="phone", roles={}))[WHOLE].text
            spellings.append(tokenize(national)[0].as_py())
        return np.unique(np.concatenate([self._with_all(words) for words in spellings]))

    def _with_all(self, words: list[str]) -> Positions:
        texts = self._texts
        found = np.arange(len(texts) if words else 0)
        for word in words:
            has_word = pc.match_substring(texts, word)
            texts, found = texts.filter(has_word), found[np.asarray(has_word)]
        return found

    @cached_property
    def _texts(self) -> pa.Array:
        """Each record's id and cells, and what those were read as."""
        tables = self._findings.records.tables.values()
        given = [joined([_closed_up(table.index), *(_closed_up(table[name]) for name in table)]) for table in tables]
        return joined([pa.concat_arrays(given), arrow_strings(self._findings.serialized.texts)])


def _closed_up(cells: Strings) -> pa.Array:
    """Clean text without the marks inside words or the gaps in numbers, so that any grouping of digits finds them."""
    return pc.replace_substring_regex(clean(cells), r"-|(\d) ", r"\1")
