"""Small tables around everyday situations. They share no code with the tables that the prior is trained on.

Each function returns the tables, with each row's true entity under ENTITY, and the pairs of entities that look alike.
"""

import datetime
import random

from anyascii import anyascii
from faker import Faker

from tests.library import records_of, resolve

ENTITY = "entity"
TRADES = ["Plumbing", "Bakery", "Haulage", "Printing", "Roofing", "Joinery", "Optics", "Florists", "Glazing", "Legal"]


class Town:
    def __init__(self, seed, locale="en_US"):
        self.draw, self.fake = random.Random(seed), Faker(locale)
        self.fake.seed_instance(seed)
        self.cities = [self.fake.city() for _ in range(15)]
        self.rows, self.look_alikes, self.count = {}, [], 0

    def new(self, **values):
        self.count += 1
        return values | {ENTITY: self.count}

    def beside(self, row, **changes):
        """Another entity, which differs only in these values."""
        other = self.new(**(row | changes))
        self.look_alikes.append((row[ENTITY], other[ENTITY]))
        return other

    def add(self, *rows, source="a"):
        self.rows.setdefault(source, []).extend(rows)

    def born(self):
        return str(datetime.date(1940, 1, 1) + datetime.timedelta(self.draw.randrange(25_000)))

    def street(self):
        return f"{self.draw.randint(1, 900)} {self.fake.last_name()} {self.draw.choice(['Street', 'Road', 'Avenue'])}"

    def person(self):
        return self.new(
            first_name=self.fake.first_name(),
            last_name=self.fake.last_name(),
            birth_date=self.born(),
            address=self.street(),
            city=self.draw.choice(self.cities),
            phone=self.fake.numerify("(2##) 55#-####"),
        )

    def other_name(self, person):
        names = iter(self.fake.first_name, None)
        return next(name for name in names if name[0] != person["first_name"][0])

    def slip(self, row, column):
        at = self.draw.randrange(1, len(row[column]))
        return row | {column: row[column][:at] + row[column][at - 1] + row[column][at:]}

    def fill(self, make, columns, count=450, repeated=90):
        """Ordinary things, some of which come twice with a slip."""
        things = [make() for _ in range(count)]
        self.add(*things, *(self.slip(thing, self.draw.choice(columns)) for thing in things[:repeated]))
        return things[repeated:]

    def people(self):
        return self.fill(self.person, ["first_name", "last_name", "address"])


def twins(town):
    for person in town.people()[:25]:
        town.add(town.beside(person, first_name=town.other_name(person)))


def couples(town):
    for person in town.people()[:40]:
        town.add(town.beside(person, first_name=town.other_name(person), birth_date=""))


def fathers_and_sons(town):
    for person in town.people()[:25]:
        name = person["last_name"]
        person["last_name"] = f"{name} Sr"
        town.add(town.beside(person, last_name=f"{name} Jr.", birth_date=town.draw.choice(["", town.born()])))


def a_default_birth_date_in_care_homes(town):
    for home in town.people()[:3]:
        shared = {name: home[name] for name in ("address", "city", "phone")} | {"birth_date": "1901-01-01"}
        residents = [town.person() | shared for _ in range(20)]
        town.add(*residents, *(resident | {"birth_date": town.born()} for resident in residents[:6]))
        town.add(*(town.beside(resident, first_name=town.other_name(resident)) for resident in residents[6:12]))


def nicknames(town):
    names = {"Margaret": "Peggy", "Richard": "Dick", "Edward": "Ted", "Sarah": "Sally", "Henry": "Hank"}
    for person, name in zip(town.people(), list(names) * 6, strict=False):
        person["first_name"] = name
        town.add(person | {"first_name": names[name], "phone": ""})


def split_columns(town):
    def in_parts(person):
        house, street = person["address"].split(" ", 1)
        year, month, day = person["birth_date"].split("-")
        names = {"given": person["first_name"], "surname": person["last_name"]}
        return names | dict(
            house_no=house, road=street, town=person["city"], day=day, month=month, year=year, entity=person[ENTITY]
        )

    def whole(person):
        name, address = f"{person['last_name']}, {person['first_name']}", f"{person['address']}, {person['city']}"
        return dict(client=name, lives_at=address, born=person["birth_date"], entity=person[ENTITY])

    people = [town.person() for _ in range(500)]
    relatives = [town.beside(person, first_name=town.other_name(person)) for person in people[:25]]
    town.add(*map(in_parts, people[:350]))
    town.add(*map(whole, people[150:] + relatives), source="b")


def other_scripts(town):
    fake = Town(0, "ru_RU").fake
    people = [town.new(name=f"{fake.first_name_male()} {fake.last_name_male()}", born=town.born()) for _ in range(500)]
    others = [
        town.beside(person, name=f"{fake.first_name_female()} {fake.last_name_female()}") for person in people[:20]
    ]
    town.add(*people[:350])
    latin = (person | {"name": anyascii(person["name"]).replace("y", "i")} for person in people[150:] + others)
    town.add(*latin, source="b")


def flats(town):
    for number in range(260):
        house = town.new(address=town.street(), zip=town.fake.zipcode())
        homes = [house]
        if number < 30:
            homes = [
                town.beside(house, address=f"Apartment {flat}, {house['address']}")
                for flat in (1, 2, 11, 12, "3A", "3B")
            ]
            town.look_alikes += [(one[ENTITY], other[ENTITY]) for one in homes for other in homes if one != other]
        for home in homes:
            short = home["address"].replace("Apartment", "Apt.").replace("Street", "St").replace("Road", "Rd")
            sources = town.draw.choice(["a", "b", "ab", "ab"])
            for source in sources:
                town.add(home | {"address": short.upper()} if source == "b" else home, source=source)


def pack_sizes(town):
    brands, goods = [town.fake.last_name() for _ in range(25)], ["Flour", "Rice", "Salt", "Cocoa", "Muesli", "Raisins"]
    for name in sorted({f"{brand} Fine {good}" for brand in brands for good in goods}):
        small = town.new(item=name, grams=town.draw.choice([200, 500]))
        for pack in (small, town.beside(small, grams=1000), town.beside(small, grams=2500)):
            titles = {"a": f"{name} {pack['grams']}g", "b": f"{name.lower()} {pack['grams'] / 1000:g} kg"}
            for source in town.draw.choice(["a", "b", "ab", "ab"]):
                town.add({"item": titles[source], ENTITY: pack[ENTITY]}, source=source)


def editions(town):
    def book():
        title, year = town.fake.unique.catch_phrase(), town.draw.randint(1980, 2010)
        return town.new(title=title, author=town.fake.name(), year=year, edition=1, isbn=town.fake.isbn13())

    for first in town.fill(book, ["title", "author"])[:25]:
        town.add(town.beside(first, year=first["year"] + 6, edition=2, isbn=town.fake.isbn13()))


def legal_forms(town):
    forms = [("Ltd", "Limited"), ("LLC", "Limited Liability Company"), ("Corp.", "Corporation"), ("GmbH", "")]
    for number in range(500):
        name, (short, long) = f"{town.fake.unique.last_name()} {town.draw.choice(TRADES)}", town.draw.choice(forms)
        firm = town.new(firm=f"{name} {short}", city=town.draw.choice(town.cities))
        town.add(firm)
        if number < 100:
            town.add(firm | {"firm": f"{name} {long}"})
        elif number < 125:
            town.add(town.beside(firm, firm=f"{town.fake.unique.last_name()} {name.split()[1]} {long}"))


def acronyms(town):
    for number in range(400):
        words = [town.fake.unique.last_name(), town.fake.last_name(), town.draw.choice(TRADES)]
        firm = town.new(company=" ".join(words), street=town.street(), city=town.draw.choice(town.cities))
        initials = [word[0] for word in words]
        written = town.draw.choice(["".join(initials), ".".join(initials)]) if number < 40 else f"{firm['company']} Ltd"
        town.add(*[firm] * (number < 300))
        town.add(*[firm | {"company": written}] * (number < 200 or number >= 300), source="b")


def near_amounts_and_dates(town):
    payees = [town.fake.last_name() for _ in range(60)]
    for number in range(1200):
        day, amount = (
            datetime.date(2025, 1, 1) + datetime.timedelta(town.draw.randrange(300)),
            town.draw.lognormvariate(5, 2),
        )
        payment = town.new(payee=town.draw.choice(payees), paid=str(day), amount=f"{amount:.2f}")
        town.add(payment)
        if number < 1100:
            later = day + datetime.timedelta(town.draw.randint(0, 2))
            town.add(
                payment | {"paid": str(later), "amount": f"{amount * town.draw.choice([1, 0.99]):.2f}"}, source="b"
            )


def sequels(town):
    for _ in range(150):
        name = town.fake.unique.catch_phrase()
        first = town.new(title=f"{name} 2")
        for film, numeral in [(first, "II"), (town.beside(first, title=f"{name} 3"), "III")]:
            sources = town.draw.choice(["a", "b", "ab", "ab"])
            town.add(*[film] * ("a" in sources))
            town.add(*[film | {"title": f"{name} {numeral}"}] * ("b" in sources), source="b")


def monthly_invoices(town):
    for _ in range(120):
        number, vendor = town.draw.randrange(10_000, 90_000), town.fake.company()
        first = town.new(vendor=vendor, invoice=f"INV-{number}", date="2025-01-09", amount=town.draw.randrange(9000))
        later = [town.beside(first, invoice=f"INV-{number + n}", date=f"2025-0{n + 1}-09") for n in (1, 2, 3)]
        town.add(first, *later, town.slip(first, "vendor"))


def colleagues(town):
    for first in town.people()[:40]:
        others = [town.person() for _ in range(3)]
        town.add(*(town.beside(first, **{key: other[key] for key in list(other)[:3]}) for other in others))


def a_crowd_of_junk(town):
    town.people()
    for number in range(60):
        names = {"first_name": town.draw.choice(["Test", "Guest"]), "last_name": f"Customer {number}"}
        town.add(town.person() | names | {"birth_date": "", "address": "No address", "phone": "(000) 000-0000"})


def many_exact_copies(town):
    people = town.people()
    town.add(*people[40:] * 3)
    town.add(*(person | {"address": town.street(), "city": town.draw.choice(town.cities)} for person in people[:40]))


def outcome(situation, seed=0):
    """The true pairs, the found pairs, and the share of the look-alikes that were merged."""
    town = Town(seed)
    situation(town)
    entity_of = {
        f"{source}{n}": row.pop(ENTITY) for source, rows in town.rows.items() for n, row in enumerate(map(dict, rows))
    }
    tables = {
        source: [{k: v for k, v in row.items() if k != ENTITY} for row in rows] for source, rows in town.rows.items()
    }
    groups = {}
    for key, entity in entity_of.items():
        groups.setdefault(entity, []).append(key)
    true, found = (
        {(one, other) for group in of for one in group for other in group if one < other}
        for of in (groups.values(), resolve(records_of(**tables)).entities)
    )
    merged = {(entity_of[one], entity_of[other]) for one, other in found}
    confused = sum(pair in merged or pair[::-1] in merged for pair in town.look_alikes)
    return true, found, confused / max(len(town.look_alikes), 1)
