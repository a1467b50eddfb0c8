"""People in households: spouses, twins, fathers and sons of one name, lodgers, and the residents of a home."""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd
from anyascii import anyascii
from nicknames import NickNamer

from invented.records import Luck, Record, Recorder, recorded
from invented.words import LOCALES, Address, AddressStyle, Country, coined, look_alikes, names, nouns

_NICKNAMES = NickNamer().nickname_lookup
_FULL_LAYOUTS = ["one line", "line", "line", "parts"]
_COLUMNS = {  # the chance that a table has each
    "born": 0.7, "sex": 0.25, "middle": 0.2, "phone": 0.45, "home_phone": 0.2, "email": 0.3, "number": 0.3,
    "school": 0.15, "occupation": 0.2, "employer": 0.1, "amount": 0.15, "entered": 0.25,
}  # fmt: skip


@dataclass(frozen=True)
class Person:
    given: str
    middle: str
    family: str
    suffix: str
    sex: str
    born: datetime.date
    address: Address
    phone: str
    home_phone: str
    email: str
    number: str
    school: str
    occupation: str
    employer: str
    in_a_home: bool = False


class World:
    def __init__(self, luck: Luck, size: int) -> None:
        self.luck, self.country, self.names = luck, Country(luck, size), names(luck.choice(LOCALES))
        self._families = self.names.family[: luck.choice([100, 400, 1000, 5000]) + size // 100]
        self._given = {
            sex: given[: luck.choice([60, 300, 1000]) + size // 100] for sex, given in self.names.given.items()
        }
        self._families += [coined(luck) for _ in range(luck.choice([0, 0, size]))]
        self._years = luck.choice([10, 70, 70, 70])
        self._occupations = luck.sample(nouns(), luck.choice([8, 60]))
        self._areas = {town: luck.digits(3) for town in self.country.towns}
        self._shared_phones, self._shared_emails = luck.rate(1, never=0.5), luck.rate(0.5, never=0.7)
        kinds = {"partner": 0.4, "child": 0.25, "twin": 0.14, "junior": 0.06, "lodger": 0.08, "namesake": 0.15}
        self._relatives = {
            kind: luck.rate(most, never=0.2 if kind in ("partner", "child") else 0.5) for kind, most in kinds.items()
        }
        self._homes, self._offices = luck.rate(0.015, never=0.6), luck.rate(1, never=0.88)

    def without(self, relative: str) -> None:
        self._relatives[relative] = 0

    def stranger(self, address: Address | None = None, sex: str | None = None) -> Person:
        luck, address = self.luck, address or self.country.address()
        sex = sex or luck.choice("FM")
        given, family = luck.skewed(self._given[sex]), luck.skewed(self._families)
        return Person(
            given=given,
            middle=luck.skewed(self._given[sex]),
            family=family,
            suffix="",
            sex=sex,
            born=datetime.date(2010, 1, 1) - datetime.timedelta(luck.randrange(365 * self._years)),
            address=address,
            phone=self._areas[address.town] + luck.digits(7),
            home_phone=self._areas[address.town] + luck.digits(7),
            email=self.email(given, family),
            number=luck.digits(9),
            school=f"{address.town} {luck.choice(self._occupations[:3])} School",
            occupation=luck.skewed(self._occupations),
            employer=f"{luck.skewed(self._families)} Ltd",
        )

    def email(self, given: str, family: str) -> str:
        luck = self.luck
        name = luck.choice([f"{given}.{family}", given[0] + family, given + family[0], f"{family}_{given}"])
        return (
            f"{anyascii(name).lower()}{luck.digits(3)[: luck.randrange(4)]}@{luck.choice('abcd')}mail.example".replace(
                " ", ""
            )
        )

    def _relative(self, head: Person, kind: str) -> Person:
        luck, other = self.luck, self.stranger(head.address, head.sex if kind == "junior" else None)
        if kind == "namesake":
            return replace(self.stranger(sex=head.sex), given=head.given, family=head.family)
        while other.given == head.given:
            other = self.stranger(head.address)
        other = replace(other, home_phone=head.home_phone, family=other.family if kind == "lodger" else head.family)
        if kind in ("twin", "child"):
            alike = [
                name
                for name in look_alikes(head.given, tuple(self._given[other.sex]))
                if kind == "child" or name[:2] != head.given[:2] or other.sex != head.sex
            ]
            other = replace(other, given=luck.choice(alike)) if alike and luck.chance(0.15) else other
        if kind == "twin":
            other = replace(other, born=head.born, school=head.school)
        if kind == "junior":
            later = datetime.timedelta(luck.randint(7000, 14_000))
            other = replace(other, given=head.given, suffix="Jr", born=head.born + later, sex=head.sex)
        return replace(
            other,
            phone=head.phone if luck.chance(self._shared_phones) else other.phone,
            email=head.email if luck.chance(self._shared_emails) else self.email(other.given, other.family),
            occupation=head.occupation if luck.chance(0.3) else other.occupation,
        )

    def people(self) -> Iterator[Person]:
        luck = self.luck
        while True:
            head = self.stranger()
            if luck.chance(self._homes):
                shared = {"phone": head.phone, "home_phone": head.phone, "in_a_home": True}
                yield from (replace(self.stranger(head.address), **shared) for _ in range(luck.randint(6, 50)))
                continue
            if luck.chance(self._offices):
                shared = {name: getattr(head, name) for name in ("phone", "home_phone", "employer")}
                shared |= {"email": f"office@{coined(luck).lower()}.example"} if luck.chance(0.6) else {}
                yield from (replace(self.stranger(head.address), **shared) for _ in range(luck.randint(2, 7)))
                continue
            kinds = [kind for kind, chance in self._relatives.items() if luck.chance(chance)]
            yield replace(head, suffix="Sr") if "junior" in kinds else head
            yield from (self._relative(head, kind) for kind in kinds)


class Clerk:
    """The habits of one source."""

    def __init__(self, world: World, columns: set[str], address_layout: str, rates: dict[str, float]) -> None:
        self._world, self._columns, self._rates = world, columns, rates
        self._luck = luck = world.luck
        self._address = AddressStyle(luck, luck.choice(_FULL_LAYOUTS) if address_layout == "any" else address_layout)
        self._name_layout = luck.choice(["split", "split", "split", "whole", "whole", "reversed"])
        self._date_layout = luck.choice(["%Y-%m-%d"] * 4 + ["%d/%m/%Y", "%Y%m%d", "pieces"])
        self._romanizes, self._titles = luck.chance(0.5), luck.rate(1, never=0.9)
        self._blanks = {
            column: luck.rate(0.5 if column in ("phone", "home_phone", "email", "number", "middle") else rates["blank"])
            for column in _COLUMNS
        }
        self._blanks["born"] = max(self._blanks["born"], luck.rate(0.9, never=0.88))

    def _happens(self, event: str) -> bool:
        return self._luck.chance(self._rates[event])

    def _later(self, person: Person) -> Person:
        other = self._world.stranger(sex=person.sex)
        changes = {
            "moved": ["address", "home_phone", "school"],
            "new phone": ["phone"],
            "new email": ["email"],
            "new job": ["occupation", "employer"],
            "married": ["family"] if person.sex == "F" and not person.in_a_home else [],
        }
        changed = [name for event, names in changes.items() if self._happens(event) for name in names]
        changed += [name for name in ("given", "family", "born", "number") if self._happens("plain wrong")]
        return replace(person, **{name: getattr(other, name) for name in changed})

    def _name(self, person: Person, haste: float) -> Record:
        luck, given, family = self._luck, person.given, person.family
        if luck.chance(self._rates["nickname"] * haste) and given.lower() in _NICKNAMES:
            given = luck.choice(sorted(_NICKNAMES[given.lower()])).title()
        if self._romanizes:
            given, family = (
                anyascii(name).replace("'", "").replace("y", luck.choice("yi")) if not name.isascii() else name
                for name in (given, family)
            )
        if luck.chance(self._rates["initial"] * haste):
            given = given[0]
        for _ in range(2 if self._happens("garbled") else 1):
            given, family = (
                luck.mistyped(name, (self._rates["name slip"] + self._rates["garbled"]) * haste)
                for name in (given, family)
            )
        given, family = ("" if luck.chance(self._rates["blank"] * haste / 2) else name for name in (given, family))
        if luck.chance(self._rates["swapped"] * haste):
            given, family = family, given
        middle = (
            person.middle[: luck.choice([1, 1, 20])]
            if "middle" in self._columns and not luck.chance(self._blanks["middle"])
            else ""
        )
        suffix = person.suffix if self._happens("suffix") else ""
        title = {"M": "Mr", "F": "Mrs"}[person.sex] if luck.chance(self._titles) else ""
        if self._name_layout == "split":
            split = {"first_name": given, "last_name": f"{family} {suffix}".strip()}
            return split | ({"middle_name": middle} if "middle" in self._columns else {})
        words = (
            [title, given, middle, family, suffix]
            if self._name_layout == "whole"
            else [f"{family},", given, middle, suffix]
        )
        return {"full_name": " ".join(filter(None, words))}

    def __call__(self, person: Person, again: bool) -> Record:
        luck = self._luck
        haste = luck.lognormvariate(0, self._rates["uneven haste"]) if again else self._rates["first haste"]
        person = self._later(person) if again else person
        by_default = luck.chance(self._rates["default"]) or (person.in_a_home and luck.chance(0.7))
        born = datetime.date(1900, 1, 1) if by_default else person.born
        details = {
            "born": born.strftime(self._date_layout.replace("pieces", "%Y-%m-%d")),
            **{
                name: getattr(person, name)
                for name in ("sex", "phone", "home_phone", "email", "number", "school", "occupation", "employer")
            },
            "amount": str(luck.choice([10, 20, 25, 50, 100, 250])),
            "entered": str(datetime.date(2020, 1, 1) + datetime.timedelta(luck.randrange(1500))),
        }
        details = {
            name: "" if luck.chance(self._blanks[name]) else value
            for name, value in details.items()
            if name in self._columns
        }
        place = self._address.written(person.address)
        details |= {name: "" if luck.chance(self._rates["blank"] * haste) else value for name, value in place.items()}
        details = {
            name: value if name == "sex" else luck.mistyped(value, self._rates["slip"] * haste)
            for name, value in details.items()
        }
        if self._date_layout == "pieces" and "born" in details:
            pieces = [*details.pop("born").split("-"), "", ""]
            details |= dict(zip(("birth_year", "birth_month", "birth_day"), pieces, strict=False))
        return self._name(person, haste) | details


def table(luck: Luck, size: int) -> pd.DataFrame:
    world = World(luck, size)
    columns = {column for column, chance in _COLUMNS.items() if luck.chance(chance)}
    layout = luck.choice(["any"] * 7 + ["line and postcode", "street", "town", "none"])
    if luck.chance(0.4 if 5000 < size < 15_000 else 0.1):
        columns, layout = (
            {column for column in ("middle", "sex") if luck.chance(0.4)},
            luck.choice(["none", "none", "town"]),
        )  # strangers then agree on much by chance
    if layout in ("town", "none") or size > 50_000:
        columns.add("born")
    if not columns & {"born", "phone", "email", "number"}:
        world.without("namesake")
    is_tidy = luck.chance(0.4) and size < 10_000
    most = {
        "moved": 0.3,
        "new phone": 0.4,
        "new email": 0.4,
        "new job": 0.4,
        "married": 0.08,
        "slip": 0.2,
        "blank": 0.2,
    }
    rates = {event: luck.rate(limit, never=0.7 if is_tidy else 0.1) for event, limit in most.items()}
    if not columns & {"born", "phone", "email", "number"}:
        rates["moved"] = 0  # nothing else would tell who it is
    if len(columns & {"born", "phone", "email", "number"}) < 2:
        rates["married"] /= 4
    rates |= {
        "nickname": luck.rate(0.4),
        "initial": luck.rate(0.12),
        "swapped": luck.rate(0.08, never=0.5),
        "name slip": luck.uniform(0.02, 0.3),
        "garbled": luck.rate(0.4, never=0.8),
        "plain wrong": luck.rate(0.1, never=0.4) if {"number", "born"} <= columns and not is_tidy else 0,
        "default": luck.rate(0.15, never=0.6),
        "suffix": luck.uniform(0.4, 1),
        "uneven haste": luck.uniform(0, 1.1),
        "first haste": luck.uniform(0.1, 1),
    }

    def clerk() -> Recorder:
        return Clerk(world, columns, layout, rates)

    return recorded(luck, size, world.people(), clerk, large_entities=0.04)
