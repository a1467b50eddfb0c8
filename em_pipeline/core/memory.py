"""How much memory there is, and handing what was freed back to the system between the steps of a run."""

import ctypes
import mmap
from pathlib import Path
from weakref import WeakValueDictionary

import psutil
import pyarrow as pa

CONTAINER_LIMITS = [Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")]
_C_LIBRARY = ctypes.CDLL(None)
_mapped_files = WeakValueDictionary[int, pa.Buffer]()  # by address


def memory_of_the_machine() -> int:
    """In bytes, within a container's limit."""
    limits = [file.read_text("ascii").strip() for file in CONTAINER_LIMITS if file.exists()]
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit != "max")])


def mapped(file: Path) -> pa.Buffer:
    """Only what is read of it takes memory, and while the buffer is held only until the next `release_files`."""
    with pa.memory_map(str(file)) as source:
        content = source.read_buffer()
    _mapped_files[content.address] = content
    return content


def release_memory() -> None:
    """Arrow's allocator and numpy's each keep what was freed for their own later use, which the other cannot share."""
    pa.default_memory_pool().release_unused()
    if trim := getattr(_C_LIBRARY, "malloc_trim", None):  # only glibc has it
        trim(0)
    release_files()


def release_files() -> None:
    """The pages stay in the system's cache for as long as it has room."""
    for reference in _mapped_files.valuerefs():
        if (content := reference()) is not None:
            _C_LIBRARY.madvise(ctypes.c_void_p(content.address), ctypes.c_size_t(content.size), mmap.MADV_DONTNEED)
