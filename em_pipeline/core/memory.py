"""Handing freed memory back to the system between the steps of a run."""

import ctypes

import pyarrow as pa


def release_memory() -> None:
    """Arrow's allocator and numpy's each keep what was freed for their own later use, which the other cannot share."""
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # only glibc has it
        trim(0)
