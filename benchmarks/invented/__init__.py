"""Invented tables for training the prior: situations that the public sets lack.

Each module draws a world of related things, such as households or product families, and then records of them. Every
table has its own columns, share of duplicates and kinds of error.
"""

from invented import (
    addresses,
    affiliations,
    catalogues,
    offers,
    organizations,
    payments,
    people,
    products,
    publications,
    surveys,
)

# Each maker of a table, with the sizes of the tables that it makes.
_USUAL = [150, 400, 700, 1000, 1800]
MAKERS = {
    "people": (people.table, [*_USUAL * 18, *[4, 6, 10, 20, 40] * 5, *[6000] * 8, 12_000, 20_000, 40_000, 150_000]),
    "organizations": (organizations.table, [*_USUAL * 8, *[4, 10, 30] * 2, 6000]),
    "institutions": (affiliations.table, _USUAL * 2),
    "catalogues": (catalogues.table, _USUAL * 10),
    "offers": (offers.table, _USUAL * 4),
    "addresses": (addresses.table, [*_USUAL * 3, 5, 20]),
    "products": (products.table, [*_USUAL * 6, 5, 20]),
    "publications": (publications.table, _USUAL * 3),
    "surveys": (surveys.table, [600, 1500, 3000] * 3),
    "payments": (payments.table, [800, 2000, 4000] * 3 + [10_000]),
}
