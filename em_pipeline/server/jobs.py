"""Requests that wait for a thread, which then does several at once: most of the cost of resolving is fixed."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Generic, TypeVar

LONGEST_WAIT = 0.5  # seconds, for a turn. The other thread may be waiting itself, for a lock or a bucket
GATHERING = 0.005  # seconds, in which callers who have just been answered can ask again
Asked = TypeVar("Asked")
Work = Callable[[list[Asked]], Sequence[object]]  # gives each one's outcome or error. If it raises, nothing has changed


class Job(Generic[Asked]):
    def __init__(self, asked: Asked) -> None:
        self.asked = asked
        self.reply: Future = Future()
        self.reply.set_running_or_notify_cancel()  # a caller who hangs up does not take it back

    def finish(self, outcome: object) -> None:
        if isinstance(outcome, Exception):
            self.reply.set_exception(outcome)
        else:
            self.reply.set_result(outcome)


class Turns:
    """Side by side, two threads would share one interpreter, and work at half speed on batches of half the size. This
    is only for speed: nothing goes wrong if two turns overlap."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._in_line = threading.Lock()  # so that a thread cannot take two turns while the other waits

    @contextmanager
    def take(self) -> Iterator[None]:
        with self._in_line:
            is_own = self._lock.acquire(timeout=LONGEST_WAIT)
        try:
            yield
        finally:
            if is_own:
                self._lock.release()


class Queue(Generic[Asked]):
    """`fits` says whether a request may join a batch."""

    def __init__(self, work: Work[Asked], fits: Callable[[Asked, list[Asked]], bool], turns: Turns) -> None:
        self._work, self._fits, self._turns = work, fits, turns
        self._jobs: deque[Job[Asked]] = deque()
        self._had_company = False

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def add(self, asked: Asked) -> Future:
        self._jobs.append(job := Job(asked))
        return job.reply

    def do_a_batch(self) -> None:
        if not self:
            return
        with self._turns.take():
            if self._had_company:  # a lone caller is not kept waiting
                time.sleep(GATHERING)
            jobs = [self._jobs.popleft()]
            while self and self._fits(self._jobs[0].asked, [job.asked for job in jobs]):
                jobs.append(self._jobs.popleft())
            outcomes = self._outcomes([job.asked for job in jobs])
            self._had_company = len(jobs) > 1 or bool(self)
        for job, outcome in zip(jobs, outcomes, strict=True):
            job.finish(outcome)

    def _outcomes(self, batch: list[Asked]) -> Sequence[object]:
        try:
            return self._work(batch)
        except Exception as error:  # only the one that is at fault should fail
            return [error] if len(batch) == 1 else [self._outcomes([one])[0] for one in batch]
