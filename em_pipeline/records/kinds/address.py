"""Street addresses, in one line or in parts: the flat and the house are compared apart from the street."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from em_pipeline.records.kinds.kind import WHOLE, Cell, Differing, Kind, Part, Reading, Sample, Values
from em_pipeline.records.text import clean, extracted, having, joined, respelt, without

STREET, HOUSE, UNIT = "street", "house number", "flat"

_HEADERS = {
    HOUSE: r"(?:house|street|building) ?(?:no|nr|num|number)|^house$|hausnummer|huisnummer",
    UNIT: r"^(?:flat|apartment|apt|suite)(?: (?:no|nr|num|number))?$",
}
_LINE_HEADERS = "address|addr|street|road|strasse|adresse|direccion|indirizzo|rue|calle|straat|anschrift|adres"
_SHORT_FORMS = {
    word: short
    for short, words in {
        "st": "street str saint strasse",
        "rd": "road",
        "ave": "avenue av",
        "ln": "lane",
        "dr": "drive",
        "ct": "court",
        "pl": "place",
        "sq": "square",
        "blvd": "boulevard bd",
        "hwy": "highway",
        "pkwy": "parkway",
        "ter": "terrace",
        "cres": "crescent",
        "cl": "close",
        "cir": "circle",
        "gdns": "gardens",
        "mt": "mount",
        "fl": "floor",
        "n": "north",
        "s": "south",
        "e": "east",
        "w": "west",
        "ne": "northeast",
        "nw": "northwest",
        "se": "southeast",
        "sw": "southwest",
    }.items()
    for word in words.split()
}
_NUMBER_AND_STREET = r"\d.* (?:street|st|road|rd|avenue|ave|lane|ln|drive|dr|court|ct|place|way|blvd|close)\b"
_UNIT_WORDS = "flat|apartment|apt|unit|suite|ste|room|rm|whg|wohnung|appt|appartement|apto|piso"
_UNIT = rf"\b(?:(?:{_UNIT_WORDS})[ -])+(?:no )?(?P<it>\d+(?:-?[a-z])?|[a-z](?:-?\d+)?)\b"
_ONLY_A_POSTCODE = r"^\D* \d{5}$"
_HOUSE = r"(?:^| )(?P<it>\d+(?:-?[a-z])?(?:-\d+[a-z]?)?)(?: |$)"
_MOST_WORDS = 14
_SHORTEST_MISTYPED = 3  # digits; between shorter numbers, one in common means nothing


def _line(cells: list[Cell]) -> pa.Array:
    """The columns as one line, from the flat to the postcode."""
    pieces = []
    for role in (UNIT, HOUSE, WHOLE):
        for cell in cells:
            if cell.role == role:
                marked = pc.replace_substring_regex(cell.values, r"^(.)", r"unit \1")
                pieces.append(marked if role == UNIT else cell.values)
    line = pc.replace_substring(joined(pieces), ",", " ")
    return clean(pc.replace_substring(line, "#", " unit "))


class Address(Kind):
    label = "address"
    is_wording = True

    def role(self, column: Sample) -> str | None:
        for role, headers in _HEADERS.items():
            if column.is_called(headers) and column.share(r"\d|^[a-z]$") >= 0.5:
                return role
        if column.share("[a-z]{2}") < 0.5 or column.mean_count(" ") >= _MOST_WORDS:
            return None
        is_named = column.is_called(_LINE_HEADERS) and not column.is_called("ip|mac|web|city|town|state|zip|country")
        return WHOLE if is_named or column.share(_NUMBER_AND_STREET) >= 0.5 else None

    def parts(self, columns: dict[Sample, str]) -> dict[str, Part]:
        parts = {
            STREET: Part("street"),
            HOUSE: Part("house", may_be_cut=False),
            UNIT: Part("unit", may_be_cut=False),
        }
        roles = set(columns.values())
        return {name: part for name, part in parts.items() if WHOLE in roles or name in roles}

    def read(self, cells: list[Cell], reading: Reading) -> dict[str, Values]:
        if len(cells) == 1 and cells[0].role != WHOLE:
            return {cells[0].role: Values(without(clean(cells[0].values), rf"\b(?:{_UNIT_WORDS})\b"))}
        line = _line(cells)
        units = extracted(line, _UNIT)
        has_unit = having(units, ".")
        line = pc.replace_with_mask(line, has_unit, without(line.filter(has_unit), _UNIT, most=1))
        is_unnumbered = having(line, _ONLY_A_POSTCODE)
        streets = pc.if_else(is_unnumbered, line, without(line, _HOUSE, most=1))
        houses = pc.if_else(is_unnumbered, "", extracted(line, _HOUSE))
        return {
            STREET: Values(respelt(streets, _SHORT_FORMS)),
            HOUSE: Values(pc.replace_substring_regex(houses, r"-([a-z])", r"\1")),
            UNIT: Values(pc.replace_substring(units, "-", "")),
        }

    def similarity(self, part: str, pairs: Differing) -> np.ndarray:
        if part == STREET:
            return super().similarity(part, pairs)
        return pairs.spelling * (pairs.lengths.max(axis=0) >= _SHORTEST_MISTYPED)
