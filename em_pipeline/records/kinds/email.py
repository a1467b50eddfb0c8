"""E-mail addresses, of which a record may have several. The domain, which strangers share, is no likeness."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import Indel
from rapidfuzz.process import cpdist

from em_pipeline.records.kinds.kind import MOST, WHOLE, Cell, Differing, Kind, Part, Reading, Sample, Values
from em_pipeline.records.text import clean, having, joined

_ADDRESS = r"^\s*[^@\s]+@[^@\s]+\.\S+"
_LONGEST_SLIP = 2  # characters lost or added


def without_tags(addresses: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(addresses, r"\+[^@\s]*@", "@")


class Email(Kind):
    label = "e-mail address"

    def role(self, column: Sample) -> str | None:
        return WHOLE if len(column.values) and having(column.values, _ADDRESS).mean() >= MOST else None

    def parts(self, columns: dict[Sample, str]) -> dict[str, Part]:
        return {WHOLE: Part("email", is_set=True, may_be_cut=False)}

    def read(self, cells: list[Cell], reading: Reading) -> dict[str, Values]:
        addresses = pc.replace_substring_regex(joined([cell.values for cell in cells]), "[,;]", " ")
        return {WHOLE: Values(clean(without_tags(addresses)))}

    def similarity(self, part: str, pairs: Differing) -> np.ndarray:
        is_slip = cpdist(pairs.one, pairs.other, scorer=Indel.distance, score_cutoff=_LONGEST_SLIP) <= _LONGEST_SLIP
        return np.where(is_slip, pairs.spelling, np.minimum(pairs.overlap, 0.7))
