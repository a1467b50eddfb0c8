"""The stored values that rules compare, and the holders of each `same_if` value."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from em_pipeline.core.pairs import distinct
from em_pipeline.entities.rule_values import NO_VALUES, default_values, rule_values
from em_pipeline.entities.rulebook import Rulebook
from em_pipeline.entities.rules import NO_RULES, Rules
from em_pipeline.resolving.excerpt import Excerpt, Numbers
from em_pipeline.resolving.numbered import NumberedRecords, Renumbering
from em_pipeline.store.keyed_table import KeyedTable, Rows

HOLDERS_OF_A_PLACEHOLDER = 100  # at least
_FEWEST_NAMED = 2  # holders of a default, for it to be worth a warning

Values = NDArray[np.uint64]


class Placeholders(BaseModel):
    """The `same_if` values that join nobody."""

    clauses: dict[int, int] = {}  # by value


class Placeholder(NamedTuple):
    """For a warning."""

    rule: str
    holders: int
    written: str  # a record's own text


@dataclass(frozen=True)
class RuleIndex:
    book: Rulebook
    values: KeyedTable  # by number: `clause` and `value`
    holders: KeyedTable  # by `same_if` value: every `number` that has held it
    departures: KeyedTable  # by `same_if` value: a row for each of those that has gone
    placeholders: Placeholders

    @classmethod
    def of(cls, book: Rulebook, everything: Excerpt) -> Self:
        values = _by_number(rule_values(book, book.tables(everything.records)) if book else NO_VALUES, everything)
        joining = _joining(values, book)
        tables = KeyedTable.of(*_by_record(values)), KeyedTable.of(*_by_value(joining))
        index = cls(book, *tables, KeyedTable.of(NO_VALUES["value"].to_numpy(), {}), Placeholders())
        return index._with_placeholders_among(joining[joining["value"].duplicated()])

    def __bool__(self) -> bool:
        return bool(self.book)

    def after(self, change: Renumbering, fresh_values: pd.DataFrame | None = None) -> "RuleChange":
        """The fresh records' values are read from their cells, unless they are given."""
        if not self:
            return RuleChange(self, change.fresh[:0])
        fresh = Excerpt(change.records, change.fresh, among=None)
        if fresh_values is None:
            fresh_values = rule_values(self.book, self.book.tables(fresh.records))
        arrived = _by_number(fresh_values, fresh)
        gained, lost = _joining(arrived, self.book), _joining(self._values_of(change.gone), self.book)
        changed = pd.concat([gained, lost])
        after = replace(
            self,
            values=self.values.plus(*_by_record(arrived)),
            holders=self.holders.plus(*_by_value(gained)),
            departures=self.departures.plus(lost["value"].to_numpy(), {}),
        )._with_placeholders_among(changed)
        still_placeholders = np.intersect1d(self._placeholders, after._placeholders)
        stirred = after._holding(np.setdiff1d(changed["value"].to_numpy(), still_placeholders), change.records)
        return RuleChange(after, stirred)

    def partners(self, numbers: Numbers, records: NumberedRecords) -> Numbers:
        """The records that share a `same_if` value with these, and those of these that have one."""
        if not self.book.same_if:
            return numbers[:0]
        values = _joining(self._values_of(numbers), self.book)["value"].to_numpy()
        return self._holding(np.setdiff1d(values, self._placeholders), records)

    def rules(self, excerpt: Excerpt) -> Rules:
        if not self:
            return NO_RULES
        places, rows = self.values.every(excerpt.numbers)
        return Rules.of(self.book, pd.DataFrame({"record": places, **rows}), self._placeholders, len(excerpt))

    def placeholder_counts(self) -> Counter[str]:
        """How many each rule has."""
        return Counter(self.book.clauses[clause] for clause in self.placeholders.clauses.values())

    def named_placeholders(self, records: NumberedRecords, most: int) -> list[Placeholder]:
        """The most widely held first. These hold record values, so they are for the user's eyes and not for a log."""
        counts = self._holder_counts(self._placeholders)
        named = []
        for place in np.argsort(-counts, kind="stable")[:most]:
            holders = self._holding(self._placeholders[[place]], records)[:HOLDERS_OF_A_PLACEHOLDER]
            cells = Excerpt(records, records.in_key_order(holders), among=None).records
            clause = self.placeholders.clauses[int(self._placeholders[place])]
            written = [self.book.fields[name].commonest(self.book.tables(cells)) for name in self.book.same_if[clause]]
            named.append(Placeholder(self.book.clauses[clause], int(counts[place]), ", ".join(written)))
        return named

    @cached_property
    def _placeholders(self) -> Values:
        return np.array(sorted(self.placeholders.clauses), np.uint64)

    def _with_placeholders_among(self, changed: pd.DataFrame) -> Self:
        """`changed` has the values whose holders are to be counted again."""
        if changed.empty:
            return self
        values, first = np.unique(changed["value"].to_numpy(), return_index=True)
        least = np.where(np.isin(values, default_values(self.book)), _FEWEST_NAMED, HOLDERS_OF_A_PLACEHOLDER)
        are_placeholders = self._holder_counts(values) >= least
        kept = np.setdiff1d(self._placeholders, values).tolist()
        clauses = changed["clause"].to_numpy()[first[are_placeholders]]
        found = dict(zip(values[are_placeholders].tolist(), clauses.tolist(), strict=True))
        return replace(self, placeholders=Placeholders(clauses={v: self.placeholders.clauses[v] for v in kept} | found))

    def _holder_counts(self, values: Values) -> np.ndarray:
        return self.holders.count(values) - self.departures.count(values)

    def _holding(self, values: Values, records: NumberedRecords) -> Numbers:
        numbers = distinct(self.holders.every(values)[1]["number"].astype(np.int64))
        return numbers[records.are_live(numbers)]

    def _values_of(self, numbers: Numbers) -> pd.DataFrame:
        places, rows = self.values.every(numbers)
        return pd.DataFrame({"record": numbers[places], **rows})


@dataclass(frozen=True)
class RuleChange:
    index: RuleIndex
    stirred: Numbers  # the live records that may have gained or lost a `same_if` partner


def _by_number(values: pd.DataFrame, excerpt: Excerpt) -> pd.DataFrame:
    return values.assign(record=excerpt.numbers[values["record"].to_numpy()].astype(np.int32))


def _joining(values: pd.DataFrame, book: Rulebook) -> pd.DataFrame:
    return values[values["clause"].to_numpy() < len(book.same_if)]


def _by_record(values: pd.DataFrame) -> tuple[np.ndarray, Rows]:
    return values["record"].to_numpy(), {name: values[name].to_numpy() for name in ("clause", "value")}


def _by_value(values: pd.DataFrame) -> tuple[np.ndarray, Rows]:
    return values["value"].to_numpy(), {"number": values["record"].to_numpy()}
