"""Product titles, in which a size or a model number tells the members of a family apart."""

import re

import numpy as np
import pyarrow as pa

from em_pipeline.records.kinds.kind import WHOLE, Cell, Differing, Part, Reading, Sample, Values
from em_pipeline.records.kinds.name import Name
from em_pipeline.records.prose import SIZE, prose
from em_pipeline.records.text import having

_SHARE_WITH_DETAILS = 0.25
_FEWEST_WORDS, _MOST_WORDS = 3, 25
_LETTERS_AND_DIGITS = r"\b(?:[a-z]+-?\d\d|\d{3,}[a-z])"
_SHORTEST_MODEL = 4


def _sizes(title: str) -> str:
    return " ".join(sorted(set(re.findall(SIZE, title))))


def _models(title: str) -> str:
    chunks = re.sub(SIZE, " ", title).replace("-", "").split()
    models = {chunk for chunk in chunks if len(chunk) >= _SHORTEST_MODEL and not chunk.isalpha()}
    return " ".join(sorted(models))


class Product(Name):
    label = "product title"

    def role(self, column: Sample) -> str | None:
        if not _FEWEST_WORDS <= column.mean_count(" ") + 1 <= _MOST_WORDS:
            return None
        detailed = having(prose(column.values), f"{SIZE}|{_LETTERS_AND_DIGITS}")
        return WHOLE if detailed.mean() >= _SHARE_WITH_DETAILS else None

    def parts(self, columns: dict[Sample, str]) -> dict[str, Part]:
        return super().parts(columns) | {"size": Part("size"), "model": Part("model")}

    def read(self, cells: list[Cell], reading: Reading) -> dict[str, Values]:
        parts = super().read(cells, reading)
        titles = parts[WHOLE].text.to_pylist()
        details = {"size": _sizes, "model": _models}
        return parts | {name: Values(pa.array(map(of, titles), pa.large_string())) for name, of in details.items()}

    def similarity(self, part: str, pairs: Differing) -> np.ndarray:
        if part == "size":
            shared = [_shared_sizes(one, other) for one, other in zip(pairs.one, pairs.other, strict=True)]
            return np.array(shared, float)
        return np.fmax(pairs.spelling**2, pairs.overlap)


def _shared_sizes(one: str, other: str) -> float:
    """The share of the shorter list that the longer has too. A size in the same unit is no partial agreement."""
    ours, theirs = ({*re.findall(r"\d[\d ]*[a-z]+", sizes)} for sizes in (one, other))
    return len(ours & theirs) / max(min(len(ours), len(theirs)), 1)
