"""Products in families that differ in one thing: the size, the colour, the flavour or the model number."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from invented.records import Luck, Record, Recorder, recorded
from invented.words import adjectives, coined, nouns

_COLOURS = ["Black", "White", "Red", "Blue", "Green", "Silver", "Grey"]
_TIERS = ["Pro", "Plus", "Mini", "Max", "Lite", "Ultra", "XL"]
_FLAVOURS = ["Mint", "Lemon", "Vanilla", "Cherry", "Honey", "Plain", "Chilli"]
_SIZES = [  # the small unit, the one of a thousand times that, and the usual amounts
    ("g", "kg", [100, 250, 400, 500, 750, 1000, 1500, 2000, 5000]),
    ("ml", "L", [250, 330, 500, 750, 1000, 1500, 2000]),
    ("GB", "TB", [64, 128, 256, 500, 1000, 2000]),
    ("pack", "", [2, 4, 6, 12, 24, 48]),
    ("sheets", "", [50, 80, 100, 200]),
]
_PATTER = ["New", "Sale", "Genuine", "Free Delivery", "Best Price", "In Stock", "Original"]


class Product(NamedTuple):
    brand: str
    words: list[str]
    variant: str
    model: str
    size: tuple[str, str, int] | None
    price: float


def _products(luck: Luck) -> Iterator[Product]:
    brands, lines = (
        [coined(luck) for _ in range(luck.choice([12, 40, 200]))],
        luck.sample(adjectives(), luck.choice([5, 30])),
    )
    items = [luck.sample(nouns(), luck.randint(1, 3)) for _ in range(luck.choice([25, 60, 400]))]
    differences = luck.choice(
        [["size"], ["size"], ["variant"], ["size", "variant"], ["model"], ["model", "variant", "size"]]
    )
    variants, counts = luck.choice([_COLOURS, _TIERS, _FLAVOURS]), luck.choice([[1, 1, 2, 3, 4], [3, 4]])
    taken = set()
    for _ in range(100_000):
        brand, words = luck.choice(brands), [luck.choice(lines), *luck.choice(items)]
        if (brand, *words) in taken:
            continue
        taken.add((brand, *words))
        small, large, amounts = luck.choice(_SIZES)
        series, difference = coined(luck)[:2].upper() + luck.digits(2), luck.choice(differences)
        price, count = luck.lognormvariate(2, 1), luck.choice(counts)
        for number, (colour, amount) in enumerate(
            zip(luck.sample(variants, count), luck.sample(amounts, count), strict=True)
        ):
            yield Product(
                brand,
                words,
                colour if difference == "variant" else "",
                f"{series}{number * (difference == 'model')}0" if "model" in differences else "",
                (small, large, amount if difference == "size" else amounts[0]) if "size" in differences else None,
                price * (amount / amounts[0]) ** 0.8 if difference == "size" else price,
            )


def table(luck: Luck, size: int) -> pd.DataFrame:
    has_price, has_brand = luck.chance(0.7), luck.chance(0.3)

    def shop() -> Recorder:
        space, converted, slips = luck.choice(["", " "]), luck.choice([0, 0.5, 1]), luck.rate(0.15)
        patter, terse, reordered, markup = (
            luck.rate(0.6, 0.5),
            luck.rate(0.15, 0.5),
            luck.rate(0.5, 0.5),
            luck.uniform(0.01, 0.15),
        )

        def record(product: Product, again: bool) -> Record:
            amount = ""
            if product.size:
                small, large, number = product.size
                amount = (
                    f"{number / 1000:g}{space}{large}"
                    if large and luck.chance(converted)
                    else f"{number}{space}{small}"
                )
            words = [luck.mistyped(word, slips / 3) for word in product.words if not luck.chance(terse)]
            pieces = [product.brand, " ".join(words), product.variant, product.model, amount]
            if luck.chance(reordered):
                luck.shuffle(pieces)
            pieces += luck.sample(_PATTER, 2) if luck.chance(patter) else []
            price = {"price": f"{product.price * luck.lognormvariate(0, markup):.2f}"} if has_price else {}
            return {"title": " ".join(filter(None, pieces))} | price | ({"brand": product.brand} if has_brand else {})

        return record

    return recorded(luck, size, _products(luck), shop, linked=0.7, large_entities=0.1)
