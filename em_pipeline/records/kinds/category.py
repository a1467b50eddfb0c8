"""A column of a few short values, such as a sex, a region or a survey's answer. Strangers often agree on one."""

import numpy as np
import pyarrow.compute as pc

from em_pipeline.records.dates import full_year
from em_pipeline.records.kinds.kind import (
    WHOLE,
    Cell,
    Differing,
    Kind,
    Part,
    Reading,
    Sample,
    Values,
    header_words,
    meaning_by_header,
)
from em_pipeline.records.text import clean, having, joined, rewritten

_ROWS_OF_A_VALUE = 10  # at least, on average
_MOST_WORDS = 2
_LONGEST_NUMBER = 4  # digits
_MOST_MEASURED = 0.1  # the share of values that may be fractions or long numbers
_SHORT_YEAR = r"^\d\d$"
_SHORTEST_MISTYPED = 4  # characters


class Category(Kind):
    label = "category"

    def role(self, column: Sample) -> str | None:
        are_few = 0 < column.distinct * _ROWS_OF_A_VALUE <= min(column.distinct_rows, len(column.values))
        if not are_few or column.mean_count(" ") >= _MOST_WORDS:
            return None
        are_measured = having(column.values, rf"\d[.,:]\d*[1-9]|\d{{{_LONGEST_NUMBER + 1}}}").mean() > _MOST_MEASURED
        return None if are_measured else WHOLE

    def parts(self, columns: dict[Sample, str]) -> dict[str, Part]:
        return {WHOLE: Part(meaning_by_header(columns, "category"), may_be_cut=False)}

    def read(self, cells: list[Cell], reading: Reading) -> dict[str, Values]:
        text = clean(joined([cell.values for cell in cells]))
        if any("year" in header_words(column).split() for column in reading.roles):
            text = rewritten(text, _SHORT_YEAR, lambda match: str(full_year(np.array(int(match[0])))))
        return {WHOLE: Values(pc.replace_substring_regex(text, r"^0+(\d)", r"\1"))}

    def similarity(self, part: str, pairs: Differing) -> np.ndarray:
        return np.fmax(pairs.spelling * (pairs.lengths.min(axis=0) >= _SHORTEST_MISTYPED), pairs.overlap)
