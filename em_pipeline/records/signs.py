"""Signs that say what a thing is, where other punctuation only separates words: A+ and A-, C++ and C#, -5 and 5.

They are spelt out before punctuation is dropped, so "S8+" also reads as "S8 Plus" does.
"""

import re

_END_OF_A_WORD = r"(?![\w+#])"
_GRADE = r"[a-z]|aaa?|ab|bbb?|ccc?|rh"  # of a school, a bond or a blood group
_MINUS = "[-\u2212]"
_SPELLINGS = {
    "plus": rf"(?<=\w)\+{_END_OF_A_WORD}|(?<=[\w+])\+(?=\+)|(?<=[\w+]\+)\+|^\+$",
    "sharp": rf"(?<=\b[a-g])#{_END_OF_A_WORD}|\u266f",
    "flat": "\u266d",
    "under": r"^<(?==? ?\d)",
    "over": r"^>(?==? ?\d)",
}
_SIGN = re.compile("|".join(f"(?P<{word}>{pattern})" for word, pattern in _SPELLINGS.items()))
# A hyphen is a minus only at the end of a grade, or before a whole number that follows no other.
_LOW_GRADE = re.compile(rf"(?<![\w-])({_GRADE}){_MINUS}(?=\s*$|[,;)])")
_NEGATIVE = re.compile(rf"(^|(?<=[^\d\s] )|(?<=[(:=])){_MINUS}(?=[$€£¥]?\d+(?:[.,]\d+)*(?:$|[ )%°]|[,;.](?!\w)))")

# In Arrow's dialect: a quick test that any text with such a sign passes.
MAY_HAVE_A_SIGN = rf"[+#\x{{266d}}\x{{266f}}]|^[<>]|{_MINUS}\s*($|[,;)])|(^|[ (:=]){_MINUS}[\d$€£¥]"


def with_signs_spelt(lower_case: str) -> str:
    text = _SIGN.sub(lambda sign: f" {sign.lastgroup} ", lower_case)
    return _NEGATIVE.sub(" minus", _LOW_GRADE.sub(r"\1 minus", text))
