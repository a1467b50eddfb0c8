"""Which golden columns make an address: by their kinds, their headers, their values and where they stand.

A street from one record and a town from another make an address that nobody has. Matching never needs to know that a
town belongs to a street, so the schema does not say.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from em_pipeline.entities.golden_columns import Columns, GoldenColumn
from em_pipeline.records.composites import PLACES, PURPOSES
from em_pipeline.records.kinds import ANOTHER_PARTY
from em_pipeline.records.kinds.kind import WHOLE
from em_pipeline.records.table import Records
from em_pipeline.records.text import arrow_strings, having

# In headers.
_LINES = r"\b(?:address|addr|street|road)\b"
_OTHER_PARTS = rf"\b(?:{PLACES}|country|district|municipality|house|building|flat|apartment|apt|suite|po box)\b"
_NUMBERS = r"\b(?:no|nr|num|number)\b"
_NOT_POSTAL = r"\b(?:e ?mail|ip|mac|web|url|wallet|phone|dialling|calling)\b"
_ELSEWHERE = rf"\b(birth|death|origin|employer|issu|{ANOTHER_PARTY})"  # a place that is not where the record lives

# In values, with the share of a column that must hold each.
_STREET = (
    r"(?i)\S (?:street|st|road|rd|avenue|ave|lane|drive|court|place|crescent|close|circuit|way|boulevard|blvd)\b"
    r"|(?:stra(?:ss|ß)e|str\.|weg|straat|laan|gatan|vej)(?: |$)|^(?:\d+,? )?(?:rue|via|calle|avenida|rua|ul\.) ",
    0.3,
)
_POSTCODE = (r"(?i)^\s*(?:\d{4,6}(?:-\d{3,4}| ?[a-z]{2})?|[a-z]{1,2}\d[a-z\d]? ?\d[a-z][a-z\d])\s*$", 0.7)
_HOUSE_NUMBER = (r"(?i)^\s*\d{1,5} ?[a-z]?\s*$", 0.7)

_MOST_PLACES = 3  # columns on either side of a postcode, such as a town, a state and a country
_ROWS_SAMPLED = 1000


@dataclass(frozen=True)
class Addresses:
    records: Records
    columns: Columns

    @cached_property
    def lines(self) -> list[str]:
        """The columns that hold a street."""
        return [name for name, column in self.columns.items() if self._is_line(column)]

    def groups(self) -> list[list[str]]:
        """One for each purpose that the headers name, as billing and shipping are two."""
        named_by = {part.name: line for source in self.records.sources for part, line in self._by_position(source)}
        named_by |= {name: column for name, column in self.columns.items() if _is_part(column) or name in self.lines}
        by_purpose: dict[frozenset[str], list[str]] = {}
        for name, column in named_by.items():
            purpose = frozenset(re.findall(PURPOSES, column.words) + re.findall(_ELSEWHERE, column.words))
            by_purpose.setdefault(purpose, []).append(name)
        own = [purpose for purpose in sorted(by_purpose, key=len) if not re.search(_ELSEWHERE, " ".join(purpose))]
        with_a_line = [purpose for purpose in own if set(by_purpose[purpose]) & set(self.lines)]
        for purpose in own:
            if with_a_line and purpose not in with_a_line:  # as `city` is beside `home_address`
                by_purpose[with_a_line[0]] += by_purpose.pop(purpose)
        return list(by_purpose.values())

    def _is_line(self, column: GoldenColumn) -> bool:
        if not _may_be_postal(column) or column.says(_OTHER_PARTS) or column.says(_NUMBERS):
            return False
        if WHOLE in column.roles("address") or column.says(_LINES):
            return True
        is_short_text = column.is_of_kind("name", "category", "product")
        return is_short_text and any(self._holds(column, source, *_STREET) for source in column.by_source)

    def _by_position(self, source: str) -> Iterator[tuple[GoldenColumn, GoldenColumn]]:
        """The columns that stand around a street, each with that street's."""
        homes = {column.by_source.get(source): column for column in self.columns.values()}
        in_order = [homes[name] for name in self.records.tables[source].columns]
        for place, line in enumerate(in_order):
            if line.name in self.lines:
                yield from (
                    (part, line) for part in self._around(source, line, in_order[:place], in_order[place + 1 :])
                )

    def _around(
        self, source: str, line: GoldenColumn, before: list[GoldenColumn], after: list[GoldenColumn]
    ) -> list[GoldenColumn]:
        """The house number, and all up to a postcode. Where the headers mean nothing, the places after that too."""
        found = self._up_to_a_postcode(source, after)
        is_named = line.says(_LINES)
        beside = [column for column in before[-1:] if column.says(_NUMBERS) or not is_named]
        house = [column for column in beside if self._holds(column, source, *_HOUSE_NUMBER)]
        if is_named or any(map(_is_part, after[: _MOST_PLACES + 1])):
            return [*house, *found]
        return [*house, *found, *takewhile(_may_be_a_place, after[len(found) :][:_MOST_PLACES])]

    def _up_to_a_postcode(self, source: str, after: list[GoldenColumn]) -> list[GoldenColumn]:
        for count, column in enumerate(after[: _MOST_PLACES + 1], start=1):
            if self._holds(column, source, *_POSTCODE):
                return after[:count]
            if not (_may_be_a_place(column) or self._holds(column, source, *_HOUSE_NUMBER)):
                break
        return []

    def _holds(self, column: GoldenColumn, source: str, pattern: str, least_share: float) -> bool:
        cells = self.records.tables[source][column.by_source[source]]
        sample = cells.iloc[:: len(cells) // _ROWS_SAMPLED + 1]
        filled = arrow_strings(sample[sample != ""])
        return len(filled) > 0 and having(filled, pattern).mean() >= least_share


def _may_be_postal(column: GoldenColumn) -> bool:
    return not (column.says(_NOT_POSTAL) or column.is_of_kind("email", "phone", "date"))


def _is_part(column: GoldenColumn) -> bool:
    return _may_be_postal(column) and (column.is_of_kind("address") or column.says(f"{_LINES}|{_OTHER_PARTS}"))


def _may_be_a_place(column: GoldenColumn) -> bool:
    return _is_part(column) or column.is_of_kind("name", "category")
