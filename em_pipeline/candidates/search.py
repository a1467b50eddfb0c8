"""The pairs worth scoring: each record's lexical and vector neighbours in each source that it is compared with.

Beside `left` and `right`, the result has `found` (false for a labelled pair that search missed) and, after a lexical
search, the similarities of whole records from `similarities`. It is sorted by pair. Of exact copies in one source only
the first is searched for, and it is paired with the others.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from em_pipeline.candidates.lexical import LexicalIndex
from em_pipeline.candidates.vector_search import Plan, VectorSearch, nearest_vectors
from em_pipeline.core.memory import release_memory
from em_pipeline.core.pairs import (
    Pairs,
    Positions,
    Vectors,
    distinct,
    ends,
    from_keys,
    keys_of,
    label_of,
    pair_keys,
    places,
    positions_of,
    sides,
    touching,
)
from em_pipeline.core.sharding import Columns
from em_pipeline.core.sparse import pattern, row_sums, with_data
from em_pipeline.records.segment_rows import TermRows
from em_pipeline.records.serialized import Serialized

NEIGHBOURS = 12
MOST_POSTINGS = 20_000  # that a query reads
_FEWEST_POSTINGS = 60
_POSTINGS_IN_ALL = 30_000_000
_AFFORDABLE_WORDS = 20  # a word is common, and is paired, if a query could not look up this many like it
_NEIGHBOURS_IN_ALL = 6_000_000  # a bound on the work: past it each record gets fewer, down to half
_FEWEST_NEIGHBOURS = 3
# A record whose neighbours are all this alike may be in a large entity, and is asked for more.
_CROWDED = 0.55
_CROWDED_SHARE = 0.9
WIDER_SEARCHES = (4 * NEIGHBOURS, 16 * NEIGHBOURS)


class Search(NamedTuple):
    is_lexical: bool = True
    by_vectors: VectorSearch = nearest_vectors
    # Static vectors find little that lexical search misses, and indexing a whole large table is slow.
    most_vectors: int = 16_000


USUAL_SEARCH = Search()


def _similarities(one: list[TermRows], other: list[TermRows], left: np.ndarray, right: np.ndarray) -> Columns:
    (our_words, our_trigrams), (their_words, their_trigrams) = one, other
    ours, theirs = our_words.vectors[left], their_words.rows(right)
    rarities = with_data(ours, our_words.rarity.take(ours.indices))
    products = {
        "words": our_words.aligned(ours).multiply(theirs),
        "trigrams": our_trigrams.rows(left).multiply(their_trigrams.rows(right)),
        "evidence": our_words.aligned(rarities).multiply(pattern(theirs)),
    }
    return {name: row_sums(shared, shared.data) for name, shared in products.items()}


def similarities(serialized: Serialized, pairs: Pairs) -> Columns:
    """The cosines of words and of trigrams, and the rarity of the shared words added up."""
    segments, records = serialized.segments, [np.asarray(pairs[end]) for end in ("left", "right")]
    return segments.per_pair(_similarities, segments.bags, records, "Comparing candidates")


def neighbour_counts(sizes: np.ndarray, compared: np.ndarray, record_count: int) -> np.ndarray:
    """How many neighbours a record of one source looks for in another. `sizes` count their searchable records."""
    k = np.clip(_NEIGHBOURS_IN_ALL / max(record_count, 1), NEIGHBOURS / 2, NEIGHBOURS)
    # A large table's records are reached by the small one's searches, and need few of their own.
    shares = np.minimum(1, sizes / np.maximum(sizes, 1)[:, None]) / compared.sum(axis=1, keepdims=True)
    return np.maximum(_FEWEST_NEIGHBOURS, np.round(k * shares)).astype(int) + np.eye(len(sizes), dtype=int)


def postings_budget(record_count: int) -> int:
    return int(np.clip(_POSTINGS_IN_ALL / max(record_count, 1), _FEWEST_POSTINGS, MOST_POSTINGS))


def searches(serialized: Serialized) -> Plan:
    compared = serialized.compared
    members = [
        np.flatnonzero(serialized.is_searchable & (serialized.source_numbers == s)) for s in range(len(compared))
    ]
    counts = neighbour_counts(np.array([len(records) for records in members]), compared, len(serialized))
    return [
        (indexed, [(members[source], int(counts[source, target])) for source in np.flatnonzero(compared[target])])
        for target, indexed in enumerate(members)
    ]


def crowded(queries: Positions, pairs: pd.DataFrame, width: int, found_themselves: Positions) -> Positions:
    """The queries, in order, nearly all of whose `width` neighbours are much alike."""
    alike = np.sort(np.append(found_themselves, ends(pairs[pairs["trigrams"].to_numpy() >= _CROWDED])))
    return queries[alike.searchsorted(queries, "right") - alike.searchsorted(queries) >= _CROWDED_SHARE * width]


def _measured(serialized: Serialized, keys: Positions) -> pd.DataFrame:
    pairs = sides(keys)
    return pd.DataFrame(pairs | similarities(serialized, pairs), copy=False)


def _lexical_pairs(
    serialized: Serialized, index: LexicalIndex, queries: Positions, source: int, k: int
) -> Iterator[pd.DataFrame]:
    for width in (k, *WIDER_SEARCHES):
        asked, found = index.nearest(queries, source, width)
        pairs = _measured(serialized, distinct(pair_keys(asked, found)[asked != found]))
        yield pairs
        queries = crowded(queries, pairs, width, asked[asked == found])
        queries = queries[~serialized.is_anonymous[queries]]  # their crowds are chance, and no entity
        if not len(queries):
            return


def lexical_index(serialized: Serialized, budgets: int = 1) -> LexicalIndex:
    """A query reads so many times the usual postings."""
    budget = postings_budget(serialized.record_count)
    return LexicalIndex(serialized, budgets * budget, common_from=budget // _AFFORDABLE_WORDS)


def _lexical_neighbours(serialized: Serialized, plan: Plan) -> pd.DataFrame:
    index, parts = lexical_index(serialized), [_measured(serialized, np.empty(0, np.int64))]
    for indexed, askers in plan:
        for queries, k in askers:
            parts += _lexical_pairs(serialized, index, queries, serialized.source_numbers[indexed[0]], k)
    return pd.concat(parts, ignore_index=True)


def _among_the_loneliest(plan: Plan, lexical: pd.DataFrame, count: int, limit: int) -> Plan:
    """In sources of more than `limit` records, vectors are searched only for those that lexical search served worst."""
    company = np.zeros(count, np.float32)
    for records in positions_of(lexical):
        np.maximum.at(company, records, lexical["trigrams"].to_numpy())

    def loneliest(records: Positions) -> Positions:
        return np.sort(records[np.argsort(company[records], kind="stable")[:limit]])

    narrowed = []
    for indexed, askers in plan:
        askers = [(loneliest(queries), k) for queries, k in askers]
        query_count = sum(len(queries) for queries, _ in askers)
        narrowed.append((loneliest(indexed) if query_count * len(indexed) > limit**2 else indexed, askers))
    return narrowed


def between_originals(serialized: Serialized, pairs: pd.DataFrame) -> Positions:
    """The key of each pair once its records stand for their exact copies."""
    keys, rows = keys_of(pairs), np.flatnonzero(touching(pairs, ~serialized.is_original))
    keys[rows] = pair_keys(*(serialized.originals[end[rows]] for end in positions_of(pairs)))
    return keys


def _copies_across_sources(serialized: Serialized) -> Positions:
    """Search may overlook an exact copy in another source among many near ones."""
    searchable = np.flatnonzero(serialized.is_searchable)
    contents = serialized.contents[searchable]
    if not (is_repeated := pd.Index(contents).duplicated(keep=False)).any():
        return searchable[:0]
    records = pd.DataFrame({"content": contents[is_repeated], "at": searchable[is_repeated]})
    joined = records.merge(records, on="content")
    return pair_keys(joined["at_x"].to_numpy(), joined["at_y"].to_numpy())


def find_candidates(
    serialized: Serialized, embeddings: Vectors, labels: pd.DataFrame, search: Search = USUAL_SEARCH
) -> pd.DataFrame:
    plan = [(indexed, [one for one in askers if len(one[0])]) for indexed, askers in searches(serialized)]
    plan = [(indexed, askers) for indexed, askers in plan if askers and len(indexed)]
    if not search.is_lexical:
        return assembled(serialized, search.by_vectors(plan, embeddings), labels)
    lexical = _lexical_neighbours(serialized, plan)
    by_vectors = search.by_vectors(
        _among_the_loneliest(plan, lexical, len(serialized), search.most_vectors), embeddings
    )
    release_memory()
    pairs = assembled(serialized, np.append(keys_of(lexical), by_vectors), labels)
    release_memory()
    return _with_similarities(serialized, pairs, lexical)


def assembled(serialized: Serialized, searched: Positions, labels: pd.DataFrame) -> pd.DataFrame:
    """The pairs with these keys, and those of exact copies and of labels."""
    found = distinct(np.append(searched, _copies_across_sources(serialized)))
    copies = pair_keys(serialized.originals, np.arange(len(serialized)))[~serialized.is_original]
    keys = distinct(np.concatenate([found, copies, between_originals(serialized, labels), keys_of(labels)]))
    pairs = from_keys(keys[~_are_loops(keys)])
    keys = between_originals(serialized, pairs)
    pairs["found"] = _are_loops(keys) | (places(found, keys) >= 0)
    return pairs


def _are_loops(keys: Positions) -> np.ndarray:
    return np.equal(*sides(keys).values())


def _with_similarities(serialized: Serialized, pairs: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    rows = np.full(len(pairs) + 1, -1, np.int32)
    rows[places(keys_of(pairs), keys_of(known))] = np.arange(len(known))
    missing = (rows := rows[:-1]) < 0
    for name, measured in similarities(serialized, pairs[missing]).items():
        values = np.append(known[name].to_numpy(), np.float32(0))[rows]
        values[missing] = measured
        pairs[name] = values
    return pairs


def candidate_recall(candidates: pd.DataFrame, labels: pd.DataFrame) -> float | None:
    """The share of the pairs labelled the same that search found by itself."""
    found = candidates["found"].to_numpy()[label_of(candidates, labels) == 1]
    return float(found.mean()) if len(found) else None
