"""Reading dates as people write them: "7 May 2013", "05/07/13" or "20130507"."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

FORMATS = ["%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y", "%d %m %y", "%m %d %y", "%d %b %y", "%b %d %y"]
SERIAL = "serial"  # a spreadsheet's count of days. Only its company shows such a number to be a date
_DAY_ZERO = np.datetime64("1899-12-30")
_LATEST_SHORT_YEAR = 2035
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = f"({'|'.join(MONTHS)})[a-z]{{0,6}}"
IN_TEXT = rf"\b(?:(\d\d?)[- ]{_MONTH}[- ]|{_MONTH} (\d\d?) )(\d{{4}}|\d\d)\b"
_PARTS = {
    "%Y": r"(?P<year>[12]\d{3})",
    "%y": r"(?P<year>\d\d)",
    "%m": r"(?P<month>\d\d?)",
    "%b": rf"(?P<month>{'|'.join(MONTHS)})[a-z]*",
    "%d": r"(?P<day>\d\d?)(?:st|nd|rd|th)?",
}
_TIME_OF_DAY = r"(?:[t ]\d\d?-\d\d.*)?"


def full_year(year: np.ndarray) -> np.ndarray:
    return np.where(year >= 100, year, np.where(year + 2000 <= _LATEST_SHORT_YEAR, 2000, 1900) + year)


def _read_as(cleaned: pa.Array, layout: str) -> np.ndarray:
    if layout == SERIAL:
        days = pc.struct_field(pc.extract_regex(cleaned, r"^(?P<days>\d{1,5})(?:-\d+)?$"), "days").cast(pa.int64())
        return np.where(days.is_valid(), _DAY_ZERO + days.fill_null(0).to_numpy(), np.datetime64("NaT"))
    pattern = "[- ]".join(_PARTS[part] for part in layout.split())
    found = pc.extract_regex(cleaned, f"^{pattern}{_TIME_OF_DAY}$")
    year, month, day = (pc.struct_field(found, part) for part in ("year", "month", "day"))
    if "%b" in layout:
        month = pc.add(pc.index_in(month, pa.array(MONTHS, month.type)), 1)
    year, month, day = (part.cast(pa.int64()).fill_null(0).to_numpy() for part in (year, month, day))
    first = ((full_year(year) - 1970) * 12 + month - 1).astype("datetime64[M]")
    dates = first + (day - 1).astype("timedelta64[D]")
    exists = (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == first)
    return np.where(exists, dates, np.datetime64("NaT"))


def _separated(cleaned: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(cleaned, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")


def are_serial(cleaned: pa.Array) -> bool:
    """Whether most values could be a spreadsheet's numbers for days from 1927 to 2064."""
    filled = cleaned.filter(pc.match_substring_regex(cleaned, r"\d"))
    return 2 * pc.match_substring_regex(filled, r"^[1-5]\d{4}(-\d+)?$").true_count > len(filled)


def usual_format(cleaned: pa.Array) -> str:
    """The format that fits most values, which settles whether the day or the month comes first."""
    if are_serial(cleaned):
        return SERIAL
    separated = _separated(cleaned)
    return max(FORMATS, key=lambda layout: np.sum(~np.isnat(_read_as(separated, layout))))


def read_dates(cleaned: pa.Array, usual: str) -> np.ndarray:
    """Each value in the usual format if it fits, or else in the first that does. NaT where none does."""
    separated = _separated(cleaned)
    dates = np.full(len(cleaned), np.datetime64("NaT"), "datetime64[D]")
    for layout in dict.fromkeys([usual, *FORMATS]):
        if (unread := np.isnat(dates)).any():
            dates[unread] = _read_as(separated.filter(unread), layout)
    return dates


def days_since_1970(dates: np.ndarray) -> np.ndarray:
    return np.where(np.isnat(dates), np.nan, dates.astype(np.int64))


def date_words(dates: np.ndarray) -> pa.Array:
    """The year and the day in the year are two words: either often survives a mistake in the other."""
    iso = pa.array(dates).cast(pa.large_string())
    return pc.utf8_replace_slice(iso, 7, 8, "")


def words_in_text(match: re.Match[str]) -> str:
    """A match of IN_TEXT, as `date_words` spells it."""
    month, day = MONTHS.index(match[2] or match[3]) + 1, int(match[1] or match[4])
    return f"{full_year(np.array(int(match[5])))}-{month:02}{day:02}"
