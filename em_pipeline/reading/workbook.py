"""The table among a workbook's sheets. A row's line is its number in the sheet."""

import logging
import re

import pandas as pd

from em_pipeline.core.errors import PipelineError, suggestion
from em_pipeline.reading.excel import Sheet, xls_sheets, xlsx_sheets
from em_pipeline.reading.files import InputFile
from em_pipeline.reading.header import HEAD_ROWS, Row, find_header, names_an_id
from em_pipeline.reading.layout import columns_of, table_under

log = logging.getLogger(__name__)

NAMED_LIKE_NOTES = re.compile(
    r"\b(notes?|read ?me|info|about|instructions?|cover|legend|meta ?data|dictionary|codebook|contents)\b",
    re.IGNORECASE,
)
NOTES_WIDTH = 2  # "Author, Ann"


def read_workbook(file: InputFile, sheet: str | None) -> pd.DataFrame:
    """A workbook of one sheet is read whatever that is called."""
    where = file.where
    sheets = (xls_sheets if file.format == "xls" else xlsx_sheets)(file.read(), where)
    rows = _named(sheets, sheet, where) if sheet and len(sheets) > 1 else _only_table(sheets, where)
    header = find_header(rows[:HEAD_ROWS], where)
    body = rows[rows.index(header) + 1 :]
    columns = columns_of([row.cells for row in body], len(header.cells))
    return table_under(header, columns, [row.line for row in body], where)


def _named(sheets: list[Sheet], name: str, where: str) -> list[Row]:
    for sheet in sheets:
        if sheet.name.casefold() == name.casefold():
            return sheet.rows()
    names = [sheet.name for sheet in sheets]
    hint = suggestion(name, names) or f" Its sheets are: {', '.join(names)}."
    raise PipelineError(f"{where} has no sheet {name!r}.{hint}")


def _only_table(sheets: list[Sheet], where: str) -> list[Row]:
    """A sheet of notes is passed over. Of two tables, neither can be."""
    filled = {sheet.name: rows for sheet in sheets if sheet.is_visible and (rows := sheet.rows())}
    widths = {name: max(len(row.filled) for row in rows) for name, rows in filled.items()}

    def holds_notes(name: str) -> bool:
        rows = filled[name]
        if any(map(names_an_id, rows[:1])):
            return False
        larger = [other for other in filled if widths[other] > widths[name] and len(filled[other]) > len(rows)]
        is_prose = widths[name] == 1 < max(widths.values())
        return is_prose or bool(NAMED_LIKE_NOTES.search(name)) or (widths[name] <= NOTES_WIDTH and bool(larger))

    tables = [name for name in filled if not holds_notes(name)] or list(filled)
    if len(tables) > 1:
        raise PipelineError(
            f"{where} has tables on several sheets ({', '.join(tables)}). Name one as the source's `sheet` in "
            "pipeline.yaml, or hide the others."
        )
    if len(filled) > 1:
        log.warning("%s: only the sheet %r was read; the others hold notes.", where, tables[0])
    return filled[tables[0]] if tables else []
