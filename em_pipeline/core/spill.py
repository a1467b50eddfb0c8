"""Keeping a run's intermediate results out of memory, in a file that has no name and so cannot be left behind."""

import mmap
import os
import pickle
import tempfile
import threading
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Columns = dict[str, np.ndarray]

_ALIGNMENT = 64  # bytes, as Arrow and vector instructions like it
_LEAST_MAPPED = 4_000_000  # bytes. Each mapping holds a descriptor, and one task may read thousands of small values


def _padded(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


class SpillFile:
    """Any thread may add to it. Its space is freed once none of its values is wanted."""

    def __init__(self, folder: Path | None) -> None:
        self.handle = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self.handle.close)
        self._end, self._lock = 0, threading.Lock()

    def add(self, value: object) -> "Spilled":
        """Only the value's arrays go to the file. The few bytes that describe it never leave the process."""
        buffers: list[pickle.PickleBuffer] = []
        description = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        spans, size = [], 0
        for buffer in buffers:
            spans.append(slice(size, size + buffer.raw().nbytes))
            size = _padded(spans[-1].stop, _ALIGNMENT)
        with self._lock:
            start = self._end
            self._end += _padded(size, mmap.ALLOCATIONGRANULARITY)
        for buffer, span in zip(buffers, spans, strict=True):
            self._write(buffer.raw(), start + span.start)
        return Spilled(self, start, description, spans)

    def _write(self, content: memoryview, offset: int) -> None:
        while content:
            written = os.pwrite(self.handle.fileno(), content, offset)
            content, offset = content[written:], offset + written


@dataclass(frozen=True)
class Spilled:
    file: SpillFile
    start: int
    description: bytes
    spans: list[slice]  # of each array, from the start

    def read(self) -> Any:
        """Large arrays are mapped, so only what is used of them is read, and only for as long as they are held."""
        size, file = max((span.stop for span in self.spans if span.stop > span.start), default=0), self.file.handle
        if size > _LEAST_MAPPED:
            content = memoryview(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY, offset=self.start))
        else:
            os.preadv(file.fileno(), [content := memoryview(bytearray(size))], self.start)
        return pickle.loads(self.description, buffers=[content[span] for span in self.spans])
