"""Finds a table's header, under whatever title it has, and notices when there is none."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.columns import name_words
from em_pipeline.reading.text import not_a_table

log = logging.getLogger(__name__)

HEAD_ROWS = 100  # filled rows in which the header is looked for
NUMBER = re.compile(r"[-+]?[\d.,]*\d")
YEAR = re.compile(r"(19|20)\d\d")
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
        raise not_a_table(where, "binary data")
    if _holds_values(header) or _is_like_the_records(header, head[place + 1 :]):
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
        groups = place + 1 == fullest and names_an_id(below) and not any(map(_is_value, below.filled))
        unnamed_index = widths[place] == widest - 1 == len(row.cells) - 1 and not row.cells[0].strip()
        if unnamed_index or names_an_id(row) or not (2 * widths[place] <= widest or details or groups):
            break
    else:
        place = fullest
    # A sparse row is only a title if real column names follow it. Otherwise it is a header with gaps.
    if names_an_id(head[place]) or not any(map(_is_value, head[place].filled)):
        return place
    return next((above for above in range(place) if widths[above] > 1), 0)


def _is_value(cell: str) -> bool:
    # A leading space is what splitting "Smith, Ann" leaves.
    return bool(cell.startswith(" ") or NUMBER.fullmatch(cell) or DATE_OR_EMAIL.fullmatch(cell))


def names_an_id(row: Row) -> bool:
    names = row.filled
    plain = any(name_words(name) == ["id"] for name in names)
    return plain or (len(names) > 2 and any("id" in name_words(name) for name in names))


def _holds_values(row: Row) -> bool:
    cells = [cell.strip() for cell in row.filled]
    has_values = NUMBER.fullmatch(cells[0]) or any(map(DATE_OR_EMAIL.fullmatch, cells))
    return bool(has_values) and not _is_numbered(row) and not names_an_id(row)


def _is_numbered(row: Row) -> bool:
    """0, 1, 2 is how pandas names columns."""
    cells = [cell.strip() for cell in row.filled]
    return len(cells) > 1 and cells == [str(number) for number in range(len(cells))]


def _is_like_the_records(row: Row, below: Sequence[Row]) -> bool:
    """Each column that can tell has a vote: C10003 above C10004 is a value, and `postcode` above 64121 is a name."""
    if "id" in name_words(row.filled[0]) or _is_numbered(row):
        return False
    words = name_words(" ".join(row.cells))
    records = [other.cells for other in below if name_words(" ".join(other.cells)) != words]  # not the header again
    values = names = recurring = 0
    for place, written in enumerate(row.cells):
        cell = written.strip()
        column = [cells[place].strip() for cells in records if place < len(cells) and cells[place].strip()]
        if not (cell and column):
            continue
        if _has_digit(cell):
            values += _is_shaped_like(cell, column)
        elif cell in column:
            recurring += 1
        else:
            names += _is_most(list(map(_has_digit, column)))
    # One word may recur by design, as in a column Active that says Active or Inactive.
    return values + max(recurring - 1, 0) > names


def _is_shaped_like(cell: str, column: list[str]) -> bool:
    if YEAR.fullmatch(cell):  # a column of amounts is often named after its year
        return all(map(YEAR.fullmatch, column))
    if NUMBER.fullmatch(cell):
        return _is_most([bool(NUMBER.fullmatch(value)) for value in column])
    return _shape(cell) in map(_shape, column)


def _shape(text: str) -> str:
    """C10003 has the shape A99999."""
    return "".join(
        "9" if sign.isdigit() else "A" if sign.isupper() else "a" if sign.isalpha() else sign for sign in text
    )


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _is_most(truths: list[bool]) -> bool:
    return 2 * sum(truths) > len(truths)
