"""CSV from Arrow's kernels. Arrow's own writer quotes every text; this quotes only the cells that need it."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from em_pipeline.reading.values import TEXT, series_text, text_bytes

BATCH_ROWS = 200_000
SPECIAL = b'",;\t\r\n'  # semicolons and tabs too: a spreadsheet may be set to split on them
NOTHING, QUOTE, COMMA, LINE_END = (pa.scalar(text, TEXT) for text in ("", '"', ",", "\n"))


def text_batches(frame: pd.DataFrame) -> Iterator[list[pa.Array]]:
    """The frame's columns as text, a bounded number of rows at a time."""
    for start in range(0, len(frame), BATCH_ROWS):
        columns = [series_text(column) for _, column in frame.iloc[start : start + BATCH_ROWS].items()]
        yield [column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column for column in columns]


def csv_lines(columns: Sequence[pa.Array]) -> pa.Buffer:
    # Alone on its line, an unquoted blank would be no row at all.
    cells = [_quoted(column, always=len(columns) == 1) for column in columns]
    lines = pa.concat_arrays([pc.binary_join_element_wise(*cells, COMMA), pa.array([""], TEXT)])
    return pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), LINE_END)[0].as_buffer()


def _quoted(column: pa.Array, always: bool) -> pa.Array:
    needs_quotes = np.full(len(column), always)
    content, bounds = text_bytes(column)
    searchable = content.tobytes()
    for byte in SPECIAL:
        if byte in searchable:
            needs_quotes[bounds.searchsorted(np.flatnonzero(content == byte), "right") - 1] = True
    if not needs_quotes.any():
        return column
    escaped = pc.replace_substring(column.filter(needs_quotes), '"', '""')
    return pc.replace_with_mask(column, needs_quotes, pc.binary_join_element_wise(QUOTE, escaped, QUOTE, NOTHING))
