"""Telephone numbers, of which a record may have several, with or without the country's code."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from phonenumbers import COUNTRY_CODE_TO_REGION_CODE

from em_pipeline.records.kinds.kind import MOST, WHOLE, Cell, Differing, Kind, Part, Reading, Sample, Values
from em_pipeline.records.text import clean, having, joined

_HEADERS = r"\w*phone\w*|tel|telefon\w*|mobile?|cell|fax|handy"
_DIGITS = r"^(?:\D*\d){6}"
_WRITTEN_AS_ONE = r"^\s*(?:\+\d[\d ().-]{7,}|\(\d{2,5}\) ?\d[\d .-]{5,}|\d{3}[-. ]\d{3}[-. ]\d{4})\s*$"
_COUNTRY_CODE = rf"^(?:\+|00)(?:{'|'.join(map(str, COUNTRY_CODE_TO_REGION_CODE))})"
_TRUNK_PREFIX = r"^0+|^1(\d{10})$"


def _national(written: pa.Array) -> pa.Array:
    folded = pc.replace_with_mask(written, ~np.asarray(pc.string_is_ascii(written)), _folded(written))
    bare = pc.replace_substring_regex(folded, r"(?i)\.0$|(?:x|ext\.?|#)\s*\d+\s*$|[^\d+;]", "")
    bare = pc.replace_substring_regex(bare, _COUNTRY_CODE, "")
    bare = pc.replace_substring_regex(pc.replace_substring(bare, "+", ""), _TRUNK_PREFIX, r"\1")
    return pc.utf8_trim_whitespace(pc.replace_substring(bare, ";", " "))


def _folded(written: pa.Array) -> pa.Array:
    """Digits of other scripts as ASCII ones."""
    foreign = written.filter(~np.asarray(pc.string_is_ascii(written)))
    return pc.if_else(pc.starts_with(foreign, "+"), pc.utf8_replace_slice(clean(foreign), 0, 0, "+"), clean(foreign))


class Phone(Kind):
    label = "telephone number"

    def role(self, column: Sample) -> str | None:
        if column.share(_DIGITS) < MOST:
            return None
        return WHOLE if column.is_called(_HEADERS) or having(column.values, _WRITTEN_AS_ONE).mean() >= 0.5 else None

    def parts(self, columns: dict[Sample, str]) -> dict[str, Part]:
        return {WHOLE: Part("phone", is_set=True)}

    def read(self, cells: list[Cell], reading: Reading) -> dict[str, Values]:
        return {WHOLE: Values(joined([_national(cell.values) for cell in cells]))}

    def similarity(self, part: str, pairs: Differing) -> np.ndarray:
        # Neighbours share an area code, so only a slip or two is any likeness.
        return np.fmax(pairs.spelling**2, pairs.overlap**2)
