"""One spelling for what free text holds: sizes, numerals, dates, durations, initials and the remains of HTML.

"1 kg" and "1000g" both become "1000-g", and "I.B.M." and "I B M" both "ibm".
"""

import html
import math
import re
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import constants

from em_pipeline.records import dates
from em_pipeline.records.text import clean, respelt, rewritten

_GRAMS_IN_A_KILO = 1 / constants.gram
_MILLILITRES_IN_A_CUBIC_METRE = 1e6
# Each spelling of a unit, with the unit that it is given in and how many of those it is.
_UNITS = {
    spelling: (unit, factor)
    for spellings, unit, factor in [
        ("mg", "g", constants.milli),
        ("g gr gram grams", "g", 1),
        ("kg kilo kilos", "g", constants.kilo),
        ("oz ounce ounces", "g", constants.ounce * _GRAMS_IN_A_KILO),
        ("lb lbs pound pounds", "g", constants.pound * _GRAMS_IN_A_KILO),
        ("ml", "ml", 1),
        ("cl", "ml", 10),
        ("l ltr litre litres liter liters", "ml", constants.kilo),
        ("gal gallon gallons", "ml", constants.gallon * _MILLILITRES_IN_A_CUBIC_METRE),
        ("mm", "mm", 1),
        ("cm", "mm", 10),
        ('inch inches "', "in", 1),
        ("ft foot feet", "ft", 1),
        ("mb", "mb", 1),
        ("gb", "gb", 1),
        ("tb", "gb", constants.kilo),
        ("mhz", "mhz", 1),
        ("ghz", "mhz", constants.kilo),
        ("watt watts", "w", 1),
        ("pk pack ct count pcs pieces", "pk", 1),
    ]
    for spelling in spellings.split()
}
_UNIT_WORDS = "|".join(unit for unit in _UNITS if unit.isalpha())
_WRITTEN_SIZE = rf'(?i)(^|[\s(/,]|\dx)(1/[2348]|\d{{1,9}}(?:\.\d{{1,9}}|,\d\d?)?)[ -]?((?:{_UNIT_WORDS})\b|")'
# Other ways to write a size, with the usual way.
_REPHRASED = {
    r"\b([1-9]\d{0,2}),(\d{3})\b": r"\1\2",
    r"(?i)\bfl\.? ?oz\b": "oz",
    r"(?i)\b(?:pack|case|box) of (\d+)": r"\1 pk",
    r"(?i)\b(\d+) ?x ?(\d[\d.]* ?(?:oz|ml|cl|l|g|kg)\b)": r"\1 pk \2",
}
_UNIT_NAMES = "|".join(sorted({unit for unit, _ in _UNITS.values()}))
SIZE = rf"\b\d+(?:-\d+)?-(?:{_UNIT_NAMES})\b"  # in clean text
JOINED_SIZE = rf"^\d+(?:{_UNIT_NAMES})$"  # as one word
_DURATION = r"\b(\d\d?):([0-5]\d)\b"
_INITIALS = r"(^| )([a-z](?:[ -][a-z])+)( |$)"
_HTML_ENTITY = r"&#?\w+;"
_SIGNIFICANT_DIGITS = 3  # of an amount in pounds or gallons, as labels round it
_NUMERALS = {
    word: str(number)
    for words in (
        "- ii iii iv - vi vii viii ix - xi xii xiii xiv xv xvi",
        "one two three four five six seven eight nine ten",
        "first second third fourth fifth sixth seventh eighth ninth tenth",
        "1st 2nd 3rd 4th 5th 6th 7th 8th 9th 10th",
    )
    for number, word in enumerate(words.split(), 1)
}
_LETTER_NUMERALS = {"i": "1", "v": "5", "x": "10"}
_LETTER_NUMERAL = r"(\w\w\w )([ivx])($| of )"  # elsewhere such a letter is an initial, or a word


def _size(match: re.Match[str]) -> str:
    unit, factor = _UNITS.get(match[3].lower(), (match[3], 1))
    amount = float(Fraction(match[2].replace(",", "."))) * factor
    is_metric = factor == 10 ** round(math.log10(factor))
    digits = np.format_float_positional(amount, 10 if is_metric else _SIGNIFICANT_DIGITS, fractional=False, trim="-")
    return f"{match[1].lower().replace('x', ' x')} {digits}-{unit} "


def _seconds(match: re.Match[str]) -> str:
    return str(60 * int(match[1]) + int(match[2]))


def _numeral(match: re.Match[str]) -> str:
    return match[1] + _LETTER_NUMERALS[match[2]] + match[3]


def _acronym(match: re.Match[str]) -> str:
    return match[1] + re.sub("[ -]", "", match[2]) + match[3]


def unescaped(values: pa.Array) -> pa.Array:
    return rewritten(values, _HTML_ENTITY, lambda match: html.unescape(match[0]))


def prose(values: pa.Array) -> pa.Array:
    """Clean text, with a date or a duration in it spelt as it would be in a column of its own."""
    values = pc.replace_substring(unescaped(values), "&", " and ")
    values = rewritten(values, _DURATION, _seconds)
    for pattern, usual in _REPHRASED.items():
        values = pc.replace_substring_regex(values, pattern, usual)
    values = rewritten(values, _WRITTEN_SIZE, _size)
    text = rewritten(clean(values), dates.IN_TEXT, dates.words_in_text)
    text = rewritten(respelt(text, _NUMERALS), _LETTER_NUMERAL, _numeral)
    return rewritten(text, _INITIALS, _acronym)
