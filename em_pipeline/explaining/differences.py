"""Two records side by side, with what differs marked: a whole word, or only its mistyped characters."""

import unicodedata
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

import regex
from rapidfuzz.distance import Editops, Hamming, Indel
from rapidfuzz.process import extractOne

from em_pipeline.config.matching import KindName
from em_pipeline.explaining.findings import Findings

LONGEST_SHOWN = 2000  # characters of a value
_MISTYPED = 0.65  # from this similarity, two words are taken for spellings of one
_LONGEST_MARKED = 20_000  # characters; the work grows with the square
_WORD = r"[\pL\pN\pM]+"
# A symbol, or a dash with a word on only one side, which may be a minus.
_SIGN = r"[\pS#%]|(?<!\w)\p{Pd}(?=\S)|(?<=\w)\p{Pd}(?!\w)"
_DATE_WORD = r"[1-9]\d*|[\pL\pM]+"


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
        elif attribute.kind and _unhyphenated(read[0]) == _unhyphenated(read[1]):
            state = "equivalent"
        if state == "different":
            sides = marked_pair(one, other, attribute.kind, length)
        else:
            sides = _plain(shortened(one, length)), _plain(shortened(other, length))
        rows.append(Row(attribute.name, state, *sides))
    return rows


def _unhyphenated(parts: list[str]) -> list[str]:
    return [part.replace("-", " ") for part in parts]


def _plain(value: str) -> list[Piece]:
    return [Piece(value, False)] if value else []


def marked_pair(one: str, other: str, kind: KindName | None, length: int) -> tuple[list[Piece], list[Piece]]:
    """Two values that differ, each cut to `length`. A difference past the cut marks the ellipsis."""
    cut = min(length, _LONGEST_MARKED)
    ends_differ = one[cut:] != other[cut:]
    ours, theirs = one[:cut], other[:cut]
    left, right = marked(ours, theirs, kind), marked(theirs, ours, kind)
    if not any(piece.differs for piece in (*left, *right)):  # they differ in order, repeats or punctuation
        left, right = _marked_in_order(ours, theirs), _marked_in_order(theirs, ours)
    for pieces, value in ((left, one), (right, other)):
        if len(value) > cut:
            pieces.append(Piece("…" if len(value) > length else value[cut:], ends_differ))
    return left, right


def marked(value: str, other: str, kind: KindName | None) -> list[Piece]:
    """`value` in pieces, which say whether `other` lacks them. Letter case and the order of words do not count."""
    known = dict.fromkeys(map(_spelling, _words(other, kind)))
    differing: list[regex.Match[str]] = []
    for letters in _words(value, kind):
        if (word := _spelling(letters)) in known:
            continue
        if nearest := extractOne(word, list(known), scorer=Indel.normalized_similarity, score_cutoff=_MISTYPED):
            # Where characters were only overtyped or swapped, it reads better to compare place by place.
            like = nearest[0]
            in_place = len(word) == len(like) and Hamming.distance(word, like) <= Indel.distance(word, like)
            letters = _edited(letters, (Hamming if in_place else Indel).editops(word, like))
        differing += letters
    return _pieces(value, differing)


def _marked_in_order(value: str, other: str) -> list[Piece]:
    ours, theirs = (list(regex.finditer(rf"{_WORD}|\X", text)) for text in (value, other))
    return _pieces(value, _edited(ours, Indel.editops(_spelling(ours), _spelling(theirs))))


def _edited(matches: list[regex.Match[str]], edits: Editops) -> list[regex.Match[str]]:
    return [matches[edit.src_pos] for edit in edits if edit.tag != "insert"]


def _pieces(value: str, differing: list[regex.Match[str]]) -> list[Piece]:
    places = {place for match in differing for place in range(*match.span())}
    runs = groupby(enumerate(value), key=lambda item: item[0] in places)
    return [Piece("".join(character for _, character in run), differs) for differs, run in runs]


def _spelling(matches: list[regex.Match[str]]) -> tuple[str, ...]:
    return tuple(unicodedata.normalize("NFC", match[0].lower()) for match in matches)


def _words(value: str, kind: KindName | None) -> list[list[regex.Match[str]]]:
    """Each word or sign as its letters, which include their marks. A code is one word, however it is punctuated."""
    pattern = {"date": _DATE_WORD, "phone": _WORD}.get(kind or "", f"{_WORD}|{_SIGN}")
    spans = (found.span() for found in regex.finditer(pattern, value))
    words = [list(regex.finditer(r"\X", value, pos=start, endpos=end)) for start, end in spans]
    return [[letter for word in words for letter in word]] if kind in ("code", "phone") else words
