"""What a column holds, and one spelling for each of its values.

"1.234,50 €" and "1234.5" are one number, "7 May 2013" and "2013-05-07" one date, "00421" and "421.0" one code.
"""

import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from em_pipeline.config.matching import Kind
from em_pipeline.records import dates
from em_pipeline.records.text import arrow_strings, clean, tokenize

_PLACEHOLDERS = pa.array(
    ["", "n-a", "na", "nan", "nat", "nil", "none", "null", "unknown", "missing", "undefined", "not available"],
    pa.large_string(),
)
_NAMES_LIKE_PLACEHOLDERS = pa.array(["Na", "Nan", "Nat", "Nil", "Null"], pa.large_string())
_DURATION_IN_TEXT = r"\b(\d\d?):([0-5]\d)\b"
_DURATION = r"^(?:(?P<hours>\d+)[:h])??(?P<minutes>\d+)(?::|m|min)(?P<seconds>\d\d?)(?:s|sec)?$"
_COORDINATE_NAMES = {"lat", "latitude", "lon", "lng", "long", "longitude"}
_MOST = 0.8  # the share of a column's values that decides its kind; the rest may be typing errors
_WORDS_OF_FREE_TEXT = 6


def _having(values: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(values, pattern))


def _rewritten(values: pa.Array, pattern: str, rewrite: Callable[[re.Match[str]], str]) -> pa.Array:
    """Arrow finds the few values to which Python's slower substitution applies."""
    found = _having(values, pattern)
    changed = [re.sub(pattern, rewrite, value) for value in values.filter(found).to_pylist()]
    return pc.replace_with_mask(values, found, pa.array(changed, values.type))


def _prose(values: pa.Array) -> pa.Array:
    """Clean text, with any date or duration in it spelt as it would be in a column of its own."""
    timed = _rewritten(values, _DURATION_IN_TEXT, lambda match: str(60 * int(match[1]) + int(match[2])))
    return _rewritten(clean(timed), dates.IN_TEXT, dates.words_in_text)


def _bare_numbers(values: pa.Array) -> pa.Array:
    values = _rewritten(values, "[\uff01-\uff5e]", lambda match: unicodedata.normalize("NFKC", match[0]))
    return pc.replace_substring_regex(values, r"(?i)[\p{Sc}%'\s\pZ]|usd|eur|gbp|chf", "")


def _decimal_mark(values: pa.Array) -> str:
    bare = _bare_numbers(values)
    comma = _having(bare, r",(?:\d{1,2}|\d{4,})$|\.\d{3},").sum()
    return "," if comma > _having(bare, r"\.(?:\d{1,2}|\d{4,})$|,\d{3}\.").sum() else "."


def _read_numbers(values: pa.Array, decimal_mark: str) -> np.ndarray:
    """Amounts, and durations in seconds. NaN for anything else."""
    bare = _bare_numbers(values)
    thousands, odd_mark = (".", r"\.") if decimal_mark == "," else (",", ",")
    # The other mark separates thousands only before three digits. Elsewhere it too is a decimal mark.
    plain = pc.if_else(_having(bare, odd_mark + r"\d{3}(\D|$)"), pc.replace_substring(bare, thousands, ""), bare)
    plain = pc.replace_substring(plain, ",", ".")
    readable = _having(plain, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]\d\d?)?$")
    numbers = np.full(len(values), np.nan)
    numbers[readable] = plain.filter(readable).cast(pa.float64())
    timed = pc.extract_regex(bare.filter(~readable), _DURATION)
    parts = (pc.utf8_lpad(pc.struct_field(timed, part), 1, "0") for part in ("hours", "minutes", "seconds"))
    numbers[~readable] = [3600, 60, 1] @ np.array([part.cast(pa.float64()).to_numpy(False) for part in parts])
    return numbers


def _number_kind(column: str, values: pa.Array, numbers: np.ndarray) -> Kind:
    if (numbers % 1 == 0).all():
        # Whole numbers of one length, such as postcodes and phone numbers, name a thing and measure nothing.
        digits = np.asarray(pc.count_substring_regex(clean(values), r"\d"))
        usual = np.median(digits)
        if _having(values, r"\d[:m]").any():  # durations
            return "number"
        return "code" if usual >= 7 or (usual >= 4 and np.mean(digits == usual) > 0.7) else "number"
    called_so = _COORDINATE_NAMES & set(tokenize(pd.Index([column]))[0].as_py())
    precise = _having(values, r"[.,]\d{4,}\s*$").mean() >= _MOST
    return "coordinate" if np.abs(numbers).max() <= 180 and (called_so or precise) else "number"


def detect_kind(column: str, sample: pd.Series) -> Kind:
    cleaned = clean(sample)
    filled = pc.invert(pc.is_in(cleaned, _PLACEHOLDERS))
    values, cleaned = arrow_strings(sample).filter(filled), cleaned.filter(filled)
    if not len(values):
        return "name"
    spaces, digits, letters = (
        np.mean(pc.count_substring_regex(cleaned, kind).to_numpy()) for kind in (" ", r"\d", "[a-z]")
    )
    if spaces + 1 > _WORDS_OF_FREE_TEXT:
        return "text"
    if _having(cleaned, r"\d").mean() < _MOST:
        return "name"
    if np.isnat(dates.read_dates(cleaned, dates.FORMATS[0])).mean() <= 1 - _MOST:
        return "date"
    numbers = _read_numbers(values, _decimal_mark(values))
    if np.isnan(numbers).mean() <= 1 - _MOST:
        return _number_kind(column, values, numbers[~np.isnan(numbers)])
    return "code" if spaces < 0.5 or digits > letters or digits + letters <= 7 else "name"


def detect_convention(sample: pd.Series, kind: Kind) -> str | None:
    """What one value cannot tell: the usual format of a column's dates, or its decimal mark."""
    if kind == "date":
        return dates.usual_format(clean(sample))
    return _decimal_mark(arrow_strings(sample)) if kind in ("number", "coordinate") else None


def canonical(
    values: pd.Series, kind: Kind, unit: float = 1.0, convention: str | None = None
) -> tuple[pd.Series, pd.Series]:
    """The text to compare, "" for a blank or a placeholder, and the quantity where the kind has one."""
    given = arrow_strings(values)
    text = _prose(given) if kind in ("name", "text") else clean(given)
    placeholder = pc.is_in(text, _PLACEHOLDERS)
    if kind == "name":
        placeholder = pc.and_not(placeholder, pc.is_in(pc.utf8_trim_whitespace(given), _NAMES_LIKE_PLACEHOLDERS))
    text = pc.if_else(placeholder, "", text)
    quantity = np.full(len(text), np.nan)
    convention = convention or detect_convention(values, kind)
    if kind == "code":
        text = pc.replace_substring(pc.replace_substring(text, "-", ""), " ", "")
        text = pc.if_else(pc.equal(text, ""), text, pc.utf8_lpad(pc.ascii_ltrim(text, "0"), 1, "0"))
    elif kind == "date" and convention:
        days = dates.read_dates(text, convention)
        quantity = np.where(np.isnat(days), np.nan, days.astype(np.int64))
        text = pc.coalesce(dates.date_words(days), text)
    elif convention:
        quantity = _read_numbers(given, convention) * unit
        shown = pa.array(quantity.round(6 if unit == 1 else 0)).cast(text.type)
        text = pc.if_else(np.isnan(quantity), text, clean(pc.replace_substring(shown, "-", "minus")))
    return pd.Series(text, dtype="str"), pd.Series(quantity)
