"""Row-wise arithmetic on large sparse matrices, without the copies that scipy would make."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from em_pipeline.core.pairs import Positions
from em_pipeline.core.sharding import slices
from em_pipeline.core.threads import on_cores

Floats = NDArray[np.float32]

ROWS_AT_ONCE = 1 << 14


def rows_of(matrix: csr_array) -> NDArray[np.int32]:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def with_data(matrix: csr_array, data: np.ndarray) -> csr_array:
    return csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def pattern(matrix: csr_array, kind: type = np.float32) -> csr_array:
    return with_data(matrix, np.ones(matrix.nnz, kind))


def rows_in(matrix: csr_array, rows: slice) -> csr_array:
    """Not to be changed, since all the rows are the matrix itself."""
    return matrix if rows == slice(0, matrix.shape[0]) else matrix[rows]


def row_sums(matrix: csr_array, data: np.ndarray) -> Floats:
    sums = np.zeros(matrix.shape[0], np.float32)
    filled = np.flatnonzero(np.diff(matrix.indptr))
    sums[filled] = np.add.reduceat(data, matrix.indptr[filled], dtype=np.float32)
    return sums


def row_maxima(matrix: csr_array, data: np.ndarray) -> np.ndarray:
    return np.maximum.reduceat(np.append(data, data.dtype.type(0)), matrix.indptr[:-1]) * (np.diff(matrix.indptr) > 0)


def incidence(lists: pa.Array) -> tuple[csr_array, pa.Array]:
    """How often each list holds each distinct item, and those items."""
    items = pc.dictionary_encode(lists.flatten())
    ends = np.cumsum(pc.list_value_length(lists).to_numpy(), dtype=np.int32)
    entries = (np.ones(len(items), np.float32), items.indices.to_numpy().copy(), np.insert(ends, 0, 0))
    matrix = csr_array(entries, shape=(len(lists), len(items.dictionary)))
    matrix.sum_duplicates()
    return matrix, items.dictionary


def stacked(block_of: Callable[[slice], csr_array], count: int, most_entries: int) -> csr_array:
    """A large matrix from its blocks of rows, which are made on all cores and never held beside it."""
    blocks = slices(count, ROWS_AT_ONCE)
    if len(blocks) == 1:
        return block_of(blocks[0])
    ends = np.zeros(count + 1, np.int32 if most_entries < 2**31 else np.int64)
    for rows, block in zip(blocks, on_cores(block_of, blocks), strict=True):
        if not rows.start:  # memory that is never written to costs nothing
            data, indices = np.empty(most_entries, block.dtype), np.empty(most_entries, ends.dtype)
        start = ends[rows.start]
        ends[rows.start : rows.stop + 1] = start + block.indptr
        data[start : ends[rows.stop]], indices[start : ends[rows.stop]] = block.data, block.indices
    return csr_array((data[: ends[-1]], indices[: ends[-1]], ends), shape=(count, block.shape[1]))


def holders(matrix: csr_array, rows: Positions) -> NDArray[np.int64]:
    """How many of the rows have an entry in each column."""
    frequency = np.zeros(matrix.shape[1], np.int64)
    is_counted = np.zeros(matrix.shape[0], bool)
    is_counted[rows] = True
    for some in slices(matrix.shape[0], ROWS_AT_ONCE):
        ends = matrix.indptr[some.start : some.stop + 1]
        np.add.at(frequency, matrix.indices[ends[0] : ends[-1]][is_counted[some].repeat(np.diff(ends))], 1)
    return frequency


def summed_rows(spread: csr_array, weights: csr_array) -> csr_array:
    """`spread` has a row for each entry of `weights`. Weighs them, and adds up those of each row of `weights`."""
    data = spread.data * np.repeat(weights.data, np.diff(spread.indptr))
    total = csr_array((data, spread.indices, spread.indptr[weights.indptr]), (weights.shape[0], spread.shape[1]))
    total.sum_duplicates()
    return total


def product(rows: csr_array, terms: csr_array) -> csr_array:
    """`rows @ terms`, with sorted indices. Scipy's own product pays for every column, which small blocks cannot."""
    return summed_rows(terms[rows.indices], rows)
