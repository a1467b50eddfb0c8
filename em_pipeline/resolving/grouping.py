"""Matches, groups and entity ids by record number, and which of them a change can touch."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from em_pipeline.core.pairs import Positions, distinct, ends
from em_pipeline.entities.ids import Assignment
from em_pipeline.entities.linking import Linkage
from em_pipeline.resolving.excerpt import Excerpt, Numbers, as_frame, as_rows
from em_pipeline.resolving.numbered import NumberedRecords
from em_pipeline.resolving.rescoring import Scores
from em_pipeline.resolving.rule_index import RuleIndex
from em_pipeline.store.keyed_table import KeyedTable, Rows


def chains_of(
    numbers: Numbers, records: NumberedRecords, scores: Scores, threshold: float, labels: pd.DataFrame, rules: RuleIndex
) -> Numbers:
    """These records, and all that accepted pairs, "same" labels and `same_if` lead to. Clustering looks no further."""
    same = np.stack(ends(labels))[:, labels["same"].to_numpy()]
    reached = frontier = distinct(numbers)
    while len(frontier):
        labelled = same[:, np.isin(same, frontier).any(axis=0)].ravel()
        partners = [scores.partners(frontier, records, threshold), labelled, rules.partners(frontier, records)]
        frontier = np.setdiff1d(np.concatenate(partners), reached)
        reached = np.append(reached, frontier)
    return reached


@dataclass(frozen=True)
class Relation:
    """Records that are clustered again get new groups. A pair counts while its left record is in the pair's group."""

    groups: KeyedTable
    matches: KeyedTable
    conflicts: KeyedTable
    rules: RuleIndex

    @classmethod
    def of(cls, everything: Excerpt, linkage: Linkage, rules: RuleIndex) -> Self:
        groups, matches, conflicts = (KeyedTable.of(*rows) for rows in _rows(everything, linkage, first_group=0))
        return cls(groups, matches, conflicts, rules)

    def plus(self, excerpt: Excerpt, linkage: Linkage, rules: RuleIndex) -> Self:
        groups, matches, conflicts = _rows(excerpt, linkage, first_group=len(self.groups))
        return type(self)(
            self.groups.plus(*groups), self.matches.plus(*matches), self.conflicts.plus(*conflicts), rules
        )

    def linkage(self, excerpt: Excerpt) -> Linkage:
        groups = self.groups.newest(excerpt.numbers)["group"]
        matches, conflicts = (
            excerpt.pairs_here(self.led_by(table, excerpt.numbers)) for table in (self.matches, self.conflicts)
        )
        return Linkage(matches, pd.factorize(groups)[0], conflicts)

    def led_by(self, pairs: KeyedTable, numbers: Numbers) -> pd.DataFrame:
        """The `matches` or `conflicts` that are stored under these records."""
        places, rows = pairs.every(numbers)
        counts = rows.pop("group") == self.groups.newest(numbers)["group"][places]
        return as_frame({"left": numbers[places], **rows})[counts]


def _rows(excerpt: Excerpt, linkage: Linkage, first_group: int) -> list[tuple[np.ndarray, Rows]]:
    numbers, groups = excerpt.numbers.astype(np.int32), first_group + linkage.groups
    rows: list[tuple[np.ndarray, Rows]] = [(numbers, {"group": groups})]
    for pairs in (linkage.matches, linkage.conflicts):
        columns = as_rows(pairs)
        left, right = columns.pop("left"), columns.pop("right")
        rows.append((numbers[left], {"right": numbers[right], **columns, "group": groups[left]}))
    return rows


class Census(BaseModel):
    sizes: dict[int, int] = {}  # how many entities have each number of records
    next_id: int = 1

    def after(self, ended: np.ndarray, assignment: Assignment) -> Self:
        """`ended` has the entity id of each record whose entity the assignment replaces."""
        sizes = Counter(self.sizes) + _sizes(assignment.entity_ids) - _sizes(ended)
        return type(self)(sizes=dict(sorted(sizes.items())), next_id=assignment.next_id)


def _sizes(entity_ids: np.ndarray) -> Counter[int]:
    sizes, counts = np.unique(np.unique(entity_ids, return_counts=True)[1], return_counts=True)
    return Counter(dict(zip(sizes.tolist(), counts.tolist(), strict=True)))


@dataclass(frozen=True)
class Entities:
    ids: KeyedTable
    census: Census
    changes: pd.DataFrame  # as in Assignment, since the last commit
    reassigned: pd.DataFrame  # source, id and entity_id, where that is news. It is missing for a deleted record

    @classmethod
    def numbered(cls, everything: Excerpt, assignment: Assignment) -> Self:
        """Every id is assigned anew, so none is listed as reassigned."""
        ids = KeyedTable.of(everything.numbers.astype(np.int32), {"entity_id": assignment.entity_ids})
        census = Census().after(assignment.entity_ids[:0], assignment)
        return cls(ids, census, assignment.changes, everything.keys[:0].assign(entity_id=0))

    def of(self, numbers: Numbers) -> Positions:
        return self.ids.newest(numbers)["entity_id"]
