"""Two customer tables that share no key, as a CRM and a web shop would export them, and the truth about them.

The shop's customers type their own details: nicknames, slips, other formats, gaps. Some have moved or married since
the CRM heard of them. Relatives share a surname, an address and often a phone, and must still be told apart.
"""

import datetime
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from string import ascii_lowercase
from typing import NamedTuple

import pandas as pd

from em_pipeline.demo import words
from em_pipeline.writing.tables import write_table


class Sample(NamedTuple):
    sources: list[Path]
    truth: Path


@dataclass(frozen=True)
class Home:
    street: str
    street_kind: str
    city: str
    postcode: str
    phone: str


@dataclass(frozen=True)
class Person:
    given_names: list[str]  # the full one first
    surname: str
    born: datetime.date
    email: str
    home: Home


def write_sample(folder: Path, people: int = 2000, seed: int = 0) -> Sample:
    """Writes crm.csv, shop.csv and truth.csv. About half of the people are in both tables."""
    random = Random(seed)
    crm, shop, truth = [], [], []
    crm_numbers, shop_numbers = (random.sample(range(10_000, 10_000 + 5 * people), people) for _ in range(2))
    for person, crm_number, shop_number in zip(_population(people, random), crm_numbers, shop_numbers, strict=True):
        crm_id, shop_id, draw = f"C{crm_number}", f"W{shop_number}", random.random()
        if draw < 0.78:
            crm.append({"id": crm_id, **_crm_row(person, random)})
        if draw > 0.28:
            shop.append({"customer_id": shop_id, **_shop_row(_later(person, random), random)})
        if 0.28 < draw < 0.78:
            truth.append({"left_source": "crm", "left_id": crm_id, "right_source": "shop", "right_id": shop_id})
    folder.mkdir(parents=True, exist_ok=True)
    sample = Sample([folder / "crm.csv", folder / "shop.csv"], folder / "truth.csv")
    for rows, path in zip((crm, shop, truth), (*sample.sources, sample.truth), strict=True):
        write_table(pd.DataFrame(sorted(rows, key=lambda row: list(row.values()))), path)
    return sample


def _population(count: int, random: Random) -> list[Person]:
    people: list[Person] = []
    while len(people) < count:
        surname, home = _surname(random), _home(random)
        for given_names in random.sample(words.GIVEN_NAMES, random.choices([1, 2, 3], [78, 16, 6])[0]):
            born = datetime.date(1945, 1, 1) + datetime.timedelta(days=random.randrange(60 * 365))
            own_phone = replace(home, phone=_phone(home.phone[:3], random)) if random.random() < 0.5 else home
            people.append(Person(given_names, surname, born, _email(given_names, surname, random), own_phone))
    return people[:count]


def _surname(random: Random) -> str:
    return words.SURNAMES[int(len(words.SURNAMES) * random.random() ** 1.5)]


def _home(random: Random) -> Home:
    city, postcode, area = random.choice(words.CITIES)
    street = f"{random.randint(1, 10 ** random.randint(2, 4))} {random.choice(words.STREETS)}"
    kind = random.choice(list(words.STREET_KINDS))
    return Home(street, kind, city, f"{postcode}{random.randint(1, 40):02}", _phone(area, random))


def _phone(area: str, random: Random) -> str:
    return f"{area}555{random.randrange(10_000):04}"


def _email(given_names: list[str], surname: str, random: Random) -> str:
    given = random.choice(given_names)
    name = random.choice([f"{given}.{surname}", f"{given[0]}{surname}", f"{given}{surname[0]}", f"{surname}_{given}"])
    number = random.randint(1, 99) if random.random() < 0.7 else ""
    return f"{_plain(name).lower()}{number}@{random.choice(words.MAIL_DOMAINS)}"


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().replace("'", "")


def _later(person: Person, random: Random) -> Person:
    if random.random() < 0.1:
        moved = _home(random)
        person = replace(person, home=replace(moved, phone=random.choice([moved.phone, person.home.phone])))
    if random.random() < 0.03:
        person = replace(person, surname=_surname(random))
    if random.random() < 0.3:
        person = replace(person, email=_email(person.given_names, person.surname, random))
    return person


def _crm_row(person: Person, random: Random) -> dict[str, str]:
    home, phone = person.home, person.home.phone
    return {
        "name": _mistyped(f"{person.given_names[0]} {person.surname}", 0.04, random),
        "email": _or_blank(person.email, 0.15, random),
        "phone": _or_blank(f"({phone[:3]}) {phone[3:6]}-{phone[6:]}", 0.1, random),
        "address": f"{home.street} {home.street_kind}",
        "city": home.city,
        "zip": home.postcode,
        "birth_date": _or_blank(person.born.isoformat(), 0.08, random),
    }


def _shop_row(person: Person, random: Random) -> dict[str, str]:
    home, phone, born = person.home, person.home.phone, person.born
    name = _mistyped(f"{random.choice(person.given_names)} {person.surname}", 0.15, random)
    street = f"{home.street} {random.choice([home.street_kind, words.STREET_KINDS[home.street_kind]])}"
    phones = [
        phone,
        "-".join([phone[:3], phone[3:6], phone[6:]]),
        ".".join([phone[:3], phone[3:6], phone[6:]]),
        f"+1{phone}",
    ]
    return {
        "customer": random.choices([name, _plain(name), name.upper(), name.lower()], [60, 25, 7, 8])[0],
        "street": _or_blank(_mistyped(street, 0.1, random), 0.05, random),
        "town": _mistyped(home.city, 0.05, random),
        "postcode": _or_blank(random.choice([home.postcode, home.postcode.lstrip("0")]), 0.1, random),
        "mobile": _or_blank(random.choice(phones), 0.3, random),
        "e_mail": _mistyped(person.email, 0.04, random),
        "dob": _or_blank(f"{born.month}/{born.day}/{born.year}", 0.3, random),
    }


def _or_blank(value: str, chance: float, random: Random) -> str:
    return random.choices(["", "N/A"], [9, 1])[0] if random.random() < chance else value


def _mistyped(text: str, chance: float, random: Random) -> str:
    if random.random() >= chance:
        return text
    place = random.randrange(1, len(text) - 1)
    first, second = text[place], text[place + 1]
    slip = random.choice([second, second + first, first * 2 + second, random.choice(ascii_lowercase) + second])
    return text[:place] + slip + text[place + 2 :]
