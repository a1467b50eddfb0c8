"""A latitude or a longitude, compared by distance: from ten metres to ten kilometres."""

import numpy as np
import pyarrow as pa

from em_pipeline.records.kinds.kind import MOST, WHOLE, Differing, Part, Sample
from em_pipeline.records.kinds.number import Number, numbers_in
from em_pipeline.records.search_keys import bands
from em_pipeline.records.text import having

_FAR = 0.1  # degrees
_DECADES = 3
_BAND = 0.02  # degrees


class Coordinate(Number):
    label = "coordinate"

    def role(self, column: Sample) -> str | None:
        numbers = numbers_in(column)
        if numbers is None or (numbers % 1 == 0).all() or np.abs(numbers).max() > 180:
            return None
        are_precise = having(column.values, r"[.,]\d{4,}\s*$").mean() >= MOST
        return WHOLE if are_precise or column.is_called("lat|latitude|lon|lng|long|longitude") else None

    def parts(self, columns: dict[Sample, str]) -> dict[str, Part]:
        return {WHOLE: Part("code", may_be_cut=False)}

    def search_keys(self, numbers: np.ndarray) -> pa.Array:
        return bands(numbers / _BAND)

    def similarity(self, part: str, pairs: Differing) -> np.ndarray:
        closeness = np.clip(np.log10(_FAR / (pairs.gap + 1e-9)) / _DECADES, 0, 1)
        return np.where(np.isnan(closeness), pairs.spelling, closeness)
