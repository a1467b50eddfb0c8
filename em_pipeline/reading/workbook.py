"""The table in an xlsx workbook. A row's line is its number in the sheet."""

import logging
import re
import warnings
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
from openpyxl.utils.escape import unescape

from em_pipeline.errors import PipelineError
from em_pipeline.reading import limits
from em_pipeline.reading.layout import HEAD_ROWS, Row, columns_of, find_header, table_under
from em_pipeline.reading.values import value_text

log = logging.getLogger(__name__)


def read_workbook(path: Path) -> pd.DataFrame:
    where = str(path)
    rows = _only_table(_sheets(path), where)
    header = find_header(rows[:HEAD_ROWS], where)
    body = rows[rows.index(header) + 1 :]
    columns = columns_of([row.cells for row in body], len(header.cells))
    return table_under(header, columns, [row.line for row in body], where)


def _sheets(path: Path) -> dict[str, list[Row]]:
    try:
        with zipfile.ZipFile(path) as archive:
            limits.check_size(sum(member.file_size for member in archive.infolist()), str(path))
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and extensions, which are not read
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            return {sheet.title: _rows(sheet, str(path)) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    except (zipfile.BadZipFile, KeyError, IndexError, TypeError, ValueError, SyntaxError):
        raise PipelineError(
            f"{path} is not a readable xlsx workbook: it is damaged, has a password, or is in another format."
        ) from None


def _rows(sheet: Any, where: str) -> list[Row]:
    sheet.reset_dimensions()  # some programs declare too few rows, and the rest would go unread
    rows, width = [], 0
    for line, cells in enumerate(sheet.iter_rows(), start=1):
        texts = [_cell_text(cell) for cell in cells]
        while texts and not texts[-1].strip():
            texts.pop()
        if texts:
            rows.append(Row(line, texts))
            width = max(width, len(texts))
            limits.check_shape(len(rows), width, where)
    return rows


def _cell_text(cell: Any) -> str:
    if isinstance(cell.value, str):
        return unescape(cell.value)
    text = value_text(cell.value)
    # A postcode that is kept as a number shows its leading zeros through the format 00000.
    if text.isdigit() and re.fullmatch("00+", cell.number_format):
        return text.zfill(len(cell.number_format))
    return text


def _only_table(sheets: dict[str, list[Row]], where: str) -> list[Row]:
    """A sheet of notes, with one cell a row, is passed over. Of two tables, neither can be."""
    filled = [name for name, rows in sheets.items() if rows]
    tables = [name for name in filled if any(len(row.filled) > 1 for row in sheets[name])] or filled
    if len(tables) > 1:
        raise PipelineError(
            f"{where} has tables on several sheets ({', '.join(tables)}). "
            "Hide all but one, or save each as a file of its own."
        )
    if len(filled) > 1:
        log.warning("%s: only the sheet %r was read; the others hold no table.", where, tables[0])
    return sheets[tables[0]] if tables else []
