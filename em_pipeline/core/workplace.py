"""What a run has to work with. The algorithms ask for it here, so that it need not be passed down through them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from em_pipeline.core.cluster import Cluster
from em_pipeline.core.threads import CORES

# These measure records by their text.
MOST_WHOLE_BYTES = 64_000_000
MOST_SEGMENT_BYTES = 16_000_000
_MEMORY_OF_A_BYTE = 15  # while it is worked on
_SHARE_FOR_SEGMENTS = 0.25  # of the memory. The rest is for what is known of every record and pair


@dataclass(frozen=True)
class Workplace:
    cluster: Cluster | None = None
    folder: Path | None = None  # on the disk that takes what is spilled. Default: the system's temporary one
    whole_bytes: int = MOST_WHOLE_BYTES  # more records than this are worked on in segments
    segment_bytes: int = MOST_SEGMENT_BYTES
    threads: int = CORES

    @classmethod
    def within(cls, memory: int, cluster: Cluster | None, folder: Path) -> Self:
        """With little memory, fewer segments are worked on at once, and then smaller ones."""
        at_once = int(_SHARE_FOR_SEGMENTS * memory / _MEMORY_OF_A_BYTE)
        segment_bytes = min(at_once // 2, MOST_SEGMENT_BYTES)
        return cls(cluster, folder, min(2 * at_once, MOST_WHOLE_BYTES), segment_bytes, at_once // segment_bytes)

    def segment_size(self, record_count: int, text_bytes: int) -> int:
        """In records."""
        segments = 1 if text_bytes <= self.whole_bytes else -(-text_bytes // self.segment_bytes)
        return max(-(-record_count // segments), 1)


_workplace = ContextVar("workplace", default=Workplace())  # noqa: B039 (it is frozen)


def workplace() -> Workplace:
    return _workplace.get()


@contextmanager
def working_in(place: Workplace) -> Iterator[None]:
    before = _workplace.set(place)
    try:
        yield
    finally:
        _workplace.reset(before)
