"""One merged row for each entity. Every value in it is one that a record of the entity really has.

Columns are chosen in groups, such as those of an address, and most groups are one column. Of the records that have
something for a group, those with the most of its essentials stay: a street, or both a given and a family name. The
group's rule narrows them further, and the other rules break its ties.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BaseModel

from em_pipeline.config.golden import GoldenSettings, Rule
from em_pipeline.core.pairs import Positions
from em_pipeline.entities.golden_addresses import Addresses
from em_pipeline.entities.golden_blanks import without_placeholders
from em_pipeline.entities.golden_columns import GoldenColumn, check_golden_names, column_groups, golden_columns
from em_pipeline.entities.golden_merits import DateFormats, Merit, date_formats, merits_of_records
from em_pipeline.reading.columns import distinct_names
from em_pipeline.records.schema import Field
from em_pipeline.records.serialized import Layout, Serialized
from em_pipeline.records.table import Records
from em_pipeline.records.text import arrow_strings, extracted

TIE_BREAKS: tuple[Rule, ...] = ("most_common", "preferred_source", "newest", "longest")
COUNT_COLUMN = "record_count"
SEPARATOR = "; "  # between the values that the rule `all` lists
_NAME_HEADERS = r"(?:name|customer|client|contact)\b"


class GoldenPlan(BaseModel):
    """What is decided from all of a project's records, so that merging only some of them gives the same rows."""

    groups: list[tuple[list[str], Rule]]
    address_lines: list[str]
    preferred_sources: list[str]
    date_formats: DateFormats

    @classmethod
    def of(cls, records: Records, layout: Layout, settings: GoldenSettings) -> Self:
        columns = golden_columns(layout.columns, layout.fields)
        check_golden_names(settings, columns, layout.sources)
        addresses = Addresses(records, columns)
        return cls(
            groups=column_groups(columns, addresses.groups(), settings),
            address_lines=addresses.lines,
            preferred_sources=settings.preferred_sources,
            date_formats=date_formats(records, columns, settings),
        )


class Merged(NamedTuple):
    table: pd.DataFrame  # entity_id and record_count, then the golden columns
    gave: NDArray[np.bool_]  # for each record and golden column, whether the value is that record's


def golden_records(
    records: Records, serialized: Serialized, entity_ids: NDArray, settings: GoldenSettings, plan: GoldenPlan
) -> Merged:
    columns = golden_columns(serialized.layout.columns, serialized.schema)
    ids, entities, sizes = np.unique(entity_ids, return_inverse=True, return_counts=True)
    merits = merits_of_records(records, columns, settings, plan.preferred_sources, plan.date_formats)
    records = without_placeholders(records, serialized)
    values, gave = {}, {name: np.zeros(len(records), bool) for name in columns}
    for names, rule in plan.groups:
        cells = {name: arrow_strings(records.column(columns[name].by_source)) for name in names}
        is_filled = {name: pc.binary_length(column).to_numpy() > 0 for name, column in cells.items()}
        offers = _Offers([columns[name] for name in names], list(cells.values()), plan, serialized, entities, merits)
        rows = np.flatnonzero(np.any(list(is_filled.values()), axis=0))
        if rule == "all":
            givers = offers.first_of_each_value(rows)
            values[names[0]] = _listed(cells[names[0]].take(givers), entities[givers], len(ids))
        else:
            chosen = offers.choose(rows, len(ids), rule)
            givers = chosen[chosen >= 0]
            values |= {name: cells[name].take(pa.array(chosen, mask=chosen < 0)).fill_null("") for name in names}
        for name in names:
            gave[name][givers] = is_filled[name][givers]
    table = {"entity_id": ids, COUNT_COLUMN: sizes}
    headers = distinct_names(list(columns), reserved=table)
    table |= {header: pd.array(values[name], "str") for header, name in zip(headers, columns, strict=True)}
    return Merged(pd.DataFrame(table, copy=False), np.column_stack(list(gave.values())))


def _listed(values: pa.Array, owners: Positions, count: int) -> pa.Array:
    """`owners` are in order."""
    lists = pa.LargeListArray.from_arrays(owners.searchsorted(np.arange(count + 1)), values)
    return pc.binary_join(lists, pa.scalar(SEPARATOR, values.type))


@dataclass(frozen=True)
class _Offers:
    """What each record has for one group of columns. `rows` are always some records' positions, in order."""

    columns: list[GoldenColumn]
    cells: list[pa.Array]
    plan: GoldenPlan
    serialized: Serialized
    entities: Positions
    merits: dict[Rule, Merit]

    def choose(self, rows: Positions, count: int, rule: Rule) -> Positions:
        """For each entity, the record that gives its values, or -1."""
        chosen = np.full(count, -1)
        chosen[self.entities[rows[::-1]]] = rows[::-1]
        if not len(rows := self._disputed(rows, chosen)):
            return chosen
        owners, left = self.entities[rows], np.arange(len(rows))
        for measure in (*self._essentials(rows), *self._measures(rows, rule), -rows):
            best, running = np.full(count, -np.inf), measure[left].astype(np.float64)
            np.maximum.at(best, owners[left], running)
            left = left[running == best[owners[left]]]
        chosen[owners[left]] = rows[left]
        return chosen

    def first_of_each_value(self, rows: Positions) -> Positions:
        """By entity, and within it from the best value to the worst."""
        worst_first = [-measure for measure in reversed(self._measures(rows, TIE_BREAKS[0]))]
        rows = rows[np.lexsort([*worst_first, self.entities[rows]])]
        values = _within_entities(pc.utf8_trim_whitespace(self.cells[0].take(rows)), self.entities[rows])
        return rows[~pd.Index(values).duplicated()]

    def _disputed(self, rows: Positions, first: Positions) -> Positions:
        """Most entities have one record, or records that agree. Only the others need a rule."""
        later = rows[first[self.entities[rows]] != rows]
        is_disputed = np.zeros(len(first), bool)
        for column in self.cells:
            differs = np.asarray(pc.not_equal(column.take(later), column.take(first[self.entities[later]])))
            is_disputed[self.entities[later[differs]]] = True
        return rows[is_disputed[self.entities[rows]]]

    def _measures(self, rows: Positions, rule: Rule) -> list[NDArray]:
        cells = [column.take(rows) for column in self.cells]
        merits: dict[Rule, NDArray] = {name: by_record[rows] for name, by_record in self.merits.items()}
        merits["longest"] = np.sum([pc.utf8_length(pc.utf8_trim_whitespace(column)) for column in cells], axis=0)
        ballots = cells if len(cells) == 1 else [*map(pc.utf8_lower, cells), *self._parts_across_shapes(rows)]
        merits["most_common"] = np.sum([_votes(values, self.entities[rows]) for values in ballots], axis=0)
        merits["most_common"] *= ~self._are_bare_streets(rows)
        return [merits[name] for name in dict.fromkeys([rule, *TIE_BREAKS]) if name in merits]

    def _are_bare_streets(self, rows: Positions) -> NDArray[np.bool_]:
        """Addresses whose source has columns for the town and the like, all of them blank. No letter would arrive."""
        both = zip(self.columns, self.cells, strict=True)
        others = [(column, cells) for column, cells in both if column.name not in self.plan.address_lines]
        if not 0 < len(others) < len(self.columns):
            return np.zeros(len(rows), bool)
        sources = self.serialized.layout.sources
        has_columns = np.array([any(source in column.by_source for column, _ in others) for source in sources])
        is_filled = np.any([pc.binary_length(cells).to_numpy()[rows] for _, cells in others], axis=0)
        return has_columns[self.serialized.source_numbers[rows]] & ~is_filled

    @cached_property
    def _parts(self) -> list[tuple[Field, str, int]]:
        """Of the fields that compare these columns: each part's field, meaning and number."""
        fields = {field.name for column in self.columns for field in column.fields}
        parts = enumerate(self.serialized.schema.parts)
        return [(field, field.parts[name].meaning, number) for number, (field, name) in parts if field.name in fields]

    def _parts_across_shapes(self, rows: Positions) -> list[pa.Array]:
        """So that a record with the whole address in one column supports one that has it in several."""
        ballots = []
        for field, meaning, number in self._parts:
            if any(len(columns) > 1 for columns in field.columns.values()):
                values = self.serialized.values(number).take(rows)
                ballots.append(extracted(values, r"^(?P<it>\S+)") if meaning == "street" else values)
        return ballots

    def _essentials(self, rows: Positions) -> Iterator[NDArray]:
        """How much each record has of what no rule may give up."""
        both = zip(self.columns, self.cells, strict=True)
        if lines := [cells for column, cells in both if column.name in self.plan.address_lines]:
            yield np.any([pc.binary_length(cells).to_numpy()[rows] for cells in lines], axis=0)
        if names := [number for _, meaning, number in self._parts if meaning in ("given", "family")]:
            lengths = np.array([pc.utf8_length(self.serialized.values(number).take(rows)) for number in names])
            yield (lengths > 0).sum(axis=0)
            yield (lengths > 1).sum(axis=0)  # more than an initial
        first, *others = self.columns
        if not others and first.is_of_kind("name", "person") and first.says(_NAME_HEADERS):
            yield ~_are_bare_surnames(self.cells[0].take(rows), self.entities[rows])


def _within_entities(values: pa.Array, owners: Positions) -> Positions:
    """A number that is the same for equal values of one entity."""
    return owners * len(values) + values.dictionary_encode().indices.to_numpy()


def _votes(values: pa.Array, owners: Positions) -> Positions:
    """How many records of its entity have each value. A blank has no votes."""
    same = pd.factorize(_within_entities(values, owners))[0]
    return np.bincount(same)[same] * (pc.binary_length(values).to_numpy() > 0)


def _are_bare_surnames(names: pa.Array, owners: Positions) -> NDArray[np.bool_]:
    """Those that are only the surname of another in the entity. This finds them in names that were not parsed too."""
    names = pc.utf8_lower(pc.utf8_trim_whitespace(names))
    surnames = extracted(pc.replace_substring_regex(names, r"^([^,]+),\s*(.+)$", r"\2 \1"), r"\s(?P<it>\S+)$")
    own, of_others = np.split(_within_entities(pa.concat_arrays([names, surnames]), np.tile(owners, 2)), 2)
    return np.isin(own, of_others)
