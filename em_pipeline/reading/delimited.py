"""CSV and its kin, with whichever separator.

Arrow reads a regular file. It forgives broken quotes, swallowing rows as it does, and cannot name a line, so any
other file goes through Python's strict reader, which reads it or says where it is wrong.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading import limits
from em_pipeline.reading.header import HEAD_ROWS, Row, find_header
from em_pipeline.reading.layout import columns_of, table_under
from em_pipeline.reading.values import TEXT

SEPARATORS = ",\t;|"
LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
Body = tuple[list[pa.Array], np.ndarray]  # the columns below the header, and each row's line


def read_delimited(text: str, where: str, usual_separator: str) -> pd.DataFrame:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_LENGTH))
    if declared := re.match(r'"?sep=([ -~\t])"?(?=[\r\n])', text):  # a line for Excel
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = _separator(text, usual_separator)
    head = _head(text, separator)
    if not head and text.strip(f'{separator}" \t\r\n'):
        raise limits.long_cell(f"{where}, first row")
    header = find_header(head, where)
    limits.check_shape(text.count("\n") or text.count("\r"), len(header.cells), where)
    # "id, name, city": the space belongs to the separator.
    spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:] if cell)
    body = None if spaced else _regular_body(text, separator, header)
    if body is None:
        header, body = _checked_body(text, separator, header.line, spaced, where)
    return table_under(header, *body, where)


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in LINE.finditer(text))


def _head(text: str, separator: str) -> list[Row]:
    reader, head, line = csv.reader(_lines(text), delimiter=separator), [], 1
    with suppress(csv.Error):  # met again, and reported, with the body
        for cells in reader:
            if any(map(str.strip, cells)):
                head.append(Row(line, cells))
            line = reader.line_num + 1
            if len(head) == HEAD_ROWS or len(cells) > limits.MAX_COLUMNS:
                break
    return head


def _separator(text: str, usual: str) -> str:
    """The one that cuts the most rows into the same number of cells."""

    def fit(separator: str) -> tuple[float, int]:
        widths = [len(row.cells) for row in _head(text, separator)]
        if 2 * widths.count(1) > len(widths) and widths[0] == widths[-1] == 1:
            return 0, 0
        return max(
            ((rows / len(widths), width) for width, rows in Counter(widths).items() if width > 1), default=(0, 0)
        )

    return max([usual, *SEPARATORS.replace(usual, "")], key=fit)


def _regular_body(text: str, separator: str, header: Row) -> Body | None:
    first_line = header.line + 1 + sum(len(re.findall(r"\r\n?|\n", cell)) for cell in header.cells)
    start = sum(map(len, islice(_lines(text), first_line - 1)))
    body = pa.array([text[start:]], TEXT)
    quoted = text.find('"', start) >= 0
    if quoted:
        ends = rf"\x{ord(separator):02x}\r\n"
        cell = rf'(?:"(?:[^"]|"")*"|[^"{ends}][^{ends}]*|)'
        if not pc.match_substring_regex(body.cast(pa.large_binary()), rf"\A{cell}(?:[{ends}]{cell})*\z")[0].as_py():
            return None
    names = [str(number) for number in range(len(header.cells))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body[0].as_buffer()),
            pyarrow.csv.ReadOptions(column_names=names, block_size=limits.MAX_LINE_BYTES),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    heights = np.ones(len(table), dtype=np.int64)
    if quoted and ("\r" in text or text.count("\n", start, -1) >= len(table)):
        for column in table.columns:
            heights += pc.count_substring_regex(column, r"\r\n?|\n").to_numpy()
    return table.columns, first_line + np.cumsum(heights) - heights


def _checked_body(text: str, separator: str, header_line: int, spaced: bool, where: str) -> tuple[Row, Body]:
    lines = islice(_lines(text), header_line - 1, None)
    # Many programs write TSV with no quoting, where a quote is a character like any other.
    unquoted = separator == "\t" and not re.search(r'(?m)(^|\t)("[^"]*")+(\t|\r?$)', text)
    reader = csv.reader(
        lines, delimiter=separator, quotechar=None if unquoted else '"', skipinitialspace=spaced, strict=True
    )
    rows, numbers, line = [], [], header_line
    try:
        for cells in reader:
            if "".join(cells).strip() or line == header_line:
                rows.append(cells)
                numbers.append(line)
            line = header_line + reader.line_num
    except csv.Error as error:
        if "limit" in str(error):
            raise limits.long_cell(f"{where}, line {line}") from None
        raise PipelineError(
            f"{where}, line {line}: a quoted cell is never closed, or has text after its closing quote. "
            'Write a quote inside a cell as "", and check that the file is complete.'
        ) from None
    header, rows, numbers = Row(header_line, rows[0]), rows[1:], numbers[1:]
    _check_widths(header, rows, numbers, where)
    return header, (columns_of(rows, len(header.cells)), np.array(numbers))


def _check_widths(header: Row, rows: list[list[str]], lines: list[int], where: str) -> None:
    """A ragged row is refused: nothing says which of its cells moved. A separator that ends every line is harmless."""
    named = max((number for number, name in enumerate(header.cells, start=1) if name.strip()), default=0)
    width = len(header.cells)
    if len(set(map(len, rows))) == 1 and len(rows[0]) >= named and not any("".join(row[width:]) for row in rows):
        limits.check_shape(len(rows), len(rows[0]), where)
        return
    for line, row in zip(lines, rows, strict=True):
        if not named <= len(row) <= width:
            cure = (
                "Put quotes around a cell that holds the separator."
                if len(row) > width
                else "Add the missing cells or remove the line, and check that the file is complete."
            )
            raise PipelineError(
                f"{where}, line {line}: the header (line {header.line}) has {width} cells "
                f"but this row has {len(row)}. {cure}"
            )
