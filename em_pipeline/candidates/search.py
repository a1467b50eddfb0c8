"""The pairs worth scoring: each record's lexical and vector neighbours in each source that it is compared with.

Beside `left` and `right`, the result has `found` (false for a labelled pair that search missed), `copy` (a record and
its exact copy in one source: only the first of those is searched for) and, for the default method, the similarities of
whole records from `similarities`. It is sorted by pair.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from em_pipeline.candidates.lexical import QUERIES_OF_A_SHARD, LexicalIndex
from em_pipeline.candidates.word_pairs import word_pairs
from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.pairs import (
    carried,
    distinct,
    ends,
    from_keys,
    keys_of,
    label_of,
    pair_keys,
    places,
    shared_entries,
    touching,
)
from em_pipeline.core.sharding import Columns, each_shard, in_shards
from em_pipeline.core.sparse import row_sums
from em_pipeline.records.serialized import Serialized
from em_pipeline.records.table import Earlier, Positions
from em_pipeline.records.terms import Terms
from em_pipeline.thresholds.em_join import FLOOR

NEIGHBOURS = 12
MOST_POSTINGS = 20_000  # that a query reads
_FEWEST_POSTINGS = 60
_POSTINGS_IN_ALL = 30_000_000
_AFFORDABLE_WORDS = 20  # a word is common, and is paired, if a query could not look up this many like it
_NEIGHBOURS_IN_ALL = 6_000_000  # a bound on the work: past it each record gets fewer, down to half
# Static vectors find little that lexical search misses, and indexing a whole large table is slow.
_STATIC_VECTORS_SEARCHED = 16_000
_FEWEST_NEIGHBOURS = 3
_VECTOR_SHARE = 3  # vector search adds one neighbour for this many lexical ones
# A record whose neighbours are all this alike may be in a large entity, and is asked for more.
_CROWDED = 0.55
_WIDER_SEARCHES = (4, 16)


def similarities(terms: Terms, left: Positions, right: Positions) -> Columns:
    """The cosines of words and of trigrams, and the rarity of the shared words added up."""

    def measure(left: Positions, right: Positions) -> Columns:
        words = shared_entries(terms.words.vectors, left, right)
        trigrams = shared_entries(terms.trigrams.vectors, left, right)
        return {
            "words": row_sums(words, words.data),
            "trigrams": row_sums(trigrams, trigrams.data),
            "evidence": row_sums(words, terms.words.rarity[words.indices]),
        }

    return in_shards(measure, [left, right], "Comparing candidates")


def _searchable(serialized: Serialized) -> np.ndarray:
    return serialized.is_original & (serialized.frame["content"] != 0).to_numpy()


def searches(serialized: Serialized) -> Iterator[tuple[Positions, list[tuple[Positions, int]]]]:
    """For each source: its searchable records, and each group of records that looks among them, with its k."""
    searchable = _searchable(serialized)
    members = [np.flatnonzero(searchable & (serialized.source_numbers == s)) for s in range(len(serialized.compared))]
    k = np.clip(_NEIGHBOURS_IN_ALL / max(len(serialized), 1), NEIGHBOURS / 2, NEIGHBOURS)
    for target, indexed in enumerate(members):
        askers = []
        for source in np.flatnonzero(serialized.compared[target]):
            # A large table's records are reached by the small one's searches, and need few of their own.
            share = min(1, len(indexed) / max(len(members[source]), 1)) / serialized.compared[source].sum()
            askers.append((members[source], max(_FEWEST_NEIGHBOURS, round(k * share)) + int(source == target)))
        yield indexed, askers


def _measured(terms: Terms, keys: Positions) -> pd.DataFrame:
    pairs = from_keys(keys)
    return pairs.assign(**similarities(terms, *ends(pairs)))


def _lexical_pairs(
    serialized: Serialized, bags: list[csr_array], index: LexicalIndex, queries: Positions, k: int
) -> Iterator[pd.DataFrame]:
    terms = serialized.terms
    for width in (k, *(NEIGHBOURS * factor for factor in _WIDER_SEARCHES)):
        asked, found = index.nearest(bags, queries, width)
        pairs = _measured(terms, distinct(pair_keys(asked, found)[asked != found]))
        yield pairs
        alike = np.append(asked[asked == found], ends(pairs[pairs["trigrams"] >= _CROWDED]))
        queries = queries[np.bincount(alike, minlength=queries[-1] + 1)[queries] >= 0.9 * width]
        queries = queries[~serialized.is_anonymous[queries]]  # their crowds are chance, and no entity
        if not len(queries):
            return


def _asked_searches(
    serialized: Serialized, asking: np.ndarray
) -> Iterator[tuple[Positions, list[tuple[Positions, int]]]]:
    for indexed, askers in searches(serialized):
        askers = [(records[asking[records]], k) for records, k in askers if asking[records].any()]
        if askers and len(indexed):
            yield indexed, askers


def _lexical_neighbours(serialized: Serialized, asking: np.ndarray) -> pd.DataFrame:
    terms = serialized.terms
    budget = int(np.clip(_POSTINGS_IN_ALL / max(terms.record_count, 1), _FEWEST_POSTINGS, MOST_POSTINGS))
    paired = word_pairs(terms.words, _searchable(serialized), budget // _AFFORDABLE_WORDS)
    bags = [terms.words.vectors, terms.trigrams.vectors, paired]
    parts = [_measured(terms, np.empty(0, np.int64))]
    for indexed, askers in _asked_searches(serialized, asking):
        index = LexicalIndex(bags, indexed, budget)
        for queries, k in askers:
            parts += _lexical_pairs(serialized, bags, index, queries, k)
    return pd.concat(parts)


def _vector_pairs(
    nearest: Callable, indexed: Positions, queries: Positions, embeddings: np.ndarray
) -> Iterable[Positions]:
    def search(records: Positions, vectors: np.ndarray) -> Positions:
        rows, found, _ = nearest(vectors)
        return pair_keys(records[rows], indexed[found])

    return each_shard(search, [queries, embeddings[queries]], QUERIES_OF_A_SHARD, "Searching vectors", threads=1)


def _vector_neighbours(
    serialized: Serialized, embeddings: np.ndarray, asking: np.ndarray, lexical: pd.DataFrame, limit: int
) -> Positions:
    """In sources of more than `limit` records, searches only among those that lexical search left loneliest."""
    from em_pipeline.candidates.vector_join import VectorIndex

    company = np.zeros(len(serialized), np.float32)
    for records in ends(lexical):
        np.maximum.at(company, records, lexical["trigrams"].to_numpy())

    def loneliest(records: Positions) -> Positions:
        return np.sort(records[np.argsort(company[records], kind="stable")[:limit]])

    keys = [np.empty(0, np.int64)]
    for indexed, askers in _asked_searches(serialized, asking):
        askers = [(loneliest(queries), k) for queries, k in askers]
        query_count = sum(len(queries) for queries, _ in askers)
        indexed = loneliest(indexed) if query_count * len(indexed) > limit**2 else indexed
        index = VectorIndex(embeddings[indexed], query_count)
        for queries, k in askers:
            keys += _vector_pairs(partial(index.nearest, k=k // _VECTOR_SHARE + 1), indexed, queries, embeddings)
    return np.concatenate(keys)


def _threshold_join(serialized: Serialized, embeddings: np.ndarray, asking: np.ndarray, floor: float) -> Positions:
    from em_pipeline.candidates.vector_join import threshold_join

    keys = [np.empty(0, np.int64)]
    for indexed, askers in searches(serialized):
        for records, _ in askers:
            # The join is symmetric: when every record asks, one direction finds all.
            if len(indexed) and asking[records].any() and (records[0] >= indexed[0] or not asking.all()):
                queries = records[asking[records]]
                rows, found, _ = threshold_join(embeddings[indexed], embeddings[queries], floor)
                keys.append(pair_keys(queries[rows], indexed[found]))
    return np.concatenate(keys)


def between_originals(serialized: Serialized, pairs: pd.DataFrame) -> Positions:
    """The key of each pair once its records stand for their exact copies."""
    left, right = ends(pairs)
    return pair_keys(serialized.originals[left], serialized.originals[right])


def _copies_across_sources(serialized: Serialized) -> Positions:
    """Search may overlook an exact copy in another source among many near ones."""
    records = pd.DataFrame({"content": serialized.frame["content"], "at": serialized.originals})
    records = records[(records["at"] == records.index) & (records["content"] != 0)]
    records = records[records["content"].duplicated(keep=False)]
    joined = records.merge(records, on="content")
    return pair_keys(joined["at_x"].to_numpy(), joined["at_y"].to_numpy())


def find_candidates(
    serialized: Serialized,
    embeddings: np.ndarray,
    labels: pd.DataFrame,
    settings: MatchingSettings,
    earlier: Earlier[pd.DataFrame] | None = None,
    proposed: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """`proposed` are further pairs to consider, such as the graph matcher's neighbours."""
    is_copy = ~serialized.is_original
    asking = np.ones(len(serialized), bool)
    known, wanted = [], [_copies_across_sources(serialized)]
    if earlier:
        before = carried(earlier.result, earlier.positions)
        asking = earlier.positions < 0
        # A copy whose original has gone now stands for itself.
        asking[before["right"][before["copy"] & (before["right"] >= 0)]] = True
        before = before[before["found"] & (before["left"] >= 0) & (before["right"] >= 0)]
        known.append(before[~touching(before, is_copy)].drop(columns=["found", "copy"]))
    if proposed is not None:
        sources = [serialized.source_numbers[records] for records in ends(proposed)]
        wanted.append(between_originals(serialized, proposed[serialized.compared[*sources]]))
    if settings.method == "em-join":
        wanted.append(_threshold_join(serialized, embeddings, asking, min(FLOOR, settings.threshold or FLOOR)))
    else:
        known.append(_lexical_neighbours(serialized, asking))
        limit = len(serialized) if settings.encoder else _STATIC_VECTORS_SEARCHED
        wanted.append(_vector_neighbours(serialized, embeddings, asking, known[-1], limit))

    copies = pair_keys(serialized.originals[is_copy], np.flatnonzero(is_copy))
    found = distinct(np.concatenate([*map(keys_of, known), *wanted]))
    labelled = between_originals(serialized, labels)
    keys = distinct(np.concatenate([found, copies, labelled, keys_of(labels)]))
    pairs = from_keys(keys := keys[keys >> 32 != keys & 0xFFFFFFFF])
    originals = between_originals(serialized, pairs)
    pairs["copy"] = originals >> 32 == originals & 0xFFFFFFFF
    pairs["found"] = pairs["copy"] | (places(found, originals) >= 0)
    return pairs if settings.method == "em-join" else _with_similarities(serialized.terms, pairs, pd.concat(known))


def _with_similarities(terms: Terms, pairs: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    rows = np.full(len(pairs) + 1, -1)
    rows[places(keys_of(pairs), keys_of(known))] = np.arange(len(known))
    missing = (rows := rows[:-1]) < 0
    for name, measured in similarities(terms, *ends(pairs[missing])).items():
        values = np.append(known[name].to_numpy(), np.float32(0))[rows]
        values[missing] = measured
        pairs[name] = values
    return pairs


def candidate_recall(candidates: pd.DataFrame, labels: pd.DataFrame) -> float | None:
    """The share of the pairs labelled the same that search found by itself."""
    found = candidates["found"].to_numpy()[label_of(candidates, labels) == 1]
    return float(found.mean()) if len(found) else None
