"""Telephone numbers, of which a record may have several, with or without the country's code."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from anyascii import anyascii
from phonenumbers import COUNTRY_CODE_TO_REGION_CODE

from em_pipeline.records.kinds.kind import MOST, WHOLE, Cell, Differing, Kind, Part, Reading, Sample, Values
from em_pipeline.records.text import changed, clean, having, joined

_HEADERS = r"\w*phone\w*|tel|telefon\w*|mobile?|cell|fax|handy|movil|portable"
_DIGITS = r"^(?:\D*\d){6}"
_WRITTEN_AS_ONE = r"^\s*(?:\+\d[\d ().-]{7,}|\(\d{2,5}\) ?\d[\d .-]{5,}|\d{3}[-. ]\d{3}[-. ]\d{4})\s*$"
_COUNTRY_CODE = rf"(^|;)(?:\+|00)(?:{'|'.join(map(str, COUNTRY_CODE_TO_REGION_CODE))})"
_TWO_NUMBERS = r"(\d[\d ().-]{7,})[,/]\s*([+(\d][\d ().-]{8,})"
_NO_PART_OF_IT = r"(?i)\.0$|(?:x|ext\.?|#)\s*\d+\s*$|[^\d+;]"
_TRUNK_PREFIX = r"(^|;)0+|\b1(\d{10})\b"


def _national(written: pa.Array) -> pa.Array:
    written = changed(written, ~np.asarray(pc.string_is_ascii(written)), anyascii)
    bare = pc.replace_substring_regex(pc.replace_substring_regex(written, _TWO_NUMBERS, r"\1;\2"), _NO_PART_OF_IT, "")
    bare = pc.replace_substring(pc.replace_substring_regex(bare, _COUNTRY_CODE, r"\1"), "+", "")
    return clean(pc.replace_substring(pc.replace_substring_regex(bare, _TRUNK_PREFIX, r"\1\2"), ";", " "))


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
