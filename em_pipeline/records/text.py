"""One spelling for text that differs only in case, accents or punctuation, in any script.

Clean text is chunks separated by a space. A chunk is words joined by a hyphen, which stands for any mark that sat
between them, so "BDP/1500" can be compared both as two words and as the code "bdp1500". A sign that has a
meaning, as in "C++", becomes a word.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import cache
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anyascii import anyascii

from em_pipeline.records.signs import MAY_HAVE_A_SIGN, with_signs_spelt

Strings: TypeAlias = pa.Array | pa.ChunkedArray | pd.Series | pd.Index | list[str]

# Accents and Arabic vowel signs, which writers often leave out. Other scripts' marks spell the word, and stay.
_OPTIONAL_MARKS = [*range(0x300, 0x370), *range(0x64B, 0x660), 0x640, 0x670]
_FOLDED = str.maketrans(
    {
        **dict.fromkeys(map(chr, _OPTIONAL_MARKS)),
        **dict(zip("øłđðıħ\u0649\u0629", "olddih\u064a\u0647", strict=True)),
        **{chr(zero + digit): str(digit) for zero in (0x660, 0x6F0) for digit in range(10)},
        "æ": "ae",
        "œ": "oe",
        "þ": "th",
    }
)
# Chinese and Japanese are written without spaces: each character is a word.
_UNSPACED_CHARACTER = re.compile("([\u3040-\u3096\u30a0-\u30ff\u3400-\u9fff][\u3099\u309a]?)")

_SYLLABIC_SCRIPTS = range(0x900, 0x1800)  # from Devanagari to Khmer
_VOWEL_OR_TONE = re.compile(r"VOWEL SIGN|TONE MAI|CHARACTER (?:SARA|MAI)")
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]+")
_OTHER_SCRIPT = r"[^\PL\p{Latin}\p{Common}]"
_PLACEHOLDERS = [
    "",
    "n-a",
    "na",
    "nan",
    "nat",
    "nil",
    "none",
    "null",
    "unknown",
    "missing",
    "undefined",
    "not available",
]
_NAMES_LIKE_PLACEHOLDERS = ["Na", "Nan", "Nat", "Nil", "Null"]


def arrow_strings(strings: Strings) -> pa.Array:
    array = strings if isinstance(strings, pa.Array | pa.ChunkedArray) else pa.array(strings, pa.large_string())
    return (array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array).cast(pa.large_string())


def _fold_stretch(stretch: re.Match[str]) -> str:
    return _UNSPACED_CHARACTER.sub(r"-\1-", unicodedata.normalize("NFKD", stretch[0]).casefold().translate(_FOLDED))


def _fold(text: str) -> str:
    return _BEYOND_ASCII.sub(_fold_stretch, text)


def clean(strings: Strings) -> pa.Array:
    text = pc.ascii_lower(arrow_strings(strings))
    foreign = pc.invert(pc.string_is_ascii(text))
    folded = pa.array(map(_fold, text.filter(foreign).to_pylist()), text.type)
    text = pc.replace_with_mask(text, foreign, folded)
    marked = pc.match_substring_regex(text, "[^a-z0-9 ]|  |^ | $")
    if not marked.true_count:
        return text
    part = text.filter(marked)
    if (signed := having(part, MAY_HAVE_A_SIGN)).any():
        part = changed(part, signed, with_signs_spelt)
    part = pc.replace_substring_regex(part, r"(\d)\.0+\b", r"\1")
    # The pattern for every script takes milliseconds to compile.
    part = pc.replace_substring_regex(part, r"[^\pL\pN\pM\s]+" if len(folded) else r"[^a-z0-9\s]+", "-")
    part = pc.replace_substring_regex(part, r"[-\s]{2,}|[^\S ]", " ")
    return pc.replace_with_mask(text, marked, pc.utf8_trim(part, " -"))


def split(text: pa.Array) -> pa.Array:
    """The space-separated parts of each text; none for a blank."""
    is_filled = pc.binary_length(text).to_numpy() > 0
    parts = pc.split_pattern(text.filter(is_filled), " ")
    filled_before = np.append(0, np.cumsum(is_filled))
    return pa.ListArray.from_arrays(parts.offsets.to_numpy()[filled_before], parts.values)


def spaced(cleaned: pa.Array) -> pa.Array:
    return pc.replace_substring(cleaned, "-", " ")


def tokenize(strings: Strings) -> pa.Array:
    """The normalized words of each string, as a list array."""
    return split(spaced(clean(strings)))


def having(values: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(values, pattern))


def among(values: pa.Array, wanted: list[str]) -> np.ndarray:
    return np.asarray(pc.is_in(values, pa.array(wanted, values.type)))


def extracted(values: pa.Array, pattern: str) -> pa.Array:
    """The group called `it` of each value's first match, or a blank."""
    return pc.struct_field(pc.extract_regex(values, pattern), "it").fill_null("")


def changed(values: pa.Array, rows: np.ndarray, change: Callable[[str], str]) -> pa.Array:
    """Arrow has found the few rows to which Python's slower work applies."""
    return pc.replace_with_mask(values, rows, pa.array(map(change, values.filter(rows).to_pylist()), values.type))


def rewritten(values: pa.Array, pattern: str, rewrite: Callable[[re.Match[str]], str]) -> pa.Array:
    return changed(values, having(values, pattern), lambda value: re.sub(pattern, rewrite, value))


def without(cleaned: pa.Array, pattern: str, most: int = -1) -> pa.Array:
    """Clean text less the matches of a pattern."""
    return _tidied(pc.replace_substring_regex(cleaned, pattern, " ", max_replacements=most))


def _tidied(text: pa.Array) -> pa.Array:
    return pc.utf8_trim(pc.replace_substring_regex(text, r"[- ]{2,}", " "), " -")


def joined(columns: list[pa.Array], separator: str = " ") -> pa.Array:
    """The values of each row that are not blank, one after the other."""
    total = columns[0]
    for column in columns[1:]:
        both = pc.and_(pc.not_equal(total, ""), pc.not_equal(column, ""))
        between = pc.if_else(both, pa.scalar(separator, total.type), pa.scalar("", total.type))
        total = pc.binary_join_element_wise(total, column, between)
    return total


def respelt(cleaned: pa.Array, spellings: Mapping[str, str]) -> pa.Array:
    """Each chunk that is a key of `spellings` becomes its value."""
    chunks = split(cleaned)
    flat = chunks.flatten()
    places = pc.index_in(flat, pa.array(spellings.keys(), flat.type))
    flat = pc.coalesce(pa.array(spellings.values(), flat.type).take(places), flat)
    return pc.binary_join(type(chunks).from_arrays(chunks.offsets, flat), pa.scalar(" ", flat.type))


def in_other_script(values: pa.Array) -> np.ndarray:
    foreign = ~np.asarray(pc.string_is_ascii(values))
    if foreign.any():  # the pattern takes milliseconds to compile
        foreign[foreign] = having(values.filter(foreign), _OTHER_SCRIPT)
    return foreign


@cache
def _marks_lost_in_latin() -> frozenset[str]:
    """Vowel and tone marks that have no Latin spelling, or that of a plainer one, as a long i has a short one's."""
    marks = [mark for mark in map(chr, _SYLLABIC_SCRIPTS) if _VOWEL_OR_TONE.search(unicodedata.name(mark, ""))]
    plainest_last = sorted(marks, key=lambda mark: -len(unicodedata.name(mark)))
    by_spelling = {(unicodedata.name(mark).split()[0], anyascii(mark)): mark for mark in plainest_last}
    return frozenset(marks) - {mark for (_, spelling), mark in by_spelling.items() if spelling.isalpha()}


def _in_latin(text: str) -> str:
    """A mark that would be lost stays, so that two words which differ in it still differ."""
    kept = _marks_lost_in_latin()
    return "".join(anyascii(character) + character * (character in kept) for character in text).replace("'", "")


def romanized(values: pa.Array) -> pa.Array:
    return changed(values, in_other_script(values), _in_latin)


def are_placeholders(given: pa.Array, cleaned: pa.Array, may_be_names: bool = False) -> np.ndarray:
    """Blanks, and what people type for one. Among names, "Null" with that capital is a name."""
    placeholders = among(cleaned, _PLACEHOLDERS)
    if may_be_names:
        return placeholders & ~among(pc.utf8_trim_whitespace(given), _NAMES_LIKE_PLACEHOLDERS)
    return placeholders
