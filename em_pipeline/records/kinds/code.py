"""Identifiers and other codes, which name a thing and measure nothing: "00421" and "421.0" are one."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
from em_pipeline.records.text import clean, joined

_LONGEST_SPACED = 7  # characters of a code that may have spaces among its letters, as a postcode does
_SHORTEST_IDENTIFIER = 6
_NEXT_FEW = 12
_POSTCODES = r"zip\w*|post ?code|postal|plz|cep"


def _identifies(column: Sample) -> bool:
    is_long = column.mean_count(r"\w") >= _SHORTEST_IDENTIFIER
    return is_long and 2 * column.distinct > len(column.values) and not column.is_called(_POSTCODES)


def code_text(values: pa.Array) -> pa.Array:
    text = pc.replace_substring(pc.replace_substring(clean(values), "-", ""), " ", "")
    return pc.if_else(pc.equal(text, ""), text, pc.utf8_lpad(pc.ascii_ltrim(text, "0"), 1, "0"))


class Code(Kind):
    label = "code"

    def role(self, column: Sample) -> str | None:
        spaces, digits, letters = (column.mean_count(pattern) for pattern in (" ", r"\d", "[a-z]"))
        is_compact = spaces < 0.5 or digits > letters or digits + letters <= _LONGEST_SPACED
        return WHOLE if column.share(r"\d") >= MOST and is_compact else None

    def parts(self, columns: dict[Sample, str]) -> dict[str, Part]:
        return {WHOLE: Part("identifier" if any(map(_identifies, columns)) else meaning_by_header(columns, "code"))}

    def read(self, cells: list[Cell], reading: Reading) -> dict[str, Values]:
        return {WHOLE: Values(code_text(joined([cell.values for cell in cells])))}

    def similarity(self, part: str, pairs: Differing) -> np.ndarray:
        return pairs.spelling

    def are_distinct(self, part: str, pairs: Differing) -> np.ndarray:
        """Codes are handed out in turn, so the next few belong to something else."""
        texts = (pa.array(side, pa.large_string()) for side in (pairs.one, pairs.other))
        one, other = (pc.extract_regex(side, r"^(?P<stem>.*?)(?P<count>\d{1,4})$") for side in texts)
        gap = pc.abs(pc.subtract(*(pc.struct_field(side, "count").cast(pa.int64()) for side in (one, other))))
        same_stem = pc.equal(pc.struct_field(one, "stem"), pc.struct_field(other, "stem"))
        return np.asarray(pc.and_(same_stem, pc.less_equal(gap, _NEXT_FEW)).fill_null(False))
