"""Shops' offers of parts that have long specifications in common, and differ in little but their part numbers."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from invented.records import Luck, Record, Recorder, recorded
from invented.words import adjectives, coined, nouns


class Part(NamedTuple):
    brand: str
    number: str
    specification: list[str]
    description: list[str]


def _parts(luck: Luck) -> Iterator[Part]:
    brands, terms = [coined(luck) for _ in range(luck.choice([3, 20]))], luck.sample(nouns() + adjectives(), 150)
    features = [[f"{luck.randint(1, 900)}{unit}" for _ in range(5)] for unit in ("GB", "K", "W", "V", "mm")]
    largest = luck.choice([2, 6, 20])
    while True:
        brand, series = luck.skewed(brands), luck.choice([luck.digits(5), coined(luck)[:2].upper() + luck.digits(3)])
        specification = [*luck.sample(terms[:20], 2), *(luck.choice(values) for values in luck.sample(features, 3))]
        description = [luck.skewed(terms) for _ in range(luck.randint(5, 30))]
        for _ in range(luck.randint(1, largest)):
            stem = luck.choice([series, luck.digits(6), coined(luck).upper() + luck.digits(3)])
            own = [luck.choice(luck.choice(features)) if luck.chance(0.1) else word for word in specification]
            yield Part(brand, f"{stem}-{luck.choice('0ABS')}{luck.digits(2)}", own, description)


def table(luck: Luck, size: int) -> pd.DataFrame:
    columns = [
        name for name in ("description", "brand", "price", "model", "line", "capacity", "speed") if luck.chance(0.45)
    ]

    def shop() -> Recorder:
        patters = [[coined(luck), *luck.sample(nouns(), luck.randint(0, 5))] for _ in range(luck.choice([1, 4, 20]))]
        numberless, terse = luck.rate(0.2, never=0.5), luck.rate(0.4, never=0.5)
        repeated = luck.rate(0.8, never=0.5)

        def record(part: Part, again: bool) -> Record:
            number = luck.choice([part.number] * 4 + [part.number.replace("-", ""), part.number.replace("-", " ")])
            words = [word for word in part.specification if not luck.chance(terse)]
            words.insert(luck.choice([0, len(words)]), "" if luck.chance(numberless) else number)
            words += [f"{luck.choice([2, 5, 10])} Pack", number] * luck.chance(repeated)
            details = {
                "description": " ".join(word for word in part.description if not luck.chance(terse)) * luck.chance(0.7),
                "brand": part.brand,
                **dict(zip(("line", "capacity", "speed"), part.specification[1:], strict=False)),
                "price": f"{luck.lognormvariate(4, 0.5):.2f}",
                "model": number * luck.chance(0.7),
            }
            return {"title": " ".join([part.brand, *words, *luck.choice(patters)])} | {
                name: details[name] for name in columns
            }

        return record

    return recorded(luck, size, _parts(luck), shop, linked=0.35, large_entities=0.15)
