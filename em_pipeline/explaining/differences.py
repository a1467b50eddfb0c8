"""Two records side by side, with what differs marked: a whole word, or only its mistyped characters."""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

from rapidfuzz.distance import Hamming, Indel
from rapidfuzz.process import extractOne

from em_pipeline.config.matching import KindName
from em_pipeline.explaining.findings import Findings

LONGEST_SHOWN = 2000  # characters of a value
_MISTYPED = 0.65  # from this similarity, two words are taken for spellings of one


class Piece(NamedTuple):
    text: str
    differs: bool


@dataclass(frozen=True)
class Row:
    name: str
    # "equivalent" values are written differently and read the same, as a date in two formats is.
    state: Literal["equal", "equivalent", "different", "blank"]
    left: list[Piece]
    right: list[Piece]


def shortened(value: str, length: int = LONGEST_SHOWN) -> str:
    return value if len(value) <= length else value[: length - 1] + "…"


def side_by_side(findings: Findings, left: int, right: int, length: int = LONGEST_SHOWN) -> list[Row]:
    """A row for each attribute that either record has."""
    rows = []
    both = zip(findings.attributes, findings.values(left), findings.values(right), strict=True)
    for attribute, one, other in both:
        if not (one or other):
            continue
        read = [findings.read(attribute, record) for record in (left, right)] if attribute.kind else [[one], [other]]
        state: Literal["equal", "equivalent", "different", "blank"] = "different"
        if not all(map(any, read)):  # such as "N/A"
            state = "blank"
        elif one == other:
            state = "equal"
        elif read[0] == read[1]:
            state = "equivalent"
        one, other = shortened(one, length), shortened(other, length)
        if state == "different":
            sides = marked(one, other, attribute.kind), marked(other, one, attribute.kind)
        else:
            sides = [Piece(one, False)] if one else [], [Piece(other, False)] if other else []
        rows.append(Row(attribute.name, state, *sides))
    return rows


def marked(value: str, other: str, kind: KindName | None) -> list[Piece]:
    """`value` in pieces, which say whether `other` lacks them. Letter case and the order of words do not count."""
    known = [word for word, _ in _words(other, kind)]
    differing: set[int] = set()
    for word, places in _words(value, kind):
        if word in known:
            continue
        if nearest := extractOne(word, known, scorer=Indel.normalized_similarity, score_cutoff=_MISTYPED):
            # Where characters were only overtyped or swapped, it reads better to compare place by place.
            in_place = len(word) == len(nearest[0]) and Hamming.distance(word, nearest[0]) <= Indel.distance(
                word, nearest[0]
            )
            edits = (Hamming if in_place else Indel).editops(word, nearest[0])
            places = [places[edit.src_pos] for edit in edits if edit.tag != "insert"]
        differing.update(places)
    runs = groupby(enumerate(value), key=lambda item: item[0] in differing)
    return [Piece("".join(character for _, character in run), differs) for differs, run in runs]


def _words(value: str, kind: KindName | None) -> list[tuple[str, list[int]]]:
    """Each word in lower case, with its characters' places. A code is one word, however it is punctuated."""
    pattern = r"[1-9]\d*|[^\W\d_]+" if kind == "date" else r"[^\W_]+"
    words = [list(range(*found.span())) for found in re.finditer(pattern, value)]
    if kind in ("code", "phone"):
        words = [[place for word in words for place in word]]
    return [("".join(value[place].lower()[0] for place in places), places) for places in words]
