"""Affiliations, such as "Department of Geology, Harbin University, Harbin, China": the institution is compared apart
from its division and its place."""

import re

import numpy as np
import pyarrow as pa

from em_pipeline.records.kinds.kind import WHOLE, Cell, Part, Reading, Sample, Values
from em_pipeline.records.kinds.organization import Organization
from em_pipeline.records.prose import prose, unescaped
from em_pipeline.records.text import having, joined, respelt

DIVISION, PLACE = "division", "place"

# What an institution is called, from the surest sign down.
_SIGNS = [
    r"universi|\buniv\b|polyte|polite|hochschule",
    r"institu|\binst\b|college|academ|hospital|clinic|\b(?:inc|ltd|corp|corporation|company|gmbh)\b",
    r"laborator|\blabs?\b|research|cent(?:er|re|ro)\b|school|ecole",
]
_A_DIVISION = r"^\W*(?:the )?(?:d[eéi]part|dept|facult|division|section|unit\b|group|program)|(?:department|dept)\W*$"
_SHORT_FORMS = {
    "univ": "university",
    "inst": "institute",
    "labs": "laboratories",
    "lab": "laboratory",
    "centre": "center",
}
_MOST_WORDS = 40  # any long text comes to mention a school or a company
_LEAST_SHARE_SIGNED, _LEAST_SHARE_WITH_THREE_PIECES = 0.5, 0.3
_WEIGHT_OF_A_DIVISION, _WEIGHT_OF_A_PLACE = 0.4, 0.7


def _split(affiliation: str) -> tuple[str, str, str]:
    """The division, the institution and the place."""
    pieces = re.split("[,;]", affiliation.lower())
    divisions_last = sorted(range(len(pieces)), key=lambda at: bool(re.search(_A_DIVISION, pieces[at])))
    others = [at for at in divisions_last if not re.search(_A_DIVISION, pieces[at])]
    signed = (
        at
        for sign in _SIGNS
        for at in divisions_last
        if re.search(sign, pieces[at]) and (at in others or sign is _SIGNS[0])
    )
    at = next(signed, divisions_last[0])
    return " ".join(pieces[:at]), pieces[at], " ".join(pieces[at + 1 :])


class Affiliation(Organization):
    label = "affiliation"

    def role(self, column: Sample) -> str | None:
        if column.mean_count(" ") >= _MOST_WORDS:
            return None
        is_signed = column.share("|".join(_SIGNS)) >= _LEAST_SHARE_SIGNED
        return WHOLE if is_signed and having(column.values, ",.*,").mean() >= _LEAST_SHARE_WITH_THREE_PIECES else None

    def parts(self, columns: dict[Sample, str]) -> dict[str, Part]:
        surroundings = {
            DIVISION: Part("division", weight=_WEIGHT_OF_A_DIVISION),
            PLACE: Part("place", weight=_WEIGHT_OF_A_PLACE),
        }
        return super().parts(columns) | surroundings

    def read(self, cells: list[Cell], reading: Reading) -> dict[str, Values]:
        written = unescaped(joined([cell.values for cell in cells], ", ")).to_pylist()
        pieces = np.array([*map(_split, written)], object).reshape(-1, 3).T
        division, institution, place = (pa.array(piece, pa.large_string()) for piece in pieces)
        parts = super().read([Cell(WHOLE, respelt(prose(institution), _SHORT_FORMS))], reading)
        return parts | {DIVISION: Values(prose(division)), PLACE: Values(prose(place))}
