"""An xlsx workbook in which text is typed as text, so that nothing runs and no id is taken for a number."""

import re
from typing import Any, BinaryIO

import openpyxl
import pandas as pd
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.values import series_text

MAX_ROWS = 1_048_575
MAX_CELL_LENGTH = 32_767
# What XML cannot hold is written as _x000B_, so text of that very form needs its underscore escaped.
NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_workbook(frame: pd.DataFrame, file: BinaryIO, where: str) -> None:
    if len(frame) > MAX_ROWS:
        raise PipelineError(f"{where}: a sheet holds at most {MAX_ROWS:,} rows. Write a .csv file instead.")
    columns = [[_escaped(str(name)), *_values(column)] for name, column in frame.items()]
    widths = [max(len(str(value)) for value in column) for column in columns]
    if max(widths) > MAX_CELL_LENGTH:
        raise PipelineError(f"{where}: a cell holds at most {MAX_CELL_LENGTH:,} characters. Write a .csv file instead.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")
    sheet.freeze_panes = "A2"
    for number, width in enumerate(widths, start=1):
        sheet.column_dimensions[get_column_letter(number)].width = min(width + 3, 50)
    for number, row in enumerate(zip(*columns, strict=True)):
        sheet.append([_cell(sheet, value, bold=number == 0) for value in row])
    book.save(file)


def _values(column: pd.Series) -> list[Any]:
    # A spreadsheet keeps 15 digits of a number.
    if column.dtype.kind in "iuf" and not (column.abs() >= 1e15).any():
        return [None if pd.isna(value) else value for value in column.tolist()]
    return [_escaped(text) or None for text in series_text(column).to_pylist()]


def _escaped(text: str) -> str:
    return NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def _cell(sheet: Any, value: Any, bold: bool) -> Any:
    if not isinstance(value, str):
        return value
    cell = WriteOnlyCell(sheet, value)
    cell.data_type, cell.number_format = "s", "@"  # the format keeps it text when someone edits the cell
    if bold:
        cell.font = Font(bold=True)
    return cell
