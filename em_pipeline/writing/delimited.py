"""CSV from Arrow's kernels. Arrow's own writer quotes every text; this quotes only the cells that need it."""

from collections.abc import Iterator, Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from em_pipeline.reading.values import TEXT, series_text

BATCH_ROWS = 200_000
NOTHING, QUOTE, COMMA, LINE_END = (pa.scalar(text, TEXT) for text in ("", '"', ",", "\n"))


def text_batches(frame: pd.DataFrame) -> Iterator[list[pa.Array]]:
    """The frame's columns as text, a bounded number of rows at a time."""
    for start in range(0, len(frame), BATCH_ROWS):
        columns = [series_text(column) for _, column in frame.iloc[start : start + BATCH_ROWS].items()]
        yield [column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column for column in columns]


def csv_lines(columns: Sequence[pa.Array]) -> pa.Buffer:
    # Alone on its line, an unquoted blank would be no row at all.
    cells = [_quoted(column, always=len(columns) == 1) for column in columns]
    cells[-1] = pc.binary_join_element_wise(cells[-1], LINE_END, NOTHING)
    return _joined(pc.binary_join_element_wise(*cells, COMMA))


def _joined(texts: pa.Array) -> pa.Buffer:
    return pc.binary_join(pa.LargeListArray.from_arrays([0, len(texts)], texts), NOTHING)[0].as_buffer()


def _quoted(column: pa.Array, always: bool) -> pa.Array:
    # Semicolons and tabs too: a spreadsheet may be set to split on them.
    special = b'",;\t\r\n'
    content = _joined(column).to_pybytes()
    if not always and not any(byte in content for byte in special):
        return column
    quoted = pc.binary_join_element_wise(QUOTE, pc.replace_substring(column, '"', '""'), QUOTE, NOTHING)
    return quoted if always else pc.if_else(pc.match_substring_regex(column, f"[{special.decode()}]"), quoted, column)
