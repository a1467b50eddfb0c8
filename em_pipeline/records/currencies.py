"""The currency beside an amount. An amount without one is taken to be in its field's usual currency, so that one is
dropped and only the others are compared: "$100" is "100", and neither is "€100"."""

import re
from collections import Counter
from collections.abc import Iterable

import pyarrow as pa

from em_pipeline.records.text import changed, extracted, having

_CODES = {"$": "usd", "€": "eur", "£": "gbp", "¥": "jpy", "₹": "inr", "₩": "krw", "₽": "rub", "₪": "ils", "₺": "try"}
CURRENCY_CODES = "|".join([*_CODES.values(), "chf"])
_SIGN = f"[{''.join(_CODES)}]"
_CODE = "usd|eur|gbp|chf"  # the others are also words
_AMOUNT = r"-?\d(?:[\d.,']| (?=\d{3}\b))*(?<=\d)"
# Letters right before digits, as in CHF100, are more often part of an identifier.
_BEFORE = rf"(?<![a-z])(?P<before>{_SIGN} ?|(?:{_CODE}) )(?P<amount>{_AMOUNT})"
_AFTER = rf"(?<=\d) ?(?P<after>{_SIGN}|{_CODE})(?![\w@-])"
_PRICE = re.compile(f"{_BEFORE}|{_AFTER}", re.IGNORECASE)
_MAY_HAVE_A_PRICE = f"(?i){_SIGN}|{_CODE}"


def _code(price: re.Match[str]) -> str:
    written = (price["before"] or price["after"]).strip().lower()
    return _CODES.get(written, written)


def usual_currency(samples: Iterable[pa.Array]) -> str | None:
    texts = (text for values in samples for text in values.filter(having(values, _MAY_HAVE_A_PRICE)).to_pylist())
    counts = Counter(_code(price) for text in texts for price in _PRICE.finditer(text))
    return max(sorted(counts), key=counts.__getitem__, default=None)


def with_currencies_named(values: pa.Array, usual: str) -> pa.Array:
    """A currency other than the usual becomes its code, after the amount."""

    def named(price: re.Match[str]) -> str:
        code = _code(price)
        return (price["amount"] or "") + ("" if code == usual else f" {code} ")

    return changed(values, having(values, _MAY_HAVE_A_PRICE), lambda value: _PRICE.sub(named, value))


def named_currency(values: pa.Array) -> pa.Array:
    return extracted(values, rf" (?P<it>{CURRENCY_CODES})\b")
