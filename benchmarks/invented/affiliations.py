"""Authors' affiliations: large entities, whose records name different departments and more or less of a place."""

from collections.abc import Iterator

import pandas as pd

from invented.records import Luck, Record, Recorder, recorded
from invented.words import coined, names, nouns

_PATTERNS = [
    *("University of {town}", "{town} University", "{town} {subject} University", "{founder} University"),
    *("{town} Institute of {subject}", "{founder} Hospital", "{founder} College", "{coined} Research Center"),
    *("{coined} Laboratories", "{coined} Inc", "{town} University of {subject} and {other}"),
]
_DIVISIONS = [
    "Department of {}",
    "Dept. of {}",
    "School of {}",
    "Faculty of {}",
    "{} Department",
    "Institute of {}",
    "{} Group",
]

Institution = tuple[str, str, str]


def _institutions(luck: Luck, size: int) -> Iterator[Institution]:
    countries, subjects = [coined(luck) for _ in range(20)], luck.sample(nouns(), 12)
    towns = [(coined(luck), luck.skewed(countries)) for _ in range(size // luck.choice([6, 30, 60]) + 8)]
    taken = set()
    while True:
        town, country = luck.skewed(towns)
        subject, other = luck.sample(subjects, 2)
        name = luck.choice(_PATTERNS).format(
            town=town, subject=subject, other=other, founder=luck.choice(names().family), coined=coined(luck)
        )
        name = f"{luck.choice(['North', 'South', 'Central'])} {name}" if name in taken and luck.chance(0.1) else name
        if name not in taken:
            taken.add(name)
            yield name, town, country


def table(luck: Luck, size: int) -> pd.DataFrame:
    def journal() -> Recorder:
        subjects = [" ".join(luck.sample(nouns(), luck.randint(1, 3))) for _ in range(luck.choice([10, 300]))]
        divided, placed, shortened = luck.uniform(0.2, 0.95), luck.uniform(0.5, 1), luck.rate(0.15)

        with_street = luck.choice([0, 0.1, 0.8])

        def record(institution: Institution, again: bool) -> Record:
            name, town, country = institution
            if luck.chance(shortened):
                name = luck.choice(
                    [name.replace("University", "Univ."), f"The {name}", "".join(filter(str.isupper, name))]
                )
            divisions = [luck.choice(_DIVISIONS).format(luck.skewed(subjects)) for _ in range(luck.randint(1, 2))]
            place = [f"{luck.randint(1, 900)} {coined(luck)} Road"] * luck.chance(with_street)
            place += [piece for piece in (town, country) if luck.chance(placed)]
            return {"affiliation": ", ".join([*divisions * luck.chance(divided), luck.mistyped(name, 0.03), *place])}

        return record

    return recorded(luck, size, _institutions(luck, size), journal, linked=0.5, large_entities=0.5)
