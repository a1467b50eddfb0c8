"""Citations: one work in several styles, beside its other editions, volumes, chapters and parts."""

from collections.abc import Iterator

import pandas as pd

from invented.records import Luck, Record, Recorder, recorded
from invented.words import adjectives, coined, names, nouns

_DETAILS = ["year", "pages", "edition", "volume", "chapter", "isbn", "publisher"]


def _pages(luck: Luck) -> str:
    first = luck.randint(1, 600)
    return f"{first}-{first + luck.randint(3, 35)}"


def _works(luck: Luck) -> Iterator[dict]:
    words = luck.sample(nouns() + adjectives(), luck.choice([50, 300, 1000]))
    publishers, related = [f"{coined(luck)} Press" for _ in range(luck.choice([5, 40]))], luck.uniform(0.02, 0.2)
    while True:
        authors = [
            (luck.choice(names().given[luck.choice("FM")]), luck.choice(names().family))
            for _ in range(luck.randint(1, 4))
        ]
        work = {
            "authors": authors,
            "title": " ".join(luck.sample(words, luck.randint(3, 8))),
            "year": luck.randint(1975, 2020),
            "pages": _pages(luck),
            "edition": luck.choice(["", "1", "2"]),
            "volume": luck.choice(["", luck.randint(1, 60)]),
            "chapter": luck.choice(["", "", luck.randint(1, 6)]),
            "isbn": f"978{luck.digits(10)}",
            "publisher": luck.choice(publishers),
        }
        if not luck.chance(related):
            yield work
            continue
        kind = luck.choice(["edition", "volume", "chapter", "part"])
        for number in sorted(luck.sample(range(1, 9), luck.randint(2, 3))):
            isbn = f"978{luck.digits(10)}"
            yield (
                work
                | {
                    "edition": {"edition": number, "year": work["year"] + 2 * number, "isbn": isbn},
                    "volume": {"volume": number, "isbn": isbn, "pages": _pages(luck)},
                    "chapter": {"chapter": number, "pages": _pages(luck)},
                    "part": {"title": f"{work['title']} Part {number}", "pages": _pages(luck), "isbn": isbn},
                }[kind]
            )


def table(luck: Luck, size: int) -> pd.DataFrame:
    def style() -> Recorder:
        blanks, slips = {name: luck.rate(0.4) for name in _DETAILS}, luck.rate(0.2)

        def record(work: dict, again: bool) -> Record:
            layout = luck.choice(["{0} {1}", "{1}, {0}", "{0[0]}. {1}"])
            authors = " and ".join(layout.format(*author) for author in work["authors"])
            details = {name: "" if luck.chance(blanks[name]) else str(work[name]) for name in _DETAILS}
            return {"author": authors, "title": luck.mistyped(work["title"], slips)} | details

        return record

    return recorded(luck, size, _works(luck), style, linked=0.3)
