"""People's names, in one column or several: a given name may be an initial or a nickname, and Jr is not Sr."""

import re
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from nicknames import NickNamer

from em_pipeline.records.kinds.kind import MOST, WHOLE, Cell, Differing, Kind, Part, Reading, Sample, Values
from em_pipeline.records.prose import unescaped
from em_pipeline.records.text import among, clean, extracted, having, in_other_script, joined, respelt, without

GIVEN, MIDDLE, FAMILY, SUFFIX, TITLE = "given name", "middle name", "family name", "suffix", "title"

_HEADERS = {
    MIDDLE: r"middle ?(?:names?|initial)?|mname",
    GIVEN: r"(?:first|given|fore|christian|f) ?names?|^first$|^given$|vorname|prenom|voornaam|imie",
    FAMILY: r"(?:last|family|sur|second|maiden|l) ?names?|^last$|nachname|apellidos?|cognome|achternaam|nazwisko",
    SUFFIX: r"^(?:name )?suffix$",
}
_WHOLE_HEADERS = "full ?name|(?:person|patient|contact|employee|student)(?: name)?$"
_ONLY_PEOPLE_HAVE = r"\b(?:dob|birth|born|sex|gender|birthdate|birthday)\b"
_SHARE_OF_KNOWN_NAMES = 0.3
_WITHOUT_A_HEADER = 1.7  # times that share, since many surnames are given names too
_LOOKS_LIKE_A_NAME = r"^[^\d()/;&]+$"
_INITIAL_AND_SURNAME = r"^[a-z] \S\S+$"
_DEGREES = r"(?i)(?:[, ]+(?:m\.?d|ph\.?d|dds|esq|mba|cpa|obe|mbe)\.?)+\s*$"
_FROM_CHINESE = r"^([A-Z][a-z]{0,5})((?:[A-Z][a-z]{0,5}){1,2})$"  # as transliteration writes it, the family name first
_MOST_WORDS = 4
_TITLE = r"^(?P<it>mr|mrs|ms|miss|mx|dr|prof|sir|dame|lord|lady|rev|herr|frau|mme|mlle)"
_SEXES = {"mr": "mr", "herr": "mr", "sir": "mr"} | dict.fromkeys(["mrs", "ms", "miss", "frau", "mme", "mlle"], "ms")
_SUFFIXES = "jr|sr|jnr|snr|junior|senior|ii|iii|iv|2nd|3rd"
_SUFFIX_SPELLINGS = {"jnr": "jr", "junior": "jr", "snr": "sr", "senior": "sr", "2nd": "ii", "3rd": "iii"}
_NICKNAME_SIMILARITY = 0.9
_TWO_NICKNAMES_SIMILARITY = 0.6  # of one name, as Bill and Will are


@cache
def _full_names() -> dict[str, frozenset[str]]:
    """For each given name that is known, the names that it may stand for, itself among them."""
    names = NickNamer()
    stands_for = names.canonical_lookup  # each use of the property copies it
    return {name: frozenset({name, *stands_for.get(name, ())}) for name in {*names.nickname_lookup, *stands_for}}


def _kinship(one: str, other: str) -> float:
    ours, theirs = _full_names()[one], _full_names()[other]
    if one in theirs or other in ours:
        return _NICKNAME_SIMILARITY
    return _TWO_NICKNAMES_SIMILARITY if ours & theirs else 0


def _kinships(part: str, pairs: Differing) -> np.ndarray:
    """NaN unless both are known given names."""
    kinships = np.full(len(pairs.one), np.nan)
    if part in (GIVEN, MIDDLE):
        is_known = _full_names().__contains__
        both = np.fromiter(map(is_known, pairs.one), bool) & np.fromiter(map(is_known, pairs.other), bool)
        kinships[both] = [*map(_kinship, pairs.one[both], pairs.other[both])]
    return kinships


def _in_speaking_order(names: pa.Array) -> pa.Array:
    """ "Lee, Ann, Jr." becomes "Ann Lee Jr."."""
    names = pc.replace_substring_regex(names, _DEGREES, "")
    is_chinese = having(names, _FROM_CHINESE) & having(names, "[a-z]") & ~having(names, "^Ma?c")
    names = pc.if_else(is_chinese, pc.replace_substring_regex(names, _FROM_CHINESE, r"\2 \1"), names)
    names = pc.replace_substring_regex(names, r"^(.* )(\S+) (\(.*\))\s*$", r"\1\3 \2")  # a remark is no family name
    names = pc.replace_substring_regex(names, rf"(?i),\s*({_SUFFIXES})\.?\s*$", r" \1")
    return pc.replace_substring_regex(names, rf"(?i)^([^,]+),\s*([^,]+?)( (?:{_SUFFIXES})\.?)?\s*$", r"\2 \1\3")


def _taken_out(names: pa.Array, pattern: str) -> tuple[pa.Array, pa.Array]:
    """The rest of each name, and what the pattern found."""
    found = extracted(names, pattern)
    rows = np.asarray(pc.not_equal(found, ""))
    return pc.replace_with_mask(names, rows, without(names.filter(rows), pattern)), found


def _pieces(cell: Cell) -> dict[str, pa.Array]:
    written = unescaped(cell.values)
    names = clean(_in_speaking_order(written) if cell.role == WHOLE else written)
    if cell.role in (MIDDLE, SUFFIX):
        return {cell.role: names}
    names, titles = _taken_out(names, _TITLE + ("(?:[ -]|$)" if cell.role == GIVEN else "[ -]"))
    names, suffixes = _taken_out(names, f"[ -](?P<it>{_SUFFIXES})$")
    pieces = {TITLE: pc.if_else(among(titles, list(_SEXES)), titles, ""), SUFFIX: suffixes}
    if cell.role != WHOLE:
        return pieces | {cell.role: names}
    return pieces | {
        GIVEN: extracted(names, r"^(?P<it>\S+) "),
        MIDDLE: extracted(names, r"^\S+ (?P<it>.+) \S+$"),
        FAMILY: extracted(names, r"(?P<it>\S+)$"),
    }


class Person(Kind):
    label = "person's name"
    is_wording = True

    def role(self, column: Sample) -> str | None:
        if not len(column.values) or having(column.values, _LOOKS_LIKE_A_NAME).mean() < MOST:
            return None
        words = column.mean_count(" ") + 1
        if column.share(f"^(?:\\S+ ){{{_MOST_WORDS}}}| and ") > 1 - MOST or column.is_called("and"):
            return None
        for role, headers in _HEADERS.items():
            if column.is_called(headers):
                return role
        first_words = extracted(clean(_in_speaking_order(column.values)), r"^(?:(?:mr|mrs|ms|dr) )?(?P<it>\S+)")
        known = first_words.filter(among(first_words, list(_full_names())))
        are_known = len(known) >= _SHARE_OF_KNOWN_NAMES * len(first_words)
        are_varied = len(known.unique()) >= min(20, len(first_words) / 4)
        of_people = any(re.search(_ONLY_PEOPLE_HAVE, header) for header in column.table_headers)
        if words < 1.5 and not in_other_script(column.values).any():
            least = _SHARE_OF_KNOWN_NAMES * (1 if column.is_called("name|nombre|nome") else _WITHOUT_A_HEADER)
            return GIVEN if len(known) >= least * len(first_words) and are_varied else None
        of_people |= column.share(_INITIAL_AND_SURNAME) >= 0.5
        is_named = column.is_called(_WHOLE_HEADERS) or (of_people and column.is_called("^name$"))
        return WHOLE if is_named or (are_known and are_varied) else None

    def parts(self, columns: dict[Sample, str]) -> dict[str, Part]:
        parts = {
            GIVEN: Part("given"),
            MIDDLE: Part("middle"),
            FAMILY: Part("family"),
            SUFFIX: Part("suffix", may_be_cut=False),
            TITLE: Part("suffix", may_be_cut=False),
        }
        roles = set(columns.values())
        if WHOLE in roles:
            return parts
        roles |= {TITLE} if GIVEN in roles else set()
        roles |= {SUFFIX} if FAMILY in roles else set()
        return {name: part for name, part in parts.items() if name in roles}

    def read(self, cells: list[Cell], reading: Reading) -> dict[str, Values]:
        wholes = [cell.values for cell in cells if cell.role == WHOLE]
        cells = [cell for cell in cells if cell.role != WHOLE] + ([Cell(WHOLE, joined(wholes))] if wholes else [])
        pieces = [_pieces(cell) for cell in cells]
        names = {name for of_cell in pieces for name in of_cell}
        parts = {name: joined([of_cell[name] for of_cell in pieces if name in of_cell]) for name in names}
        for name, spellings in ((SUFFIX, _SUFFIX_SPELLINGS), (TITLE, _SEXES)):
            if name in parts:
                parts[name] = respelt(parts[name], spellings)
        return {name: Values(text) for name, text in parts.items()}

    def similarity(self, part: str, pairs: Differing) -> np.ndarray:
        if part in (SUFFIX, TITLE):
            return np.zeros(len(pairs.one))
        return np.fmax(super().similarity(part, pairs), _kinships(part, pairs))

    def are_distinct(self, part: str, pairs: Differing) -> np.ndarray:
        """Two names that are known, and not as one another: Paul and Paula."""
        return _kinships(part, pairs) == 0
