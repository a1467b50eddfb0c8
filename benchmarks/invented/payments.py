"""Payments as two ledgers have them: a few days apart, less a fee, under a shortened reference."""

import datetime
from collections.abc import Iterator

import pandas as pd

from invented.records import Luck, Record, Recorder, recorded
from invented.words import names, nouns

Payment = tuple[list[str], datetime.date, float]


def _payments(luck: Luck, size: int) -> Iterator[Payment]:
    payees = [
        [luck.skewed(names().given["M"])[: luck.choice([1, 20])], luck.skewed(names().family)]
        for _ in range(size // luck.choice([1, 3, 10]))
    ]
    days, round_sums = luck.choice([60, 365]), luck.rate(0.3)
    while True:
        reference = [*luck.choice(payees), luck.choice(["", "", luck.choice(nouns()[:6]), luck.digits(6)])]
        amount = luck.choice([10, 20, 50, 100]) if luck.chance(round_sums) else luck.lognormvariate(5, 2)
        yield reference, datetime.date(2024, 1, 1) + datetime.timedelta(luck.randrange(days)), amount


def table(luck: Luck, size: int) -> pd.DataFrame:
    late, charged, fee = luck.choice([1, 3, 10]), luck.rate(0.7), luck.choice([0.01, 0.05])

    def ledger() -> Recorder:
        length, terse = luck.choice([10, 16, 40]), luck.rate(0.5)

        def record(payment: Payment, again: bool) -> Record:
            words, day, amount = payment
            day += datetime.timedelta(luck.randint(0, late) * again)
            amount *= luck.lognormvariate(0, fee) if again and luck.chance(charged) else 1
            reference = " ".join(words[:2] if luck.chance(terse) else words)[:length]
            return {"reference": reference, "date": str(day), "amount": f"{amount:.2f}"}

        return record

    return recorded(luck, size, _payments(luck, size), ledger, linked=0.9, repeats=False)
