"""A lock across machines, which runs out unless its holder renews it.

Clocks only decide how long a writer waits. A commit is written on the condition that the pointer still names the lease,
so a holder that was taken for dead can change nothing.
"""

import logging
import random
import threading
import time
from contextlib import suppress
from typing import Self
from uuid import uuid4

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.bucket import Bucket
from em_pipeline.store.remote.pointer import Holder, Pointer, update_pointer

LEASE_SECONDS = 30.0
RENEWALS_PER_LEASE = 6
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1.0  # seconds between a waiting writer's looks


def is_held(pointer: Pointer, name: str, by_other_than: str) -> bool:
    holder = pointer.leases.get(name)
    return holder is not None and holder.copy_id != by_other_than and holder.until > time.time()


class Lease:
    """Take it under a local lock. An earlier lease of the same working copy is then known to be a dead process's."""

    def __init__(self, bucket: Bucket, name: str, copy_id: str, waiting: str | None = None) -> None:
        self._bucket, self._name, self._copy_id, self._waiting = bucket, name, copy_id, waiting
        self._token = uuid4().hex
        self._ended = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def __enter__(self) -> Self:
        pause = FIRST_PAUSE
        while not update_pointer(self._bucket, self._take):
            if self._waiting and pause == FIRST_PAUSE:
                logging.getLogger(__name__).info(self._waiting)
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, LONGEST_PAUSE)
        self._renewer.start()
        return self

    def __exit__(self, *raised: object) -> None:
        self._ended.set()
        with suppress(PipelineError):  # it runs out by itself
            update_pointer(self._bucket, self._release)

    def commit(self, listing: str) -> None:
        def point_to_listing(pointer: Pointer) -> bool:
            pointer.listings[self._name] = listing
            return self._renew(pointer)

        if not update_pointer(self._bucket, point_to_listing):
            raise PipelineError(
                f"{self._bucket.address} had not heard from this process for {LEASE_SECONDS:.0f} seconds, so another "
                "writer took over. What was saved before stands. Try again."
            )

    def _keep_renewing(self) -> None:
        while not self._ended.wait(LEASE_SECONDS / RENEWALS_PER_LEASE):
            with suppress(PipelineError):  # the server may be back by the commit
                update_pointer(self._bucket, self._renew)

    def _take(self, pointer: Pointer) -> bool:
        if is_held(pointer, self._name, by_other_than=self._copy_id):
            return False
        pointer.leases[self._name] = Holder(token=self._token, copy_id=self._copy_id, until=0)
        return self._renew(pointer)

    def _renew(self, pointer: Pointer) -> bool:
        if is_mine := self._is_mine(pointer):
            pointer.leases[self._name].until = time.time() + LEASE_SECONDS
        return is_mine

    def _release(self, pointer: Pointer) -> bool:
        if is_mine := self._is_mine(pointer):
            del pointer.leases[self._name]
        return is_mine

    def _is_mine(self, pointer: Pointer) -> bool:
        return self._name in pointer.leases and pointer.leases[self._name].token == self._token
