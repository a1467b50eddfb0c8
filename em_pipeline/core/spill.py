"""Keeping shards of columns out of memory, in a temporary file that has no name and so cannot be left behind."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import safetensors.numpy

Columns = dict[str, np.ndarray]


class _File:
    def __init__(self) -> None:
        self.handle = tempfile.TemporaryFile()  # noqa: SIM115 (it is open for as long as any of its shards is wanted)
        weakref.finalize(self, self.handle.close)


@dataclass(frozen=True)
class Spilled:
    file: _File
    start: int
    size: int
    names: list[str]  # the format does not keep their order

    def read(self) -> Columns:
        columns = safetensors.numpy.load(os.pread(self.file.handle.fileno(), self.size, self.start))
        return {name: columns[name] for name in self.names}


def spilled(shards: Iterable[Columns]) -> Iterator[Spilled]:
    file = _File()
    for columns in shards:
        start = file.handle.tell()
        content = safetensors.numpy.save({name: np.ascontiguousarray(values) for name, values in columns.items()})
        file.handle.write(content)
        file.handle.flush()
        yield Spilled(file, start, len(content), list(columns))
