"""Addresses and nothing else: the flats of a building, and the houses of a street."""

from collections.abc import Iterator

import pandas as pd

from invented.records import Luck, Record, Recorder, recorded
from invented.words import Address, AddressStyle, Country, coined


def _addresses(luck: Luck, size: int) -> Iterator[Address]:
    country, blocks, terraces = Country(luck, size), luck.uniform(0.02, 0.25), luck.rate(0.3)
    while True:
        address = country.address()._replace(flat="")
        if luck.chance(blocks):
            building = luck.choice(["", f"{coined(luck)} {luck.choice(['House', 'Lodge', 'Tower'])}"])
            floor = luck.randint(1, 30)
            flats = luck.choice([range(1, 30), range(101, 130), [f"{floor + n // 3}{'ABC'[n % 3]}" for n in range(30)]])
            yield from (address._replace(flat=str(flat), building=building) for flat in flats[: luck.randint(2, 16)])
        elif luck.chance(terraces):
            first = int(address.house)
            houses = luck.choice([range(first, first + 20, 2), [f"{first}{letter}" for letter in ("", "a", "b")]])
            yield from (address._replace(house=str(house)) for house in houses[: luck.randint(2, 10)])
        else:
            yield address


def table(luck: Luck, size: int) -> pd.DataFrame:
    layouts = luck.choice([["line and postcode"], ["one line", "line", "parts"]])

    def clerk() -> Recorder:
        style, slips, nameless = AddressStyle(luck, luck.choice(layouts)), luck.rate(0.3), luck.rate(0.3, never=0.6)
        codeless = luck.rate(0.2)

        def record(address: Address, again: bool) -> Record:
            address = address._replace(
                street=luck.mistyped(address.street, slips),
                building="" if luck.chance(nameless) else address.building,
                postcode="" if luck.chance(codeless) else luck.mistyped(address.postcode, slips / 4),
            )
            return style.written(address)

        return record

    return recorded(luck, size, _addresses(luck, size), clerk, linked=0.6)
