"""A Dask cluster that takes a run's shards. It repeats those of a worker that dies."""

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from operator import getitem
from typing import Any

from em_pipeline.core.errors import PipelineError

SECONDS_TO_CONNECT = 20
SECONDS_TO_FIRST_LOOK = 5  # at whether any worker is left
SECONDS_WITHOUT_WORKERS = 60  # time for one to be started again
_SHARDS_OF_A_THREAD = 2


@dataclass(frozen=True)
class _Sized:
    """Dask places and spills a result by its size, and would take one of our classes for a few bytes."""

    value: Any

    def __sizeof__(self) -> int:
        buffers: list[pickle.PickleBuffer] = []
        description = pickle.dumps(self.value, protocol=5, buffer_callback=buffers.append)
        return len(description) + sum(buffer.raw().nbytes for buffer in buffers)


def _unwrapped(argument: Any) -> Any:
    if isinstance(argument, _Sized):
        return argument.value
    return list(map(_unwrapped, argument)) if isinstance(argument, list) else argument


def _call(work: Callable[..., Any], *shard: Any) -> _Sized:
    return _Sized(work(*map(_unwrapped, shard)))


class Cluster:
    """Connects when there is work. What the workers keep for it lasts until it is closed."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._client: Any = None

    def submitted(self, work: Callable[..., Any], shards: Iterable[list[Any]]) -> Iterator[Any]:
        """A future for each shard, once it is done. Only a few shards are under way at once, so that they cannot pile
        up here. The function, with the model that it holds, goes to each worker once."""
        client = self._connected()
        ahead = _SHARDS_OF_A_THREAD * max(sum(client.nthreads().values()), 1)
        shared, started = self._submit(lambda: work), deque[Any]()
        for shard in shards:
            started.append(self._submit(_call, shared, *shard))
            if len(started) > ahead:
                self._waiting(started[0], started[0].exception)
                yield started.popleft()
        while started:
            self._waiting(started[0], started[0].exception)
            yield started.popleft()

    def item(self, future: Any, place: int) -> Any:
        return self._submit(_call, getitem, future, place)

    def result(self, future: Any) -> Any:
        return self._waiting(future, future.result).value

    def _submit(self, work: Callable[..., Any], *arguments: Any) -> Any:
        with warnings.catch_warnings():
            # Scattering, as the warning advises, would leave no copy to recover from when workers die.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(work, *arguments, pure=False)

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def _connected(self) -> Any:
        if self._client:
            return self._client
        try:
            from distributed import Client
        except ImportError:
            raise PipelineError("`dask_scheduler` needs Dask: install em-pipeline with its `dask` extra.") from None
        try:
            self._client = Client(self.address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
            self._client.wait_for_workers(1, timeout=SECONDS_TO_CONNECT)
        except (OSError, ValueError):
            self.close()
            raise PipelineError(
                f"No Dask scheduler with a worker answers at {self.address}. Start one, or take `dask_scheduler` out "
                "of pipeline.yaml."
            ) from None
        return self._client

    def _waiting(self, future: Any, ask: Callable[[float], Any]) -> Any:
        """Dask itself would wait for ever for a worker to come, also to make again a result that was lost with one."""
        patience = SECONDS_TO_FIRST_LOOK
        while True:
            try:
                with self._plain_errors():
                    return ask(patience)
            except TimeoutError:
                if future.status == "error":  # the work's own
                    raise
            try:
                self._client.wait_for_workers(1, timeout=SECONDS_WITHOUT_WORKERS)
            except OSError:
                raise PipelineError("The Dask cluster has no worker left. Start one, and run again.") from None
            patience *= 2  # a large result may have been on its way

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker:
            raise PipelineError(f"The Dask workers of {self.address} keep dying. Give them more memory.") from None
        except CancelledError:
            raise PipelineError(
                f"The work on Dask was cancelled. See that {self.address} is running, and that it and its workers have "
                "this version of em-pipeline. Then run again."
            ) from None
