"""Running a heavy stage in pieces: on this machine's cores, or on a Dask cluster.

The pieces, and the function that works on them, are the same in both cases, and so is the result. The function, with
the model or index that it holds, goes to each worker once. Dask repeats the pieces of a worker that dies.
"""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import numpy as np

from em_pipeline.errors import PipelineError
from em_pipeline.progress import progress

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
PAIRS_OF_A_SHARD = 1 << 14
SECONDS_TO_CONNECT = 20

Columns = dict[str, np.ndarray]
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


def _call(work: Callable[..., Part], *shard: Any) -> Part:
    return work(*shard)


def _remotely(client: Any, work: Callable[..., Part], shards: list[list[Any]]) -> Iterator[Part]:
    with warnings.catch_warnings():
        # Scattering, as the warning advises, would leave no copy to recover from when workers die.
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = client.submit(lambda: work, key=f"model-{os.urandom(8).hex()}")
        waiting = [client.submit(_call, shared, *shard, pure=False) for shard in reversed(shards)][::-1]
    while waiting:
        yield waiting.pop(0).result()  # dropping the future frees the worker's copy


def each_shard(
    work: Callable[..., Part], arrays: Sequence[Any], size: int, description: str, threads: int = CORES
) -> Iterator[Part]:
    """Calls `work` on consecutive slices of the arrays, at least once, and yields its results in order."""
    shards = [[array[start : start + size] for array in arrays] for start in range(0, max(len(arrays[0]), 1), size)]
    if (connect := _cluster.get()) and len(arrays[0]):
        yield from progress(_remotely(connect(), work, shards), description, len(shards))
    elif len(shards) == 1:
        yield work(*shards[0])
    else:
        pool = ThreadPoolExecutor(threads)
        try:
            yield from progress(pool.map(lambda shard: work(*shard), shards), description, len(shards))
        finally:
            pool.shutdown(cancel_futures=True)


def in_shards(
    work: Callable[..., Columns],
    arrays: Sequence[Any],
    description: str,
    size: int = PAIRS_OF_A_SHARD,
    threads: int = CORES,
) -> Columns:
    """For work that gives a row for each row of the arrays: joins the columns as they come."""
    joined: Columns = {}
    for number, part in enumerate(each_shard(work, arrays, size, description, threads)):
        if len(arrays[0]) <= size:
            joined = part
            continue
        for name, values in part.items():
            if name not in joined:
                joined[name] = np.empty((len(arrays[0]), *values.shape[1:]), values.dtype)
            joined[name][number * size : (number + 1) * size] = values
    return joined
