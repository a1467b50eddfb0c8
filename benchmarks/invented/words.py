"""The words that invented tables are made of. Names come from Faker."""

from functools import cache
from importlib import import_module
from typing import NamedTuple

from rapidfuzz.fuzz import ratio
from rapidfuzz.process import extract

from invented.records import Luck

LOCALES = ["en_US"] * 6 + ["en_GB", "en_GB", "de_DE", "fr_FR", "es_ES", "nl_NL", "pl_PL", "ru_RU"]
STREET_KINDS = {"Street": "St", "Road": "Rd", "Avenue": "Ave", "Way": "Wy", "Grove": "Gr", "Place": "Pl", "Drive": "Dr"}


class Names(NamedTuple):
    given: dict[str, list[str]]  # by sex
    family: list[str]


class Address(NamedTuple):
    flat: str
    building: str
    house: str
    street: str
    street_kind: str
    town: str
    postcode: str


@cache
def names(locale: str = "en_US") -> Names:
    """The commonest first, where Faker knows which they are."""
    provider = import_module(f"faker.providers.person.{locale}").Provider

    def ranked(listed: dict | tuple) -> list[str]:
        return (
            sorted(listed, key=listed.get, reverse=True)
            if isinstance(listed, dict)
            else Luck(0).sample(sorted(listed), len(listed))
        )

    given = {"F": ranked(provider.first_names_female), "M": ranked(provider.first_names_male)}
    return Names(given, ranked(provider.last_names))


@cache
def nouns() -> list[str]:
    listed = import_module("faker.providers.lorem.en_US").Provider.parts_of_speech["noun"]
    return [word.title() for word in Luck(0).sample(sorted(listed), len(listed)) if len(word) > 3]


@cache
def adjectives() -> list[str]:
    listed = import_module("faker.providers.lorem.en_US").Provider.parts_of_speech["adjective"]
    return [word.title() for word in Luck(0).sample(sorted(listed), len(listed)) if len(word) > 3]


@cache
def look_alikes(name: str, among: tuple[str, ...]) -> list[str]:
    """Other real names that are spelt much like it, as Davies is like Davis."""
    return [other for other, _, _ in extract(name, among, scorer=ratio, score_cutoff=70, limit=4) if other != name]


def coined(luck: Luck) -> str:
    syllables = (luck.choice("bcdfglmnprstvz") + luck.choice("aeiou") for _ in range(luck.randint(2, 3)))
    return ("".join(syllables) + luck.choice(["", "n", "x", "r", "l"])).title()


class Country:
    """Draws addresses."""

    def __init__(self, luck: Luck, size: int) -> None:
        self._luck = luck
        self.towns = [
            coined(luck) + luck.choice(["", "ton", " Bay"]) for _ in range(luck.choice([3, 12, 40, 8 + size // 30]))
        ]
        self._streets = luck.sample(nouns() + names().family, min(luck.choice([40, 300, 2000]) + size // 20, 2000))
        self._highest_house, self._postcodes = luck.choice([60, 300, 5000]), luck.choice([1, 5, 40])
        self._lettered, self._in_flats = luck.chance(0.35), luck.rate(0.5, never=0.5)
        self._districts = {town: luck.digits(3) for town in self.towns}

    def address(self) -> Address:
        luck = self._luck
        town = luck.skewed(self.towns)
        postcode = f"{self._districts[town]}{luck.randrange(self._postcodes):02}"
        if self._lettered:
            postcode = f"{town[:2].upper()}{luck.randint(1, 20)} {luck.digits(1)}{coined(luck)[:2].upper()}"
        flat = str(luck.randint(1, 30)) if luck.chance(self._in_flats) else ""
        house, kind = str(luck.randint(1, self._highest_house)), luck.choice(list(STREET_KINDS))
        return Address(flat, "", house, luck.skewed(self._streets), kind, town, postcode)


class AddressStyle:
    """How one source writes addresses."""

    def __init__(self, luck: Luck, layout: str) -> None:
        self._luck, self._layout = luck, layout
        self._shortened, self._flat_words = (
            luck.choice([0, 0.3, 0.7, 1]),
            luck.sample(["Flat ", "Apt ", "Unit ", "#"], 2),
        )
        self._flat_first, self._townless = luck.chance(0.5), luck.rate(0.4, never=0.6)

    def written(self, address: Address) -> dict[str, str]:
        luck = self._luck
        kind = STREET_KINDS[address.street_kind] if luck.chance(self._shortened) else address.street_kind
        street, flat = f"{address.street} {kind}", address.flat and luck.choice(self._flat_words) + address.flat
        pieces = [address.building, f"{address.house} {street}"]
        line = ", ".join(filter(None, [flat, *pieces] if self._flat_first else [*pieces, flat]))
        with_town = line if luck.chance(self._townless) else f"{line}, {address.town}"
        return {
            "one line": {"address": f"{with_town} {address.postcode}"},
            "line and postcode": {"address": with_town, "postcode": address.postcode},
            "line": {"address": line, "town": address.town, "postcode": address.postcode},
            "line and town": {"address": line, "town": address.town},
            "parts": {
                "house_number": address.house,
                "street": f"{street} {flat}".strip(),
                "town": address.town,
                "postcode": address.postcode,
            },
            "street": {"house_number": address.house, "street": address.street},
            "town": {"town": address.town},
            "none": {},
        }[self._layout]
