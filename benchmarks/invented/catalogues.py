"""Things of any sort, with a name and some details, in series whose members differ in a detail or two."""

from collections.abc import Callable, Iterator

import pandas as pd

from invented.records import Luck, Record, Recorder, recorded
from invented.words import adjectives, coined, names, nouns

_SEQUELS = [
    ["", "2", "3", "4"],
    ["I", "II", "III", "IV"],
    ["2011", "2012", "2014", "2019"],
    ["A", "B", "C", "D"],
    ["North", "South", "East", "West"],
]
_VARIANTS = {
    "version": ["1", "2", "3", "4", "5"],
    "size": ["S", "M", "L", "XL"],
    "colour": ["Black", "White", "Red", "Blue", "Green"],
    "volume": [str(number) for number in range(1, 40)],
}


def _details(luck: Luck) -> dict[str, Callable[[], str]]:
    """The table's columns, each with a way to draw a value."""
    makers, genres = [coined(luck) for _ in range(luck.choice([10, 200]))], luck.sample(nouns(), 12)
    trade = luck.choice(["", " ".join(luck.sample(nouns(), 2))])
    prefix, variant = luck.choice(["", "978", "AB"]), luck.choice(list(_VARIANTS))
    drawers = {
        "creator": (0.5, lambda: f"{luck.skewed(names().given[luck.choice('FM')])} {luck.choice(names().family)}"),
        "maker": (0.55, lambda: f"{luck.skewed(makers)} {trade} Ltd"),
        "genre": (0.4, lambda: luck.skewed(genres)),
        "year": (0.6, lambda: str(luck.randint(1980, 2020))),
        "reference": (0.6, lambda: prefix + luck.digits(9)),
        "issued": (0.25, lambda: f"2024-{luck.randint(1, 12):02}-{luck.choice([1, 15, luck.randint(1, 28)]):02}"),
        "price": (0.3, lambda: f"{luck.lognormvariate(3, 1):.2f}"),
        variant: (0.6, lambda: luck.skewed(_VARIANTS[variant])),
    }
    fullness = luck.choice([0.2, 1, 1, 1])
    return {name: draw for name, (chance, draw) in drawers.items() if luck.chance(chance * fullness)}


def _things(luck: Luck) -> Iterator[Record]:
    details, words = _details(luck), luck.sample(nouns() + adjectives(), luck.choice([80, 300, 1000, 1000]))
    in_series, sequels = luck.choice([0.03, 0.1, 0.2, 1]), luck.choice([0, 0, 0.05, 0.3, 1])
    series_word, in_turn = luck.choice(["", "", "Part ", "Season ", "No. "]), luck.chance(0.5)
    shortest = luck.choice([1, 2, 3]) if len(words) == 1000 and details else 3
    telling = [name for name in details if name in ("reference", *_VARIANTS)]
    taken = set()
    while True:
        thing = {"name": " ".join(luck.sample(words, luck.randint(shortest, shortest + 2)))} | {
            name: draw() for name, draw in details.items()
        }
        if thing["name"] in taken:
            continue
        taken.add(thing["name"])
        changing = telling + [name for name in ("year", "price", "issued") if name in details and luck.chance(0.7)]
        if luck.chance(sequels):
            marks = luck.choice(_SEQUELS)[: luck.randint(2, 4)]
            members = [thing | {"name": f"{thing['name']} {series_word * bool(mark)}{mark}".strip()} for mark in marks]
        else:
            members = [thing] * (luck.randint(2, 6) if telling and luck.chance(in_series) else 1)
        members = [member | {name: details[name]() for name in changing} for member in members]
        if in_turn and "reference" in details:
            stem, first = thing["reference"][:-3], luck.randrange(900)
            members = [member | {"reference": f"{stem}{first + at:03}"} for at, member in enumerate(members)]
        yield from {tuple(member[name] for name in ("name", *telling)): member for member in members}.values()


def table(luck: Luck, size: int) -> pd.DataFrame:
    header = luck.choice(["name", "title", "item", "site"])

    def clerk() -> Recorder:
        slips, blanks, repriced = luck.uniform(0.05, 0.6), luck.rate(0.2, never=0.5), luck.rate(0.5)

        def record(thing: Record, again: bool) -> Record:
            row = {name: "" if name != "name" and luck.chance(blanks) else value for name, value in thing.items()}
            for name in sorted(row.keys() & {"name", "creator", "maker"}):
                row[name] = luck.mistyped(row[name], slips / (2 if again else 10))
            if row.get("price") and luck.chance(repriced):
                row["price"] = f"{float(row['price']) * luck.lognormvariate(0, 0.1):.2f}"
            return {header: row.pop("name")} | row

        return record

    return recorded(luck, size, _things(luck), clerk)
