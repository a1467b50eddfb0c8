"""How much the reader takes, so that a runaway export is refused before it fills the memory."""

from em_pipeline.core.errors import PipelineError

MAX_BYTES = 5_000_000_000  # after decompression
MAX_LINES = 50_000_000
MAX_LINE_BYTES = 16_000_000
MAX_COLUMNS = 1_500  # PostgreSQL, where results may be published, stops at 1,600
MAX_CELLS = 500_000_000  # even a blank takes memory
MAX_CELL_LENGTH = 1_000_000


def check_size(size: int, where: str) -> None:
    if size > MAX_BYTES:
        raise PipelineError(f"{where} holds more than the limit of {MAX_BYTES:,} bytes, uncompressed. Split it.")


def check_lines(count: int, where: str) -> None:
    if count > MAX_LINES:
        raise PipelineError(f"{where} has more than the limit of {MAX_LINES:,} lines. Split it.")


def check_shape(rows: int, columns: int, where: str) -> None:
    if columns > MAX_COLUMNS:
        raise PipelineError(f"{where} has more than the limit of {MAX_COLUMNS:,} columns. Keep only those that matter.")
    if rows * columns > MAX_CELLS:
        raise PipelineError(f"{where} has more than the limit of {MAX_CELLS:,} cells. Split it, or drop columns.")


def long_line(place: str) -> PipelineError:
    return PipelineError(f"{place}: the line is longer than the limit of {MAX_LINE_BYTES:,} bytes.")


def long_cell(place: str) -> PipelineError:
    return PipelineError(
        f"{place}: a cell is longer than the limit of {MAX_CELL_LENGTH:,} characters. "
        "Shorten it, or look for a quote that is never closed."
    )
