"""What summary.json holds, which is also the top of the report."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import Self

from pydantic import BaseModel

from em_pipeline.entities.ids import CHANGES
from em_pipeline.store.accuracy import MeasuredAccuracy

SUMMARY_FILE = "summary.json"
UNCOMPARED = "uncompared"  # among the counts of changes: the old matches had left the cache


class SourceCounts(BaseModel):
    """Records, by what else their entity holds. One may both match another source and have a duplicate."""

    records: int
    matched_in_another_source: int
    duplicated: int
    alone: int


class Counts(BaseModel):
    records: int
    entities: int
    matches: int
    matches_between_sources: int
    matches_within_sources: int
    searched_within_sources: bool
    sources: dict[str, SourceCounts]


class Changes(BaseModel):
    since: datetime | None  # when output/ was written before, if that is known
    until: datetime
    records_added: int
    records_edited: int
    records_removed: int
    # Between records that stayed as they were. None if the old matches had left the cache.
    matches_gained: int | None
    matches_lost: int | None
    entities: dict[str, int]  # by kind of change
    before: dict[str, int]  # records, matches and entities

    @classmethod
    def of(cls, counted: Mapping[str, int], now: Counts, since: datetime | None, until: datetime) -> Self:
        news = Counter(counted)
        totals = {"records": now.records, "matching pairs": now.matches, "entities": now.entities}
        before = [total - news[name] for name, total in totals.items()]
        return cls(
            since=since,
            until=until,
            records_added=news["added"],
            records_edited=news["edited"],
            records_removed=news["removed"],
            matches_gained=None if news[UNCOMPARED] else news["gained"],
            matches_lost=None if news[UNCOMPARED] else news["lost"],
            entities={kind: news[kind] for kind in CHANGES},
            before=dict(zip(("records", "matches", "entities"), before, strict=True)),
        )


class Summary(Counts):
    run: str  # the run or the partition that made the results, as changes.csv names it
    time: datetime
    threshold: float
    warnings: list[str]
    accuracy: MeasuredAccuracy | None
    changes: Changes | None  # None for a project's first results
