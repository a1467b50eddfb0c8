"""Work on this machine's cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache, partial
from itertools import chain, islice
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

CORES = cpu_count()  # within a container's quota

Part = TypeVar("Part")

_is_in_a_pool = ContextVar("is_in_a_pool", default=False)


@cache
def _matrix_libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def one_thread_a_product() -> AbstractContextManager[object]:
    """On threads of their own, matrix products would crowd the cores, and round otherwise than on a Dask worker."""
    return _matrix_libraries().limit(limits=1)


def on_cores(work: Callable[[Any], Part], items: Iterable[Any], threads: int = CORES) -> Iterator[Part]:
    """`map` on this machine's cores. It runs only a little ahead of its reader, so that nothing can pile up."""
    items = iter(items)
    first = list(islice(items, 2))
    if threads < 2 or len(first) < 2 or _is_in_a_pool.get():  # the outer pool keeps the cores busy
        yield from map(work, chain(first, items))
        return
    with one_thread_a_product(), ThreadPoolExecutor(threads, initializer=partial(_is_in_a_pool.set, True)) as pool:
        started: deque[Future[Part]] = deque(pool.submit(work, first.pop(0)) for _ in range(2))
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
