"""Finds the table on a page laid out for people: under a title, between empty rows, above its totals.

Only rows that plainly hold no record are left out, and all but the empty ones are logged by line.
"""

import logging
import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from em_pipeline.errors import PipelineError
from em_pipeline.reading.columns import frame_of, is_blank, name_words
from em_pipeline.reading.values import TEXT

log = logging.getLogger(__name__)

HEAD_ROWS = 100  # filled rows in which the header is looked for
NUMBER = re.compile(r"[-+]?[\d.,]*\d")
UNIT = re.compile(r"[$€£¥%]|[(\[]?(USD|EUR|GBP|[kc]?m|k?g|lbs?|years|[$€£¥%])[)\]]?")
DATE_OR_EMAIL = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\S+@\S+\.\w+")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]


def find_header(head: Sequence[Row], where: str) -> Row:
    """`head` is the first rows that are not empty."""
    if not head:
        raise PipelineError(f"{where} is empty. It needs a header row, then one row for each record.")
    place = _header_place(head)
    header = head[place]
    if re.search(r"[\x00-\x08]", "".join(header.cells)):
        raise PipelineError(f"{where} is not a table in CSV, TSV, xlsx, JSON Lines or Parquet. Save it as one of them.")
    if _is_record(header):
        raise PipelineError(f"{where}, line {header.line}: this is a record, not column names. Add a header above it.")
    if place:
        log.warning("%s: the header is on line %d; the text above it was left out.", where, header.line)
    return header


def _header_place(head: Sequence[Row]) -> int:
    widths = [len(row.filled) for row in head]
    widest = max(widths)
    fullest = widths.index(widest)
    for place, row in enumerate(head[:fullest]):
        below, gap_follows = head[place + 1], head[fullest].line - row.line > fullest - place
        details = gap_follows and row.filled == row.cells[:2]  # "Exported, 31 January"
        groups = place + 1 == fullest and _names_an_id(below) and not any(map(_is_value, below.filled))
        unnamed_index = widths[place] == widest - 1 == len(row.cells) - 1 and not row.cells[0].strip()
        if unnamed_index or _names_an_id(row) or not (2 * widths[place] <= widest or details or groups):
            break
    else:
        place = fullest
    # A sparse row is only a title if real column names follow it. Otherwise it is a header with gaps.
    if _names_an_id(head[place]) or not any(map(_is_value, head[place].filled)):
        return place
    return next((above for above in range(place) if widths[above] > 1), 0)


def _is_value(cell: str) -> bool:
    # A leading space is what splitting "Smith, Ann" leaves.
    return bool(cell.startswith(" ") or NUMBER.fullmatch(cell) or DATE_OR_EMAIL.fullmatch(cell))


def _names_an_id(row: Row) -> bool:
    names = row.filled
    plain = any(name_words(name) == ["id"] for name in names)
    return plain or (len(names) > 2 and any("id" in name_words(name) for name in names))


def _is_record(row: Row) -> bool:
    cells = [cell.strip() for cell in row.filled]
    numbered = len(cells) > 1 and cells == [str(number) for number in range(len(cells))]  # as pandas names columns
    has_values = NUMBER.fullmatch(cells[0]) or any(map(DATE_OR_EMAIL.fullmatch, cells))
    return bool(has_values) and not numbered and not _names_an_id(row)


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
        if sums and re.fullmatch(r"(grand )?(totals?|sum):?", label.strip().casefold()):
            numbers = table[[column for column, _ in sums]].apply(pd.to_numeric, errors="coerce")
            if np.allclose(numbers.iloc[:-1].sum(), numbers.iloc[-1]):
                return table.index[-1:]
    return table.index[:0]
