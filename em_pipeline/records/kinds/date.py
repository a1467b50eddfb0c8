"""Dates, in one column or as a day, a month and a year. A birth date is mistyped; an event's date is a few days off."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from em_pipeline.records import dates
from em_pipeline.records.kinds.kind import MOST, WHOLE, Cell, Differing, Kind, Part, Reading, Sample, Values
from em_pipeline.records.search_keys import bands
from em_pipeline.records.text import clean, joined

DAY, MONTH, YEAR = "day", "month", "year"
BIRTH = "birth date"

_BARE_YEAR = r"^[12]\d{3}$"
_PIECES = {  # what the header and the values of each look like
    DAY: (r"\w*day|dd|\w?d|dob ?d", r"^(?:0?[1-9]|[12]\d|3[01])$"),
    MONTH: (r"\w*month|mm|\w?m|dob ?m", rf"^(?:0?[1-9]|1[0-2]|(?:{'|'.join(dates.MONTHS)})[a-z]*)$"),
    YEAR: (r"\w*year|yy|yyyy|yr|\w?y|dob ?y", _BARE_YEAR),
}
_BIRTH_HEADERS = r"\w*birth\w*|dob|born|geb\w*|naissance|nacimiento|b[dmy]"
_BAND = 8  # days
_DECADES = 2.5  # of days, between unrelated dates and neighbouring ones
_SWAPPED_SIMILARITY = 0.8


def piece_of_a_date(column: Sample) -> str | None:
    fitting = (
        role for role, (header, value) in _PIECES.items() if column.is_called(header) and column.share(value) >= MOST
    )
    return next(fitting, None)


def _from_pieces(cells: list[Cell]) -> pa.Array:
    """As `dates.date_words` spells them, whether or not there is such a day."""
    pieces = {cell.role: clean(cell.values) for cell in cells}
    named = pc.index_in(pc.utf8_slice_codeunits(pieces[MONTH], 0, 3), pa.array(dates.MONTHS, pa.large_string()))
    pieces[MONTH] = pc.coalesce(pc.add(named, 1).cast(pa.large_string()), pieces[MONTH])
    day_in_year = joined([pc.utf8_lpad(pieces[role], 2, "0") for role in (MONTH, DAY) if role in pieces], "")
    return joined([pieces[YEAR], pc.replace_substring_regex(day_in_year, "^0+$", "")], "-")


class Date(Kind):
    label = "date"

    def role(self, column: Sample) -> str | None:
        if column.share(r"\d") < MOST:
            return None
        whole = 1 - np.isnat(dates.read_dates(column.cleaned, dates.FORMATS[0])).mean()
        return WHOLE if whole >= 1 - MOST and whole + column.share(_BARE_YEAR) >= MOST else None

    def declared_role(self, column: Sample) -> str:
        return self.role(column) or piece_of_a_date(column) or WHOLE

    def convention(self, values: pa.Array) -> str | None:
        return dates.usual_format(clean(values))

    def parts(self, columns: dict[Sample, str]) -> dict[str, Part]:
        is_birth = any(column.is_called(_BIRTH_HEADERS) for column in columns)
        return {BIRTH if is_birth else WHOLE: Part("birth" if is_birth else "date")}

    def read(self, cells: list[Cell], reading: Reading) -> dict[str, Values]:
        if {cell.role for cell in cells} >= {MONTH, YEAR}:
            text = _from_pieces(cells)
            days = dates.read_dates(pc.replace_substring(text, "-", ""), dates.FORMATS[0])
        else:
            text = clean(joined([cell.values for cell in cells]))
            days = dates.read_dates(text, reading.convention or dates.usual_format(text))
            text = pc.coalesce(dates.date_words(days), text)
        numbers = dates.days_since_1970(days)
        return {BIRTH: Values(text, numbers), WHOLE: Values(text, numbers, bands(numbers / _BAND))}

    def similarity(self, part: str, pairs: Differing) -> np.ndarray:
        mistyped = np.fmax(pairs.spelling, _SWAPPED_SIMILARITY * _have_day_and_month_swapped(pairs))
        if part == BIRTH:
            return mistyped
        closeness = np.clip(1 - np.log10(1 + pairs.gap) / _DECADES, 0, 1)
        return np.fmax(closeness, np.where(np.isnan(closeness), mistyped, mistyped / 2))


def _have_day_and_month_swapped(pairs: Differing) -> np.ndarray:
    one, other = (pa.array(texts, pa.large_string()) for texts in (pairs.one, pairs.other))
    return np.asarray(pc.equal(pc.replace_substring_regex(one, r"(\d\d)(\d\d)$", r"\2\1"), other))
