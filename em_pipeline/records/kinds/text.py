"""Long text, in which words count and spelling hardly does."""

import numpy as np

from em_pipeline.records.kinds.kind import WHOLE, Differing, Sample
from em_pipeline.records.kinds.name import Name

_FEWEST_WORDS = 6


class Text(Name):
    label = "long text"

    def role(self, column: Sample) -> str | None:
        return WHOLE if column.mean_count(" ") + 1 > _FEWEST_WORDS else None

    def similarity(self, part: str, pairs: Differing) -> np.ndarray:
        return np.fmax(pairs.spelling**2, pairs.overlap)
