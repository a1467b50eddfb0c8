"""Registers of made-up people, of any size, for training the prior.

The public sets are small, and their duplicates agree on most fields. In a large register strangers agree on two fields
by chance, relatives on four, and someone who has moved on only three. Each register here recombines the values of one
public set, and has its own columns, share of duplicates and kinds of error.
"""

from string import ascii_lowercase, digits
from typing import NamedTuple

import numpy as np
import pandas as pd


class Roles(NamedTuple):
    names: list[str]  # the given name, then the family's if it has a column of its own
    places: list[list[str]]  # the address, in groups of columns that are drawn together


_FEBRL = Roles(["given_name", "surname"], [["street_number"], ["address_1"], ["suburb", "postcode", "state"]])
ROLES = {
    "febrl3": _FEBRL,
    "febrl4": _FEBRL,
    "historical_50k": Roles(["first_name", "surname"], [["birth_place", "postcode_fake"]]),
}
_BUILDINGS = np.array(["house", "court", "lodge", "farm", "tower", "cottage"], object)


def mistyped(value: str, luck: list[float]) -> str:
    """One slip, chosen by three numbers from 0 to 1."""
    at = int(luck[0] * len(value))
    keys = digits if value[at].isdigit() else ascii_lowercase
    key, pair = keys[int(luck[1] * len(keys))], value[at : at + 2]
    slips = [pair[1:], key + pair[1:], pair[0] + pair, pair[::-1]]
    return value[:at] + slips[int(luck[2] * len(slips))] + value[at + 2 :]


def _dates(count: int, first: str, days: int, random: np.random.Generator) -> np.ndarray:
    return (np.datetime64(first) + random.integers(days, size=count)).astype(str)


def _strangers(rows: pd.DataFrame, roles: Roles, count: int, random: np.random.Generator) -> pd.DataFrame:
    people = {}
    for group in [*([name] for name in roles.names), *roles.places]:
        filled = rows[group][(rows[group] != "").all(axis=1)]
        people |= dict(filled.iloc[random.integers(len(filled), size=count)].reset_index(drop=True).items())
    words = rows[roles.names[-1]].to_numpy(object)
    return pd.DataFrame(people, dtype=object).assign(
        born=_dates(count, "1935-01-01", 27_000, random).astype(object),
        phone=random.integers(2 * 10**9, 10**10, count).astype(str).astype(object),
        account=random.integers(10**6, 10**8, count).astype(str).astype(object),
        sex=random.choice(["f", "m"], count).astype(object),
        building=random.choice(words, count) + " " + random.choice(_BUILDINGS, count),
        flat=random.geometric(0.03, count).astype(str).astype(object),
    )


def register(
    rows: pd.DataFrame, roles: Roles, size: int, random: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    """About `size` records, and each one's person."""

    def some(count: int, share: float) -> np.ndarray:
        return np.flatnonzero(random.random(count) < share)

    copies = random.geometric(random.choice([0.15, 0.4, 0.6, 0.9]), size)
    copies *= random.random(size) < random.choice([0.05, 0.2, 0.6])
    persons = np.repeat(np.arange(size), 1 + copies)[:size]
    people = _strangers(rows, roles, persons[-1] + 1, random)
    address = [column for group in roles.places for column in group] + ["building", "flat"]
    relatives = some(len(people), random.choice([0, 0.1, 0.2, 0.4]))
    heads = np.maximum.accumulate(np.where(np.isin(people.index, relatives), 0, people.index))
    for columns, share in [(address, 1), (roles.names[1:], 0.85), (["phone"], random.choice([0, 0, 0.5]))]:
        sharing = relatives[some(len(relatives), share)]
        people.loc[sharing, columns] = people[columns].to_numpy()[heads[sharing]]

    table, later = people.iloc[persons].reset_index(drop=True), np.flatnonzero(np.diff(persons, prepend=-1) == 0)
    others, most_wrong = _strangers(rows, roles, size, random), random.choice([0, 0.04, 0.12, 0.12])
    for columns, most in [(address, 0.35), (["phone"], 0.5), (roles.names[1:], 0.05)]:
        changed = later[some(len(later), random.uniform(0, most))]
        table.loc[changed, columns] = others.loc[changed, columns]
    for column in table.columns:  # any value may be plain wrong
        changed = later[some(len(later), random.uniform(0, most_wrong))]
        table.loc[changed, column] = others.loc[changed, column]
    shortened, swapped = (later[some(len(later), random.uniform(0, most))] for most in (0.12, 0.08))
    table.loc[shortened, roles.names[0]] = table.loc[shortened, roles.names[0]].str[0]
    table.loc[swapped, roles.names] = table.loc[swapped, roles.names[::-1]].to_numpy()

    kept = {"account": 0.3, "sex": 0.3, "building": 0.5, "flat": 0.4, "phone": 0.7, "born": 0.85}
    table = table.drop(columns=[column for column, chance in kept.items() if random.random() > chance])
    if len(roles.places) > 1 and random.random() < 0.5:
        table[address[1]] = table.pop(address[0]) + " " + table[address[1]]
    care = np.full(size, random.uniform(0.2, 1))
    care[later] = 1
    slips, blanks = random.uniform(0.02, 0.22), random.uniform(0, random.choice([0.1, 0.3]))
    for column in table.columns:
        wrong = np.flatnonzero(random.random(size) < care * slips)
        luck = random.random((len(wrong), 3)).tolist()
        table.loc[wrong, column] = [*map(mistyped, table.loc[wrong, column], luck)]
        table.loc[random.random(size) < care * blanks, column] = ""
    if random.random() < 0.3:  # a column that says nothing of who someone is
        table["entered"] = _dates(size, "2015-01-01", 3000, random)
    order = random.permutation(size)
    return table.iloc[order].astype("str"), persons[order]
