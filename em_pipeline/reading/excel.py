"""The sheets of an xlsx or xls workbook, as rows of text.

openpyxl and xlrd are used because they tell a cell's number format, which is all that makes 7 the postcode 00007.
"""

import io
import re
import struct
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache, partial
from typing import Any, NamedTuple

import openpyxl
import xlrd
from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel
from openpyxl.utils.escape import unescape

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading import limits
from em_pipeline.reading.header import Row
from em_pipeline.reading.values import value_text

# Strict OOXML is the usual kind under other namespaces, and openpyxl knows only the usual ones.
STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(spreadsheetml|drawingml|officeDocument)/")
TRANSITIONAL = rb"http://schemas.openxmlformats.org/\1/2006/"
ZERO_PADDED = re.compile("00+")
DAMAGE = (
    *(zipfile.BadZipFile, xlrd.XLRDError, xlrd.compdoc.CompDocError, struct.error),
    *(LookupError, TypeError, ValueError, SyntaxError, AssertionError),
)


class Sheet(NamedTuple):
    name: str
    is_visible: bool
    rows: Callable[[], list[Row]]  # without the empty ones


def xlsx_sheets(content: bytes, where: str) -> list[Sheet]:
    @cache
    def book(saved_values: bool) -> Any:
        loaded = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=saved_values)
        loaded._date_formats = set()  # it would make #VALUE! of a number that is too large for a date
        return loaded

    def rows(name: str) -> list[Row]:
        formulas: set[str] = set()
        with _readable(where, "xlsx"):
            found = _filled(_xlsx_texts(book(False), name, formulas, where), where)
            return _filled(_xlsx_texts(book(True), name, formulas, where), where) if formulas else found

    with _readable(where, "xlsx"):
        content = _transitional(content, where)
        sheets = book(False).worksheets
    return [Sheet(sheet.title, sheet.sheet_state == "visible", partial(rows, sheet.title)) for sheet in sheets]


def xls_sheets(content: bytes, where: str) -> list[Sheet]:
    def rows(sheet: Any) -> list[Row]:
        with _readable(where, "xls"):
            return _filled(([_xls_text(cell, book) for cell in cells] for cells in sheet.get_rows()), where)

    with _readable(where, "xls"):
        book = xlrd.open_workbook(file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO())
    return [Sheet(sheet.name, not sheet.visibility, partial(rows, sheet)) for sheet in book.sheets()]


@contextmanager
def _readable(where: str, kind: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            yield
    except DAMAGE:
        raise PipelineError(
            f"{where} is not a readable {kind} workbook: it is damaged, has a password, or is in another format."
        ) from None


def _transitional(content: bytes, where: str) -> bytes:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        limits.check_size(sum(member.file_size for member in archive.infolist()), where)
        if not STRICT.search(archive.read("_rels/.rels")):
            return content
        with zipfile.ZipFile(converted := io.BytesIO(), "w") as copy:
            for name in archive.namelist():
                copy.writestr(name, STRICT.sub(TRANSITIONAL, archive.read(name)))
    return converted.getvalue()


def _xlsx_texts(book: Any, name: str, formulas: set[str], where: str) -> Iterator[list[str]]:
    """A book shows either its formulas, whose places are added to `formulas`, or the values saved for them."""

    def text(cell: Any) -> str:
        if cell.data_type == "f":
            formulas.add(cell.coordinate)
            return ""
        if cell.value is None and cell.data_type == "n" and getattr(cell, "coordinate", None) in formulas:
            raise PipelineError(
                f"{where}, sheet {name!r}, cell {cell.coordinate}: no value was saved for its formula. Open the "
                "workbook in a spreadsheet, and save it."
            )
        if isinstance(cell.value, str):
            return unescape(cell.value)
        return _shown(cell.value, cell.number_format, book.epoch)

    sheet = book[name]
    sheet.reset_dimensions()  # some programs declare too few rows, and the rest would go unread
    return (list(map(text, cells)) for cells in sheet.iter_rows())


def _xls_text(cell: Any, book: Any) -> str:
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return value_text(bool(cell.value))
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return xlrd.error_text_from_code[cell.value]
    key = book.xf_list[cell.xf_index].format_key
    # The date formats of East Asian locales are known only by their number.
    unnamed = BUILTIN_FORMATS[22] if cell.ctype == xlrd.XL_CELL_DATE else ""
    return _shown(cell.value, book.format_map[key].format_str or unnamed, MAC_EPOCH if book.datemode else WINDOWS_EPOCH)


def _shown(value: Any, number_format: str, epoch: datetime) -> str:
    if type(value) not in (int, float):
        return value_text(value)
    if _is_date(number_format):
        with suppress(OverflowError, ValueError):  # too large for a date, so a number after all
            return value_text(from_excel(value, epoch, timedelta=is_timedelta_format(number_format)))
    text = value_text(value)
    return text.zfill(len(number_format)) if text.isdigit() and ZERO_PADDED.fullmatch(number_format) else text


_is_date = cache(is_date_format)


def _filled(lines: Iterable[list[str]], where: str) -> list[Row]:
    rows, width = [], 0
    for line, texts in enumerate(lines, start=1):
        while texts and not texts[-1].strip():
            texts.pop()
        if texts:
            rows.append(Row(line, texts))
            width = max(width, len(texts))
            limits.check_shape(len(rows), width, where)
    return rows
