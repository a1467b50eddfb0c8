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

from em_pipeline.records.text import arrow_strings, clean, spaced
from em_pipeline.settings import Kind

_PLACEHOLDERS = ["n-a", "na", "nan", "nat", "nil", "none", "null", "unknown", "missing", "undefined", "not available"]
_NAMES_LIKE_PLACEHOLDERS = ["Na", "Nan", "Nat", "Nil", "Null"]
_DATE_FORMATS = [
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y"),
    *("%d %m %y", "%m %d %y", "%d %b %y", "%b %d %y"),
]
_LATEST_SHORT_YEAR = 2035
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = f"({'|'.join(_MONTHS)})[a-z]{{0,6}}"
_DATE_IN_TEXT = rf"\b(?:(\d\d?)[- ]{_MONTH}[- ]|{_MONTH} (\d\d?) )(\d{{4}}|\d\d)\b"
_DURATION_IN_TEXT = r"\b(\d\d?):([0-5]\d)\b"
_MOST = 0.8  # the share of a column's values that decides its kind; the rest may be typing errors
_WORDS_OF_FREE_TEXT = 6


def _text(array: pa.Array) -> pd.Series:
    return pd.Series(array, dtype="str")


def _rewritten(values: pd.Series, pattern: str, rewrite: Callable[[re.Match[str]], str]) -> pd.Series:
    """Arrow finds the few values to which Python's slower substitution applies."""
    found = np.asarray(pc.match_substring_regex(arrow_strings(values), pattern))
    values = values.copy()
    values[found] = values[found].str.replace(pattern, rewrite, regex=True)
    return values


def _date_words(match: re.Match[str]) -> str:
    year = int(match[5])
    if year < 100:
        year += 2000 if year + 2000 <= _LATEST_SHORT_YEAR else 1900
    return f"{year}-{_MONTHS.index(match[2] or match[3]) + 1:02}{int(match[1] or match[4]):02}"


def _prose(values: pd.Series) -> pd.Series:
    """Clean text, with any date or duration in it spelt as it would be in a column of its own."""
    timed = _rewritten(values, _DURATION_IN_TEXT, lambda match: str(60 * int(match[1]) + int(match[2])))
    return _rewritten(_text(clean(timed)), _DATE_IN_TEXT, _date_words)


def _read_dates(cleaned: pd.Series) -> pd.Series:
    """Each value in the format that fits most of the column, which settles whether the day or month comes first."""
    words = _text(spaced(arrow_strings(cleaned)))
    words = words.str.replace(r"^(\d{4}) ?(\d\d) ?(\d\d)([t ]\d\d \d\d.*)?$", r"\1 \2 \3", regex=True)
    words = words.str.replace(r"(\d)(st|nd|rd|th)\b", r"\1", regex=True).str.replace(
        r"([a-z]{3})[a-z]+", r"\1", regex=True
    )
    readings = []
    for layout in _DATE_FORMATS:
        dates = pd.to_datetime(words, format=layout, errors="coerce").astype("datetime64[s]")
        if "%y" in layout:
            dates = dates.mask(dates.dt.year > _LATEST_SHORT_YEAR, dates - pd.DateOffset(years=100))
        readings.append(dates.where(dates.dt.year.between(1000, 2199)))
        if readings[0].notna().all():
            break
    readings.sort(key=lambda dates: -dates.count())
    best = readings[0]
    for dates in readings[1:]:
        best = best.fillna(dates)
    return best


def _read_numbers(values: pd.Series) -> pd.Series:
    """Amounts, with the decimal mark that most of the column uses, and durations in seconds."""
    values = _rewritten(values, "[\uff01-\uff5e]", lambda match: unicodedata.normalize("NFKC", match[0]))
    bare = _text(pc.replace_substring_regex(arrow_strings(values), r"(?i)[\p{Sc}%'\s\pZ]|usd|eur|gbp|chf", ""))
    comma = bare.str.contains(r",(?:\d{1,2}|\d{4,})$|\.\d{3},").sum()
    point = bare.str.contains(r"\.(?:\d{1,2}|\d{4,})$|,\d{3}\.").sum()
    plain = bare.str.replace(".", "").str.replace(",", ".") if comma > point else bare.str.replace(",", "")
    numbers = plain.where(plain.str.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+][0-9]{1,2})?")).astype(
        "float64"
    )
    timed = bare[numbers.isna()].str.extract(r"^(?:([0-9]+)[:h])??([0-9]+)(?::|m|min)([0-9]{1,2})(?:s|sec)?$")
    hours, minutes, seconds = (timed[part].astype("float64") for part in range(3))
    return numbers.fillna(3600 * hours.fillna(0) + 60 * minutes + seconds)


def detect_kind(column: str, sample: pd.Series) -> Kind:
    values = sample.reset_index(drop=True)
    cleaned = _text(clean(values))
    filled = (cleaned != "") & ~cleaned.isin(_PLACEHOLDERS)
    values, cleaned = values[filled].reset_index(drop=True), cleaned[filled].reset_index(drop=True)
    if values.empty:
        return "name"
    words = cleaned.str.count(" ").mean() + 1
    if words > _WORDS_OF_FREE_TEXT:
        return "text"
    if cleaned.str.contains(r"\d").mean() < _MOST:
        return "name"
    if _read_dates(cleaned).notna().mean() >= _MOST:
        return "date"
    numbers = _read_numbers(values)
    if numbers.notna().mean() >= _MOST:
        whole = numbers.dropna() % 1 == 0
        if whole.all():
            # Whole numbers of one length, such as postcodes and phone numbers, name a thing and measure nothing.
            digits = np.floor(np.log10(numbers.dropna().abs() + 0.5)) + 1
            named = digits.median() >= 7 or (digits.median() >= 4 and digits.value_counts(normalize=True).max() > 0.7)
            return "code" if named else "number"
        called_so = {"lat", "latitude", "lon", "lng", "long", "longitude"} & {
            *spaced(clean(pd.Index([column])))[0].as_py().split()
        }
        precise = values.str.contains(r"[.,]\d{4,}\s*$").mean() >= _MOST
        return "coordinate" if numbers.abs().max() <= 180 and (called_so or precise) else "number"
    mostly_digits = cleaned.str.count(r"\d").sum() > cleaned.str.count("[a-z]").sum()
    return "code" if words < 1.5 or mostly_digits or cleaned.str.len().mean() <= 8 else "name"


def canonical(values: pd.Series, kind: Kind, unit: float = 1.0) -> tuple[pd.Series, pd.Series]:
    """The text to compare, "" for a blank or a placeholder, and the quantity where the kind has one."""
    values = values.reset_index(drop=True)
    text = _prose(values) if kind in ("name", "text") else _text(clean(values))
    placeholder = text.isin(_PLACEHOLDERS)
    if kind == "name":
        placeholder &= ~values.str.strip().isin(_NAMES_LIKE_PLACEHOLDERS)
    text = text.mask(placeholder, "")
    quantity = pd.Series(np.nan, index=values.index)
    if kind == "code":
        text = text.str.replace(r"[- ]", "", regex=True).str.replace(r"^0+(.)", r"\1", regex=True)
    elif kind == "date":
        dates = _read_dates(text)
        quantity = (dates - pd.Timestamp(0).as_unit("s")).dt.days.astype("float64")
        # The year and the day in the year are two words: either often survives a mistake in the other.
        text = text.mask(dates.notna(), _text(pc.strftime(pa.array(dates), "%Y-%m%d")))
    elif kind in ("number", "coordinate"):
        quantity = _read_numbers(values) * unit
        shown = quantity.round(6 if unit == 1 else 0)
        text = text.mask(quantity.notna(), _text(clean(pc.cast(pa.array(shown), pa.large_string()))))
    return text, quantity
