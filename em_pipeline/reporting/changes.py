"""What has changed since the last report."""

from typing import NamedTuple


class Changes(NamedTuple):
    totals: dict[str, tuple[int, int]]  # then and now
    entities: dict[str, int]  # by kind of change
    fresh_records: int  # new, or with a changed value
    gained: int | None  # matches between records that stayed as they were; None if the old ones have left the cache
    lost: int | None
