"""Running a heavy stage in pieces: on this machine's cores, or on a Dask cluster.

The pieces, and the function that works on them, are the same in both cases, and so is the result. The function, with
the model or index that it holds, goes to each worker once. Dask repeats the pieces of a worker that dies.
"""

import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from em_pipeline.core.errors import PipelineError
from em_pipeline.core.progress import progress
from em_pipeline.core.spill import Columns, Spilled, spilled

CORES = cpu_count()  # within a container's quota
PAIRS_OF_A_SHARD = 1 << 14
WORDS_OF_A_SHARD = 1 << 19  # on one side of its pairs
PAIRS_IN_MEMORY = 1 << 18
SECONDS_TO_CONNECT = 20
SECONDS_BETWEEN_LOOKS = 5  # at whether any worker is left
SECONDS_WITHOUT_WORKERS = 60  # time for one to be started again

Part = TypeVar("Part")

_cluster: ContextVar[Callable[[], Any] | None] = ContextVar("cluster", default=None)


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Sends the shards of the block to the Dask scheduler at this address. Connects only if there are any."""
    with ExitStack() as stack:
        connect = cache(lambda: stack.enter_context(_connected(address))) if address else None
        stack.callback(_cluster.reset, _cluster.set(connect))
        yield


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise PipelineError("`dask_scheduler` needs Dask: install em-pipeline with its `dask` extra.") from None
    with ExitStack() as stack:
        try:
            client = stack.enter_context(Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False))
            client.wait_for_workers(1, timeout=SECONDS_TO_CONNECT)
        except (OSError, ValueError):
            raise PipelineError(
                f"No Dask scheduler with a worker answers at {address}. Start one, or take `dask_scheduler` out of "
                "pipeline.yaml."
            ) from None
        try:
            yield client
        except KilledWorker:
            raise PipelineError(f"The Dask workers of {address} keep dying. Give them more memory.") from None
        except CancelledError:
            raise PipelineError(f"The work on Dask was cancelled, or {address} has stopped. Run again.") from None


def _call(work: Callable[..., Part], *shard: Any) -> Part:
    return work(*shard)


def _submitted(client: Any, work: Callable[..., Any], shards: list[list[Any]]) -> list[Any]:
    with warnings.catch_warnings():
        # Scattering, as the warning advises, would leave no copy to recover from when workers die.
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = client.submit(lambda: work, key=f"model-{os.urandom(8).hex()}")
        return [client.submit(_call, shared, *shard, pure=False) for shard in shards]


def _gathered(client: Any, futures: list[Any]) -> Iterator[Any]:
    while futures:
        _wait_for(client, futures[0])
        yield futures.pop(0).result()  # dropping the future frees the worker's copy


def _wait_for(client: Any, future: Any) -> None:
    """Dask itself would wait for ever for a worker to come."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(SECONDS_BETWEEN_LOOKS)
        try:
            if not future.done():
                client.wait_for_workers(1, timeout=SECONDS_WITHOUT_WORKERS)
        except OSError:
            raise PipelineError("The Dask cluster has no worker left. Start one, and run again.") from None


@cache
def _matrix_libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def on_cores(work: Callable[[Any], Part], items: Sequence[Any], threads: int = CORES) -> Iterator[Part]:
    """`map` on this machine's cores. It runs only a little ahead of its reader, so that results cannot pile up."""
    if threads < 2 or len(items) < 2:
        yield from map(work, items)
        return
    # On threads of their own, matrix products would crowd the cores, and round otherwise than on a Dask worker.
    with _matrix_libraries().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        started = deque(pool.submit(work, item) for item in items[: threads + 1])
        for item in items[threads + 1 :]:
            done = started.popleft().result()
            started.append(pool.submit(work, item))
            yield done
        while started:
            yield started.popleft().result()


def slices(count: int, size: int) -> list[slice]:
    """At least one, so that work on no rows still gives its empty columns."""
    return [slice(start, min(start + size, count)) for start in range(0, max(count, 1), size)]


def pairs_of_a_shard(word_counts: np.ndarray) -> int:
    """Fewer where the records are long, since the work's memory follows their words."""
    usual = max(word_counts.sum() / max(len(word_counts), 1), 1)
    return int(np.clip(WORDS_OF_A_SHARD / usual, 1, PAIRS_OF_A_SHARD))


def _cut(arrays: Sequence[Any], size: int) -> list[list[Any]]:
    return [[array[rows] for array in arrays] for rows in slices(len(arrays[0]), size)]


def _client_for(arrays: Sequence[Any]) -> Any:
    connect = _cluster.get()
    return connect() if connect and len(arrays[0]) else None


def _each(
    client: Any, work: Callable[..., Part], shards: list[list[Any]], description: str, threads: int = CORES
) -> Iterable[Part]:
    if client:
        parts = _gathered(client, _submitted(client, work, shards))
    elif len(shards) == 1 and threads > 1:
        with _matrix_libraries().limit(limits=1):  # as in `on_cores`
            parts = iter([work(*shards[0])])
    else:
        parts = on_cores(lambda shard: work(*shard), shards, threads)
    return progress(parts, description, len(shards)) if len(shards) > 1 else parts


def _joined(parts: Iterable[Columns], count: int) -> Columns:
    """Copies each part into place as it comes."""
    joined: Columns = {}
    start = 0
    for part in parts:
        length = len(next(iter(part.values())))
        for name, values in part.items():
            if name not in joined:
                joined[name] = np.empty((count, *values.shape[1:]), values.dtype)
            joined[name][start : start + length] = values
        start += length
    return joined


def each_shard(
    work: Callable[..., Part], arrays: Sequence[Any], size: int, description: str, threads: int = CORES
) -> Iterable[Part]:
    """Calls `work` on consecutive slices of the arrays, at least once, and yields its results in order."""
    return _each(_client_for(arrays), work, _cut(arrays, size), description, threads)


def in_shards(
    work: Callable[..., Columns],
    arrays: Sequence[Any],
    description: str,
    size: int = PAIRS_OF_A_SHARD,
    threads: int = CORES,
) -> Columns:
    """For work that gives a row for each row of the arrays."""
    return _joined(each_shard(work, arrays, size, description, threads), len(arrays[0]))


class Held:
    """Columns too many to gather. Each shard of them stays on the worker that made it, or else in a temporary file,
    and later work is taken to it."""

    def __init__(
        self, work: Callable[..., Columns], arrays: Sequence[Any], description: str, size: int = PAIRS_OF_A_SHARD
    ) -> None:
        self._count, self._size, self._client = len(arrays[0]), size, _client_for(arrays)
        shards = _cut(arrays, size)
        if self._client:
            self._shards = _submitted(self._client, work, shards)
        else:
            parts = _each(None, work, shards, description)
            self._shards = list(parts if self._count <= PAIRS_IN_MEMORY else spilled(parts))

    def _each(self, work: Callable[..., Columns], arrays: Sequence[Any], description: str) -> Iterable[Columns]:
        def on_shard(held: Columns | Spilled, *rest: Any) -> Columns:
            return work(held.read() if isinstance(held, Spilled) else held, *rest)

        rows = slices(self._count, self._size)
        shards = [[held, *(array[some] for array in arrays)] for held, some in zip(self._shards, rows, strict=True)]
        return _each(self._client, on_shard, shards, description)

    def map(self, work: Callable[..., Columns], arrays: Sequence[Any], description: str) -> Columns:
        """As `in_shards`, with each shard of the held columns as the first argument of `work`."""
        return _joined(self._each(work, arrays, description), self._count)

    def sample(self, rows: np.ndarray, work: Callable[..., Columns] = dict, arrays: Sequence[Any] = ()) -> Columns:
        """As `map`, for only the rows of a mask."""

        def on_rows(held: Columns, rows: np.ndarray, *rest: np.ndarray) -> Columns:
            return work({name: values[rows] for name, values in held.items()}, *(array[rows] for array in rest))

        return _joined(self._each(on_rows, [rows, *arrays], "Sampling pairs"), int(rows.sum()))
