"""CSV has no types, so a spreadsheet runs `=1+1` and turns `007` into 7. A leading apostrophe keeps either as text."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from em_pipeline.reading.values import TEXT, text_bytes

# Apostrophes that are already there count too, so that removing one always gives the value back.
FORMULA = r"^'*\s*[-+=@]"
STARTS_A_FORMULA = np.isin(np.arange(256), list(b"'-+=@ \t\n\f\r"))  # by byte
SIGNED_NUMBER = r"^\s*[-+]+\s*$|^\s*[-+][$€£]?[\d.,]*\d([eE][-+]?\d+)?%?\s*$"
MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# Whatever might be read as a number, date, time or truth value, and saved in another spelling.
CONVERTIBLE = (
    rf"(?i)^'*(true|false|[-+$€£(.,/:\s]*(({MONTH})[a-z]*[-/ ]?)?\d([-+\d.,/:%)\set]|[ap]m|({MONTH})[a-z]*)*)$"
)
SAFE_INTEGER = r"^(0|-?[1-9]\d{0,10})$"  # longer ones are shown, and saved, with an exponent


def guarded(text: pa.Array, exact: bool = False) -> pa.Array:
    """Guards formulas and, if `exact`, everything else that a spreadsheet would save differently."""
    if not exact and not _may_hold_a_formula(text):
        return text
    risky = _matches(text, FORMULA)
    if pc.any(risky).as_py():
        risky = pc.and_not(risky, _matches(text, SIGNED_NUMBER))
    if exact:
        risky = pc.or_(risky, pc.and_not(_matches(text, CONVERTIBLE), _matches(text, SAFE_INTEGER)))
    if not pc.any(risky).as_py():
        return text
    return pc.if_else(risky, pc.binary_replace_slice(text, 0, 0, "'"), text)


def unguarded(written: pd.Series) -> pd.Series:
    marked = written.str.startswith("'")
    if not marked.any():
        return written.copy()
    bare = written.str[1:]
    again = pd.array(guarded(pa.array(bare, TEXT), exact=True), dtype="str")
    return bare.where(marked & (written == again), written)


def _may_hold_a_formula(text: pa.Array) -> bool:
    """By the first bytes alone, which is many times quicker than the pattern."""
    content, bounds = text_bytes(text)
    return bool(len(content)) and bool(STARTS_A_FORMULA[content.take(bounds[:-1], mode="clip")].any())


def _matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, pattern)
