"""Finds the records under a header, on a page laid out for people: between empty rows, above their totals.

Only rows that plainly hold no record are left out, and all but the empty ones are logged by line.
"""

import logging
import re
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import pandas as pd
import pyarrow as pa

from em_pipeline.reading.columns import frame_of, is_blank
from em_pipeline.reading.header import Row
from em_pipeline.reading.values import TEXT

log = logging.getLogger(__name__)

UNIT = re.compile(r"[-$€£¥%]|[(\[]?(USD|EUR|GBP|[kc]?m|k?g|lbs?|years|[$€£¥%])[)\]]?")
AMOUNT = re.compile(r"\D{0,4}\d[\d.,'\s]*\D{0,4}")  # with room for a sign and a currency
TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def columns_of(rows: Sequence[Sequence[str]], width: int) -> list[pa.Array]:
    """Short rows are filled with blanks."""
    return [pa.array(cells[1:], TEXT) for cells in zip_longest([""] * width, *rows, fillvalue="")]


def table_under(
    header: Row, columns: Sequence[pa.Array], lines: Sequence[int] | np.ndarray, where: str
) -> pd.DataFrame:
    """The records among the rows below the header."""
    names = header.cells + [""] * (len(columns) - len(header.cells))
    empty = np.ones(len(lines), dtype=bool)
    for column in columns:
        if empty.any():
            empty &= np.asarray(is_blank(column))
    table = frame_of(names, columns, where, lines)
    table = table[~empty] if empty.any() else table
    others = {
        "repeats the header": _repeated_headers(table, header),
        "holds units": _units(table),
        "holds totals": _totals(table),
    }
    for what, left_out in others.items():
        if len(left_out):
            more = f", like {len(left_out) - 1:,} more" if len(left_out) > 1 else ""
            log.warning("%s: line %d %s and was left out%s.", where, left_out[0], what, more)
            table = table.drop(left_out)
    return table


def _repeated_headers(table: pd.DataFrame, header: Row) -> pd.Index:
    """Files that were joined end to end keep their headers, and their byte-order marks."""
    if len(header.filled) < 2:
        return table.index[:0]
    for name in reversed(header.filled):
        if (column := " ".join(name.split())) in table:
            table = table[table[column].isin([name, f"\ufeff{name}", f'\ufeff"{name}"'])]
    return table.index


def _units(table: pd.DataFrame) -> pd.Index:
    """The first row, if all that it has is the likes of $ and (kg), and nothing in the first column."""
    if len(table) > 1:
        first, *rest = (cell.strip() for cell in table.iloc[0])
        if not first and all(UNIT.fullmatch(cell) for cell in rest if cell):
            return table.index[:1]
    return table.index[:0]


def _totals(table: pd.DataFrame) -> pd.Index:
    """The last row, if it says Total and its numbers are the sums. A company may be called Total too."""
    if len(table) > 2:
        (_, label), *sums = [(column, cell) for column, cell in table.iloc[-1].items() if cell.strip()]
        if sums and TOTAL.fullmatch(label.strip()) and all(_ends_in_its_sum(table[column]) for column, _ in sums):
            return table.index[-1:]
    return table.index[:0]


def _ends_in_its_sum(column: pd.Series) -> bool:
    """With either decimal mark: 6,000.00 and 6.000,00 are the same."""
    if not AMOUNT.fullmatch(column.iloc[-1].strip()):
        return False
    signed = column.str.replace(r"^\D*[-(\u2212]", "-", regex=True)  # accountants write (5) for -5
    for mark in ".,":
        digits = signed.str.replace(rf"[^-0-9{mark}]", "", regex=True).str.replace(mark, ".")
        amounts = pd.to_numeric(digits, errors="coerce")
        if amounts.iloc[:-1].notna().any() and np.isclose(amounts.iloc[:-1].sum(), amounts.iloc[-1]):
            return True
    return False
