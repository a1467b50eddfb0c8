"""From a world of things to a table of records: who is recorded how often and where, and the slips that are made."""

from collections.abc import Callable, Iterator
from random import Random
from string import ascii_lowercase, digits
from typing import Any

import pandas as pd

SOURCE, ENTITY = "_source", "_entity"

Record = dict[str, str]
Recorder = Callable[[Any, bool], Record]  # from a thing, and whether it has been recorded before


class Luck(Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def rate(self, most: float, never: float = 0.3) -> float:
        """How often something happens in one table. In some tables it does not."""
        return 0 if self.chance(never) else self.uniform(0, most)

    def skewed(self, values: list) -> Any:
        """The first values far more often than the last."""
        return values[int(len(values) * self.random() ** 2)]

    def digits(self, count: int) -> str:
        return f"{self.randrange(10**count):0{count}}"

    def mistyped(self, value: str, probability: float = 1) -> str:
        if not value or not self.chance(probability):
            return value
        at = self.randrange(len(value))
        key, pair = self.choice(digits if value[at].isdigit() else ascii_lowercase), value[at : at + 2]
        return value[:at] + self.choice([pair[1:], key + pair[1:], key + pair, pair[::-1]]) + value[at + 2 :]


def _appearances(luck: Luck, sources: str, large_entities: bool, repeats: bool) -> Callable[[], list[str]]:
    """Draws the source of each record of one thing."""
    repeated, again = luck.choice([0.02, 0.1, 0.15, 0.25, 0.5, 0.8]), luck.choice([0, 0, 0.3, 0.6, 0.8])
    if large_entities:
        tail = luck.choice([0.7, 1, 1.4])
        return lambda: [sources[0]] * min(int(luck.paretovariate(tail)), 250)
    if len(sources) > 1:
        repeated, again = luck.choice([0.05, 0.2, 0.4, 0.4, 0.7, 1]), luck.choice([0, 0, 0, 0.3, 0.6]) * repeats
    lopsided = len(sources) > 1 and luck.chance(0.2)

    def draw() -> list[str]:
        if lopsided and luck.chance(0.85):
            return [sources[0]]
        found = luck.sample(sources, 1) * 2 if len(sources) == 1 else luck.sample(sources, 2)
        if not luck.chance(repeated):
            return found[:1]
        while luck.chance(again):
            found.append(luck.choice(sources[1:] or sources))
        return found

    return draw


def recorded(
    luck: Luck,
    size: int,
    things: Iterator[Any],
    recorder: Callable[[], Recorder],
    linked: float = 0.45,
    large_entities: float = 0,
    repeats: bool = True,
) -> pd.DataFrame:
    """`recorder` makes the habits of one source. `linked` and `large_entities` are the chances of such a table.
    `repeats` is whether one of several sources may record a thing twice."""
    large = luck.chance(large_entities)
    sources = luck.choice(["ab", "ab", "ab", "abc"]) if luck.chance(linked) and not large else "a"
    recorders, appearances = {source: recorder() for source in sources}, _appearances(luck, sources, large, repeats)
    rows: list[dict] = []
    for entity, thing in enumerate(things):
        for copy, source in enumerate(appearances()):
            rows.append(recorders[source](thing, copy > 0) | {SOURCE: source, ENTITY: entity})
        if len(rows) >= size:
            break
    luck.shuffle(rows)
    return pd.DataFrame(rows)
