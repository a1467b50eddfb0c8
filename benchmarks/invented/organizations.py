"""Companies: legal forms, abbreviations and acronyms, beside branches, sister companies and neighbours."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from invented.records import Luck, Record, Recorder, recorded
from invented.words import Address, AddressStyle, Country, adjectives, coined, look_alikes, names, nouns

_FORMS = [
    ["Ltd", "Limited", "Ltd."],
    ["Inc", "Incorporated", "Inc."],
    ["LLC", "L.L.C.", "Limited Liability Company"],
    ["Co", "Company", "& Co"],
    ["Corp", "Corporation"],
    ["GmbH", "G.m.b.H."],
    ["SA", "S.A."],
    ["BV", "B.V."],
]
_ENDINGS = ["wood", "ford", "land", "mark", "wise", "star"]
_DIVISIONS = ["Holdings", "Group", "International", "Services", "Europe", "North", "South", "II", "III", "2"]


class Company(NamedTuple):
    words: list[str]
    form: list[str]
    address: Address
    phone: str
    director: str


def _companies(luck: Luck, size: int, has_address: bool) -> Iterator[Company]:
    country, trades = Country(luck, size), luck.sample(nouns(), luck.choice([15, 40, 300]))
    forms, common_words = luck.sample(_FORMS, luck.randint(1, 6)), luck.sample(adjectives() + nouns(), 60)
    sisters, branches, neighbours = luck.rate(0.15), luck.rate(0.1) * has_address, luck.rate(0.2)
    founders, namesakes = tuple(names().family[: luck.choice([300, 1000])]), luck.rate(0.2, never=0.15)
    taken = set()
    while True:
        first = luck.choices(
            [
                [luck.choice(founders)],
                [luck.choice([coined(luck), luck.choice(common_words[:12]) + luck.choice(_ENDINGS)])],
                luck.sample(founders, 2),
                luck.sample(common_words, 2),
                ["".join(luck.sample("ABCDGHKLMNPRSTW", 3))],
            ],
            [5, 3, 1, 2, 1],
        )[0]
        company = Company(
            first + luck.sample(trades, luck.choice([0, 1, 1, 1, 2])),
            luck.choice(forms),
            country.address(),
            luck.digits(10),
            f"{coined(luck)} {luck.choice(founders)}",
        )
        if tuple(company.words) in taken:
            continue
        taken.add(tuple(company.words))
        yield company
        if luck.chance(sisters):
            yield company._replace(
                words=[*first, luck.choice(_DIVISIONS + trades[:10]), *company.words[len(first) + 1 :]],
                phone=luck.digits(10),
            )
        for _ in range(luck.choice([1, 1, 3, 12]) * luck.chance(branches)):
            site = luck.sample(founders, luck.choice([0, 1, 2]))
            phone = company.phone if site and luck.chance(0.4) else luck.digits(10)
            yield company._replace(words=company.words + site, address=country.address(), phone=phone)
        if luck.chance(namesakes) and (alike := look_alikes(first[0], founders)):
            address = country.address()._replace(town=company.address.town)
            yield Company(
                [luck.choice(alike), *company.words[1:]], luck.choice(forms), address, luck.digits(10), coined(luck)
            )
        if luck.chance(neighbours):
            yield company._replace(words=[coined(luck), luck.choice(trades)], phone=luck.digits(10))


def table(luck: Luck, size: int) -> pd.DataFrame:
    layout = luck.choice(["none", "town", "town", "line and town", "line and town", "line", "one line"])
    has_address = layout not in ("none", "town")
    has_phone, has_director, is_messy = luck.chance(0.4), luck.chance(0.25), luck.chance(0.4)
    has_deals, header = luck.chance(0.15), luck.choice(["company", "name"])

    def clerk() -> Recorder:
        style = AddressStyle(luck, layout)
        slips, formless, other_form = luck.uniform(0, 0.25), luck.rate(0.6), luck.rate(0.2, never=0.75)
        acronyms, shortened, wordier = (
            luck.rate(0.3) * has_address,
            luck.rate(0.3) * is_messy,
            luck.rate(0.3) * is_messy,
        )
        streetless, phoneless, moved = luck.rate(0.4), luck.rate(0.7), luck.rate(0.08, never=0.7)
        country = Country(luck, size)

        def record(company: Company, again: bool) -> Record:
            words, is_acronym = list(company.words), again and len(company.words) > 2 and luck.chance(acronyms)
            if words[0].isupper() and luck.chance(0.5):
                words[0] = luck.choice(" .-").join(words[0])
            words[1:] = [word[: luck.randint(3, 5)] if luck.chance(shortened) else word for word in words[1:]]
            words += [
                luck.choice([company.address.town, "Group", "UK", "Head Office", *luck.sample(nouns(), 3)])
            ] * luck.chance(wordier)
            words += (
                []
                if luck.chance(formless)
                else [luck.choice(luck.choice(_FORMS) if luck.chance(other_form) else company.form)]
            )
            name = "".join(word[0] for word in company.words) if is_acronym else luck.mistyped(" ".join(words), slips)
            place = style.written(
                country.address() if again and luck.chance(moved) and not is_acronym else company.address
            )
            if has_address and not is_acronym and luck.chance(streetless):
                place["address"] = ""
            phone = {"phone": "" if luck.chance(phoneless) else company.phone} if has_phone else {}
            phone |= {"director": company.director * luck.chance(0.6)} if has_director else {}
            if has_deals:  # a record is one dealing of the company, and says more of that than of who it is
                people = (f"{luck.choice(names().family)} {coined(luck)}" for _ in range(luck.randint(1, 8)))
                phone |= {"with": "; ".join(people), "subject": " ".join(luck.sample(nouns()[:80], luck.randint(1, 4)))}
            return {header: name} | {key: luck.mistyped(value, slips / 3) for key, value in place.items()} | phone

        return record

    return recorded(luck, size, _companies(luck, size, has_address), clerk, large_entities=0.6 if has_deals else 0.15)
