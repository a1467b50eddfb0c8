"""Comparing one field of two records, and reducing that to one of a few levels whose worth `field_weights` learns."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from rapidfuzz.distance import LCSseq, Prefix
from rapidfuzz.process import cpdist

from em_pipeline.config.matching import Kind
from em_pipeline.core.sharding import Columns
from em_pipeline.records.table import Positions

_SIMILARITY_STEPS = [0.15, 0.35, 0.55, 0.72, 0.86]
_CONTAINED = 0.95
MEASURES = [
    *("level", "rarity", "similarity", "spelling", "inside", "start"),
    *("overlap", "found_left", "found_right", "closeness", "ratio"),
]


class Level(IntEnum):
    BLANK = 0
    ELSEWHERE = 1  # blank in one record, whose other fields hold the value
    DIFFERENT = 2
    BARELY_ALIKE = 3
    SOMEWHAT_ALIKE = 4
    ALIKE = 5
    VERY_ALIKE = 6
    NEARLY_EQUAL = 7
    CONTAINED = 8  # one value is part of the other, or is found in another field
    EQUAL = 9


@dataclass(frozen=True)
class FieldValues:
    kind: Kind
    codes: np.ndarray  # a record's place in the three arrays below
    texts: np.ndarray
    lengths: np.ndarray
    rarity: np.ndarray  # with a last entry for a value that no record has
    quantities: np.ndarray
    mass: np.ndarray  # the rarity of each record's words in this field, added up

    @cached_property
    def index(self) -> dict[str, int]:
        return {text: number for number, text in enumerate(self.texts)}

    @cached_property
    def usual_rarity(self) -> float:
        filled = self.codes[self.lengths[self.codes] > 0]
        return float(self.rarity[filled].mean()) if len(filled) else 0


def _closeness(kind: Kind, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """From 1 for equal quantities to 0 for unrelated ones, on a logarithmic scale."""
    gap = np.abs(one - other)
    if kind == "coordinate":  # degrees: ten metres to ten kilometres
        return np.clip(np.log10(0.1 / (gap + 1e-9)) / 3, 0, 1)
    if kind == "date":  # days
        return np.clip(0.7 - np.log10(gap + 1) / 4, 0, 1)
    return np.clip(np.log10((np.abs(one) + np.abs(other) + 1e-9) / (2 * gap + 1e-9)) / 2.2, 0, 1)


def compare_field(
    field: FieldValues, left: Positions, right: Positions, masses: list[np.ndarray], details: bool
) -> Columns:
    """`masses`: the rarity of the shared words that this field holds in both records, in the left, in the right."""
    in_both, of_left, of_right = masses
    one, other = field.codes[left], field.codes[right]
    shorter = np.minimum(field.lengths[one], field.lengths[other])
    filled = shorter > 0
    equal, differing = filled & (one == other), filled & (one != other)
    common, start = np.tile(np.where(equal, shorter, np.nan), (2, 1))
    texts = field.texts[one[differing]], field.texts[other[differing]]
    common[differing] = cpdist(*texts, scorer=LCSseq.similarity)
    if details:
        start[differing] = cpdist(*texts, scorer=Prefix.similarity)
    with np.errstate(invalid="ignore", divide="ignore"):
        spelling = 2 * common / (field.lengths[one] + field.lengths[other])
        inside = common / shorter
        ratio = np.arcsinh(field.quantities[left]) - np.arcsinh(field.quantities[right])
        overlap = in_both / np.sqrt(field.mass[left] * field.mass[right])
        found = of_left / field.mass[left], of_right / field.mass[right]
    closeness = _closeness(field.kind, field.quantities[left], field.quantities[right])

    # Unrelated strings have about a third of their characters in common.
    similarity = np.clip((spelling - 0.35) / 0.65, 0, 1)
    if field.kind in ("name", "text"):
        similarity = np.fmax(similarity if field.kind == "name" else similarity**2, overlap)
    elif field.kind == "date":
        similarity = np.fmax(similarity, closeness)
    elif field.kind != "code":
        similarity = np.where(np.isnan(closeness), similarity, closeness)
    level = Level.DIFFERENT + np.digitize(similarity, _SIMILARITY_STEPS)
    found_more = np.fmax(*found)
    if field.kind in ("name", "text", "code"):
        level[((found_more >= _CONTAINED) | (inside == 1)) & (level < Level.NEARLY_EQUAL)] = Level.CONTAINED
    level[equal] = Level.EQUAL
    level[~filled] = np.where(found_more[~filled] >= _CONTAINED, Level.ELSEWHERE, Level.BLANK)
    return {
        "level": level,
        "rarity": np.minimum(field.rarity[one], field.rarity[other]) * filled,
        "similarity": np.where(level == Level.CONTAINED, np.fmax(similarity, 0.8), np.where(equal, 1, similarity)),
        "start": start,
        "spelling": spelling,
        "inside": inside,
        "overlap": overlap,
        "found_left": found[0],
        "found_right": found[1],
        "ratio": ratio,
        "closeness": closeness,
    }
