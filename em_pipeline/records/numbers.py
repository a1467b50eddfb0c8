"""Reading amounts and durations as people write them: "1.234,50 €", "USD 1,234.50" or "3:46"."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from em_pipeline.records.currencies import CURRENCY_CODES
from em_pipeline.records.text import clean, having, rewritten

_DURATION = r"^(?:(?P<hours>\d+)[:h])??(?P<minutes>\d+)(?::|m|min)(?P<seconds>\d\d?)(?:s|sec)?$"
_FULL_WIDTH = "[\uff01-\uff5e]"
_AROUND_AN_AMOUNT = rf"(?i)[\p{{Sc}}%'\s\pZ]|{CURRENCY_CODES}"


def _bare(values: pa.Array) -> pa.Array:
    values = rewritten(values, _FULL_WIDTH, lambda match: unicodedata.normalize("NFKC", match[0]))
    return pc.replace_substring_regex(pc.replace_substring(values, "\u2212", "-"), _AROUND_AN_AMOUNT, "")


def decimal_mark(values: pa.Array) -> str:
    bare = _bare(values)
    commas = having(bare, r",(?:\d{1,2}|\d{4,})$|\.\d{3},").sum()
    points = having(bare, r"\.(?:\d{1,2}|\d{4,})$|,\d{3}\.").sum()
    return "," if commas > points else "."


def read_numbers(values: pa.Array, mark: str) -> np.ndarray:
    """Amounts, and durations in seconds. NaN for anything else."""
    bare = _bare(values)
    thousands, other_mark = (".", r"\.") if mark == "," else (",", ",")
    # The other mark separates thousands only before three digits. Elsewhere it too is a decimal mark.
    plain = pc.if_else(having(bare, other_mark + r"\d{3}(\D|$)"), pc.replace_substring(bare, thousands, ""), bare)
    plain = pc.replace_substring(plain, ",", ".")
    readable = having(plain, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]\d\d?)?$")
    numbers = np.full(len(values), np.nan)
    numbers[readable] = plain.filter(readable).cast(pa.float64())
    timed = pc.extract_regex(bare.filter(~readable), _DURATION)
    parts = (pc.utf8_lpad(pc.struct_field(timed, part), 1, "0") for part in ("hours", "minutes", "seconds"))
    numbers[~readable] = [3600, 60, 1] @ np.array([part.cast(pa.float64()).to_numpy(False) for part in parts])
    return np.where(np.isfinite(numbers), numbers, np.nan)


def number_words(numbers: np.ndarray, otherwise: pa.Array) -> pa.Array:
    """Each number as clean text."""
    shown = pa.array(numbers).cast(otherwise.type)
    return pc.if_else(np.isnan(numbers), otherwise, clean(pc.replace_substring(shown, "-", "minus")))
