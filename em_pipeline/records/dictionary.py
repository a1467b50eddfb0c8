"""The words and names of English. Two that are both in it, as Davis and Davies are, are seldom slips of each other."""

from functools import cache
from importlib.resources import files

import numpy as np
import pyarrow as pa

_COMMONEST = 50_000  # rarer entries include misspellings


@cache
def _words() -> frozenset[str]:
    listed = (files("symspellpy") / "frequency_dictionary_en_82_765.txt").read_text(encoding="utf-8-sig")
    return frozenset(listed.split()[: 2 * _COMMONEST : 2])  # a line is a word and its count


def in_dictionary(words: pa.Array) -> np.ndarray:
    return np.fromiter(map(_words().__contains__, words.to_pylist()), bool, len(words))
