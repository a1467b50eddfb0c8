"""The pairs worth scoring: each record's lexical and vector neighbours in each source that it is compared with.

Beside `left` and `right`, the result has `found` (false for a labelled pair that search missed) and, after a lexical
search, the similarities of whole records from `similarities`. It is sorted by pair. Of exact copies in one source only
the first is searched for, and it is paired with the others.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from em_pipeline.candidates.lexical import LexicalIndex
from em_pipeline.candidates.vector_search import Plan, VectorSearch, nearest_vectors
from em_pipeline.candidates.word_pairs import word_pairs
from em_pipeline.core.memory import release_memory
from em_pipeline.core.pairs import (
    Positions,
    Vectors,
    distinct,
    ends,
    from_keys,
    keys_of,
    label_of,
    pair_keys,
    places,
    shared_entries,
)
from em_pipeline.core.sharding import Columns, in_shards, pairs_of_a_shard
from em_pipeline.core.sparse import row_sums
from em_pipeline.records.serialized import Serialized
from em_pipeline.records.terms import Terms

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


def similarities(terms: Terms, left: Positions, right: Positions) -> Columns:
    """The cosines of words and of trigrams, and the rarity of the shared words added up."""
    word_vectors, trigram_vectors, rarity = terms.words.vectors, terms.trigrams.vectors, terms.words.rarity

    def measure(left: Positions, right: Positions) -> Columns:
        words = shared_entries(word_vectors, left, right)
        trigrams = shared_entries(trigram_vectors, left, right)
        return {
            "words": row_sums(words, words.data),
            "trigrams": row_sums(trigrams, trigrams.data),
            "evidence": row_sums(words, rarity[words.indices]),
        }

    return in_shards(measure, [left, right], "Comparing candidates", pairs_of_a_shard(terms.word_counts))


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


def _measured(terms: Terms, keys: Positions) -> pd.DataFrame:
    pairs = from_keys(keys)
    return pairs.assign(**similarities(terms, *ends(pairs)))


def _lexical_pairs(
    serialized: Serialized, bags: list[csr_array], index: LexicalIndex, queries: Positions, k: int
) -> Iterator[pd.DataFrame]:
    terms = serialized.terms
    for width in (k, *WIDER_SEARCHES):
        asked, found = index.nearest(bags, queries, width)
        pairs = _measured(terms, distinct(pair_keys(asked, found)[asked != found]))
        yield pairs
        queries = crowded(queries, pairs, width, asked[asked == found])
        queries = queries[~serialized.is_anonymous[queries]]  # their crowds are chance, and no entity
        if not len(queries):
            return


def search_bags(serialized: Serialized) -> list[csr_array]:
    """Each record's words, trigrams and pairs of common words."""
    terms = serialized.terms
    common_from = postings_budget(terms.record_count) // _AFFORDABLE_WORDS
    paired = word_pairs(terms.words, serialized.is_searchable, common_from)
    return [terms.words.vectors, terms.trigrams.vectors, paired]


def _lexical_neighbours(serialized: Serialized, plan: Plan) -> pd.DataFrame:
    terms = serialized.terms
    budget = postings_budget(terms.record_count)
    bags = search_bags(serialized)
    parts = [_measured(terms, np.empty(0, np.int64))]
    for indexed, askers in plan:
        release_memory()
        index = LexicalIndex(bags, indexed, budget)
        release_memory()
        for queries, k in askers:
            parts += _lexical_pairs(serialized, bags, index, queries, k)
    return pd.concat(parts)


def _among_the_loneliest(plan: Plan, lexical: pd.DataFrame, count: int, limit: int) -> Plan:
    """In sources of more than `limit` records, vectors are searched only for those that lexical search served worst."""
    company = np.zeros(count, np.float32)
    for records in ends(lexical):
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
    left, right = ends(pairs)
    return pair_keys(serialized.originals[left], serialized.originals[right])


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
    pairs = assembled(serialized, np.append(keys_of(lexical), by_vectors), labels)
    return _with_similarities(serialized.terms, pairs, lexical)


def assembled(serialized: Serialized, searched: Positions, labels: pd.DataFrame) -> pd.DataFrame:
    """The pairs with these keys, and those of exact copies and of labels."""
    found = distinct(np.append(searched, _copies_across_sources(serialized)))
    copies = pair_keys(serialized.originals, np.arange(len(serialized)))[~serialized.is_original]
    keys = distinct(np.concatenate([found, copies, between_originals(serialized, labels), keys_of(labels)]))
    pairs = from_keys(keys[keys >> 32 != keys & 0xFFFFFFFF])
    originals = between_originals(serialized, pairs)
    are_copies = originals >> 32 == originals & 0xFFFFFFFF
    pairs["found"] = are_copies | (places(found, originals) >= 0)
    return pairs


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
