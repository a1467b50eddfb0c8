"""What every kind of field does: recognise its columns, read them into parts, and compare two values of a part."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from em_pipeline.config.matching import KindName
from em_pipeline.records.text import clean, having, romanized

MOST = 0.8  # the share of a column's values that decides its kind; the rest may be typing errors
WHOLE = "whole"  # the role of a column that holds all of a value, and not a piece such as a surname
_MEANINGFUL_HEADERS = {
    # What tells the members of a series or a product family apart.
    "variant": "edition|volume|vol|issue|chapter|part|season|episode|vintage|version|revision|variant|size|colou?r",
    "sex": "sex|gender",
    "year": "year",
}
_CHANCE_SPELLING = 0.35  # unrelated strings have about this share of their characters in common


def header_words(header: str) -> str:
    """ "homePhone2" becomes "home phone 2"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)", " ", header)
    return clean(pa.array([spaced]))[0].as_py().replace("-", " ")


@dataclass(frozen=True, eq=False)
class Sample:
    """Some values of one column, without blanks and placeholders."""

    source: str
    header: str
    values: pa.Array
    table_headers: list[str]  # as words
    distinct_rows: int  # among those that the values were taken from

    @cached_property
    def words(self) -> str:
        return header_words(self.header)

    @cached_property
    def cleaned(self) -> pa.Array:
        return clean(romanized(self.values))

    @cached_property
    def distinct(self) -> int:
        return len(self.cleaned.unique())

    def is_called(self, pattern: str) -> bool:
        return re.search(rf"\b(?:{pattern})\b", self.words) is not None

    def share(self, pattern: str) -> float:
        """Of the clean values that hold the pattern."""
        return float(having(self.cleaned, pattern).mean()) if len(self.values) else 0

    def mean_count(self, pattern: str) -> float:
        return pc.mean(pc.count_substring_regex(self.cleaned, pattern)).as_py() or 0


class Reading(BaseModel):
    """How one source's columns of a field are read."""

    kind: KindName
    roles: dict[str, str]  # by column
    unit: float = 1.0
    convention: str | None = None  # what one value cannot tell, such as whether the day or the month comes first


class Cell(NamedTuple):
    role: str
    values: pa.Array


class Values(NamedTuple):
    """One part of each value."""

    text: pa.Array  # clean, and blank where there is none
    quantity: np.ndarray | None = None
    search_keys: pa.Array | None = None  # terms that near values share although their texts differ


@dataclass(frozen=True)
class Part:
    """What is compared: a whole value, or a piece with a meaning of its own, such as a house number."""

    meaning: str  # the same in every table, so that the prior can learn what a difference in it is worth
    is_set: bool = False  # its chunks are alternatives, and one in common is agreement
    may_be_cut: bool = True  # a value within the other is a shorter form of it, not another value
    weight: float = 1  # of its words, when whole records are compared


@dataclass(frozen=True)
class Differing:
    """Pairs of unequal values of one part."""

    one: np.ndarray  # of str
    other: np.ndarray
    lengths: np.ndarray  # a row a side
    common: np.ndarray  # the length of the longest common subsequence
    overlap: np.ndarray  # of their words, weighed by rarity, with slips and abbreviations allowed
    quantities: np.ndarray  # a row a side

    @property
    def spelling(self) -> np.ndarray:
        """From 0 for unrelated strings to 1."""
        shared = 2 * self.common / self.lengths.sum(axis=0)
        return np.clip((shared - _CHANCE_SPELLING) / (1 - _CHANCE_SPELLING), 0, 1)

    @property
    def gap(self) -> np.ndarray:
        return np.abs(self.quantities[0] - self.quantities[1])


def meaning_by_header(columns: Iterable[Sample], otherwise: str) -> str:
    """For a number or a category, whose values do not tell what it means."""
    meanings = (meaning for meaning, headers in _MEANINGFUL_HEADERS.items() for c in columns if c.is_called(headers))
    return next(meanings, otherwise)


class Kind:
    label: ClassVar[str]  # what the report calls it
    is_wording: ClassVar[bool] = False  # its values are words, and may be compared with other wording

    def role(self, column: Sample) -> str | None:
        """What the column holds of such a field, or None if it is of another kind."""
        raise NotImplementedError

    def declared_role(self, column: Sample) -> str:
        """The role of a column that is known to be of this kind."""
        return self.role(column) or WHOLE

    def convention(self, values: pa.Array) -> str | None:
        return None

    def parts(self, columns: dict[Sample, str]) -> dict[str, Part]:
        """By name, for a field of these columns in these roles."""
        raise NotImplementedError

    def read(self, cells: list[Cell], reading: Reading) -> dict[str, Values]:
        """By part. A part that is left out is blank."""
        raise NotImplementedError

    def similarity(self, part: str, pairs: Differing) -> np.ndarray:
        """From 0 for unrelated values to 1."""
        return np.fmax(pairs.spelling, pairs.overlap)

    def are_distinct(self, part: str, pairs: Differing) -> np.ndarray:
        """Which pairs are known to be different things, however alike they are spelt."""
        return np.zeros(len(pairs.one), bool)
