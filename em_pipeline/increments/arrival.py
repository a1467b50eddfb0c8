"""Which of an inbox's files are data, the order in which they arrived, and which of them may be taken now."""

import re
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import PurePath
from typing import NamedTuple

# What editors, browsers, rsync, FTP clients and Hadoop leave beside a file, or call it until it is whole.
NOT_DATA = re.compile(
    r"[.~#].*|.*(~|\.(tmp|temp|part|partial|filepart|crdownload|download|swp|lock|bak|_copying_))"
    r"|_success|thumbs\.db|desktop\.ini",
    re.IGNORECASE | re.DOTALL,
)
# Files that are found at one look arrived together, unless this many seconds lie between them.
APART = 60
# How many times the settling time a file waits for an unfinished one whose name comes first.
PATIENCE = 3


class Arrival(NamedTuple):
    name: PurePath  # within the inbox
    time: float
    version: object  # changes when the file does

    @property
    def source(self) -> str:
        return str(self.name.parent)


def in_order(found: Iterable[Arrival]) -> list[Arrival]:
    """The data files among these, in order of arrival and then by name."""
    data = [arrival for arrival in found if not any(map(NOT_DATA.fullmatch, arrival.name.parts))]
    batches: list[list[Arrival]] = []
    for arrival in sorted(data, key=lambda arrival: arrival.time):
        if not batches or arrival.time - batches[-1][-1].time > APART:
            batches.append([])
        batches[-1].append(arrival)
    return [arrival for batch in batches for arrival in sorted(batch, key=lambda one: natural_order(one.name))]


def natural_order(path: PurePath) -> tuple[list[str | int], PurePath]:
    """p2 comes before p10, and day.csv before day-2.csv."""
    parts = re.split(r"([0-9]+)", PurePath(path.name.removesuffix(".gz")).stem.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], path


def finished(found: Iterable[Arrival], settle: float, being_written: Collection[Arrival] = ()) -> Iterator[Arrival]:
    """Those that have been left alone for `settle` seconds, and need not wait for another."""
    now, unfinished = time.time(), set()
    for arrival in found:
        age = max(now - arrival.time, 0)  # a server's clock may be ahead
        if age < settle or arrival in being_written:
            unfinished.add(arrival.source)
        elif arrival.source not in unfinished or age >= PATIENCE * settle:
            yield arrival
