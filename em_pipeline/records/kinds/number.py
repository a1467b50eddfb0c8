"""Amounts and durations, compared by their relative difference."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from em_pipeline.records.currencies import named_currency
from em_pipeline.records.kinds.kind import (
    MOST,
    WHOLE,
    Cell,
    Differing,
    Kind,
    Part,
    Reading,
    Sample,
    Values,
    meaning_by_header,
)
from em_pipeline.records.numbers import decimal_mark, number_words, read_numbers
from em_pipeline.records.search_keys import bands
from em_pipeline.records.text import clean, having, joined

_DIGITS_OF_A_LONG_CODE, _DIGITS_OF_A_SHORT_CODE = 7, 4
_BAND = 0.2  # in natural logarithms: amounts within a tenth of each other share a search key
_DECADES = 2.2  # of relative difference, between unrelated amounts and nearly equal ones


def numbers_in(column: Sample) -> np.ndarray | None:
    """The column's numbers, if it is a column of numbers."""
    if column.share(r"\d") < MOST:
        return None
    numbers = read_numbers(column.values, decimal_mark(column.values))
    return numbers[~np.isnan(numbers)] if np.isnan(numbers).mean() <= 1 - MOST else None


def _are_codes(column: Sample) -> bool:
    """Whole numbers of one length, such as postcodes, name a thing and measure nothing."""
    digits = np.asarray(pc.count_substring_regex(column.cleaned, r"\d"))
    usual = np.median(digits)
    are_even = usual >= _DIGITS_OF_A_SHORT_CODE and np.mean(digits == usual) > 0.7
    are_durations = having(column.values, r"\d[:m]").any()
    return bool(usual >= _DIGITS_OF_A_LONG_CODE or are_even) and not are_durations


class Number(Kind):
    label = "number"

    def role(self, column: Sample) -> str | None:
        numbers = numbers_in(column)
        return None if numbers is None or ((numbers % 1 == 0).all() and _are_codes(column)) else WHOLE

    def convention(self, values: pa.Array) -> str | None:
        return decimal_mark(values)

    def parts(self, columns: dict[Sample, str]) -> dict[str, Part]:
        return {WHOLE: Part(meaning_by_header(columns, "amount"), may_be_cut=False)}

    def read(self, cells: list[Cell], reading: Reading) -> dict[str, Values]:
        written = joined([cell.values for cell in cells])
        numbers = read_numbers(written, reading.convention or decimal_mark(written)) * reading.unit
        text = number_words(numbers.round(6 if reading.unit == 1 else 0), clean(written))
        text = pc.if_else(np.isnan(numbers), text, joined([text, named_currency(written)]))
        return {WHOLE: Values(text, numbers, self.search_keys(numbers))}

    def search_keys(self, numbers: np.ndarray) -> pa.Array:
        return bands(np.arcsinh(numbers) / _BAND)

    def similarity(self, part: str, pairs: Differing) -> np.ndarray:
        relative = (2 * pairs.gap + 1e-9) / (np.abs(pairs.quantities).sum(axis=0) + 1e-9)
        closeness = np.clip(-np.log10(relative) / _DECADES, 0, 1)
        return np.where(np.isnan(closeness), pairs.spelling, closeness)

    def are_distinct(self, part: str, pairs: Differing) -> np.ndarray:
        """Amounts in two currencies."""
        one, other = (named_currency(pa.array(side, pa.large_string())) for side in (pairs.one, pairs.other))
        return np.asarray(pc.not_equal(one, other))
