"""A score as a sum: a term for each field, and one for the records that compete with the pair.

The scorer is no sum, so the fields' terms are Shapley values (Shapley, "A Value for n-Person Games", 1953). One record
is scored against the other with its fields filled in one after another, and a field's term is how far it moves the
score, on average over the orders and the two records. The last term is what the run's own score differs by from that of
the whole pair by itself.
"""

from dataclasses import dataclass
from itertools import permutations
from math import factorial

import numpy as np
import pandas as pd

from em_pipeline.candidates.search import similarities
from em_pipeline.explaining.findings import Attribute, Findings
from em_pipeline.records.serialized import Serialized, serialize_in
from em_pipeline.records.table import Records
from em_pipeline.scoring.scorer import score_pairs
from em_pipeline.scoring.sieve import Sieve

RIVALS = "other candidates"
_MOST_ORDERS = 120
_MOST_SCORED = 1000  # versions of each record
_NO_LABELS = pd.DataFrame({"left": [0], "right": [0], "same": [False], "chosen": [False]})[:0]


@dataclass(frozen=True)
class Term:
    name: str  # of a field, or RIVALS
    value: float


def score_terms(findings: Findings, left: int, right: int, score: float) -> list[Term]:
    """The fields from the strongest for to the strongest against, and then the rivals. They add up to `score`."""
    values = zip(findings.attributes, findings.values(left), findings.values(right), strict=True)
    fields = [attribute for attribute, one, other in values if attribute.kind and (one or other)]
    places = _orders(len(fields))
    # By order and step, which fields are filled in by then.
    filled = places[:, None, :] <= np.arange(len(fields))[:, None]
    versions, version_of = np.unique(filled.reshape(-1, len(fields)), axis=0, return_inverse=True)
    scores = _scored_alone(findings, (left, right), fields, versions)[version_of.reshape(places.shape)]
    gains = np.take_along_axis(np.diff(scores, axis=1, prepend=0), places, axis=1).mean(axis=0)
    terms = [Term(field.name, float(gain)) for field, gain in zip(fields, gains, strict=True)]
    return [*sorted(terms, key=lambda term: -term.value), Term(RIVALS, score - float(gains.sum()))]


def _orders(count: int) -> np.ndarray:
    """A row an order, with each field's place in it: all of them, or else some, each with its reverse."""
    if factorial(count) <= _MOST_ORDERS:
        return np.array(list(permutations(range(count))))
    drawn = max(1, min(_MOST_ORDERS, _MOST_SCORED // count) // 2)
    places = np.random.default_rng(0).random((drawn, count)).argsort(axis=1)
    return np.vstack([places, count - 1 - places])


def _scored_alone(
    findings: Findings, pair: tuple[int, int], fields: list[Attribute], versions: np.ndarray
) -> np.ndarray:
    """The fitted scorer's score for each version, a mask of the fields that one record keeps: the mean of both ways."""
    whole = np.ones_like(versions)
    masks = np.vstack([versions, whole]), np.vstack([whole, versions])
    sides = [_versions_of(findings, record, fields, kept) for record, kept in zip(sorted(pair), masks, strict=True)]
    tables = {
        source: pd.concat([table[:0], *(side for owner, side in sides if owner == source)], ignore_index=True)
        for source, table in findings.records.tables.items()
    }
    read = serialize_in(findings.serialized.layout, Records(tables, in_order=True))
    # Versions that came out equal would otherwise count as exact copies.
    contents = np.arange(1, len(read) + 1, dtype=np.uint64) * np.uint64(len(tables))
    serialized = Serialized({**read.columns, "content": contents}, read.layout, findings.frequencies)
    pairs = pd.DataFrame(np.arange(len(read)).reshape(2, -1).T, columns=["left", "right"])
    pairs = pairs.assign(found=True, **similarities(serialized, pairs))
    unscreened = findings.scorer.model_copy(update={"passing_mark": -np.inf, "sieve": Sieve()})
    vectors = findings.embed(serialized) if unscreened.needs_details else np.empty(0)
    return (
        score_pairs(unscreened, serialized, vectors, pairs, _NO_LABELS)["score"]
        .to_numpy(float)
        .reshape(2, -1)
        .mean(axis=0)
    )


def _versions_of(
    findings: Findings, record: int, fields: list[Attribute], versions: np.ndarray
) -> tuple[str, pd.DataFrame]:
    """The record's source, and a row of it for each version."""
    source, id = findings.key(record)
    rows = findings.records.tables[source].loc[[id] * len(versions)].reset_index(drop=True)
    for field, is_filled in zip(fields, versions.T, strict=True):
        rows.loc[~is_filled, field.columns.get(source, [])] = ""
    return source, rows
