"""One spelling for text that differs only in case, accents or punctuation, in any script.

Clean text is chunks separated by a space. A chunk is words joined by a hyphen, which stands for any mark that sat
between them, so "BDP/1500" can be compared both as two words and as the code "bdp1500".
"""

import re
import unicodedata
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

Strings: TypeAlias = pa.Array | pa.ChunkedArray | pd.Series | pd.Index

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


def arrow_strings(strings: Strings) -> pa.Array:
    array = strings if isinstance(strings, pa.Array | pa.ChunkedArray) else pa.array(strings, pa.large_string())
    return (array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array).cast(pa.large_string())


def _fold(text: str) -> str:
    return _UNSPACED_CHARACTER.sub(r"-\1-", unicodedata.normalize("NFKD", text).casefold().translate(_FOLDED))


def clean(strings: Strings) -> pa.Array:
    text = pc.ascii_lower(arrow_strings(strings))
    foreign = pc.invert(pc.string_is_ascii(text))
    folded = pa.array(map(_fold, text.filter(foreign).to_pylist()), text.type)
    text = pc.replace_with_mask(text, foreign, folded)
    marked = pc.match_substring_regex(text, "[^a-z0-9 ]|  |^ | $")
    if not marked.true_count:
        return text
    part = pc.replace_substring_regex(text.filter(marked), r"(\d)\.0+\b", r"\1")
    # The pattern for every script takes milliseconds to compile.
    part = pc.replace_substring_regex(part, r"[^\pL\pN\pM\s]+" if len(folded) else r"[^a-z0-9\s]+", "-")
    part = pc.replace_substring_regex(part, r"[-\s]{2,}|[^\S ]", " ")
    return pc.replace_with_mask(text, marked, pc.utf8_trim(part, " -"))


def split(text: pa.Array) -> pa.Array:
    """The space-separated parts of each text; none for a blank."""
    parts = pc.split_pattern(text, " ")
    return pc.if_else(pc.equal(text, ""), pa.scalar([], parts.type), parts)


def spaced(cleaned: pa.Array) -> pa.Array:
    return pc.replace_substring(cleaned, "-", " ")


def tokenize(strings: Strings) -> pa.Array:
    """The normalized words of each string, as a list array."""
    return split(spaced(clean(strings)))
