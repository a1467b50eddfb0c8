"""The one thread that changes the live project. Writes that arrive while it works are then resolved together, and share
one wait for the disk."""

import logging
import threading
import time
from collections import deque
from concurrent.futures import Future

from em_pipeline.core.faults import told_without_values
from em_pipeline.engine.live.project import LiveProject, Receipt, Request
from em_pipeline.server.jobs import Job, Queue, Turns

MOST_AT_ONCE = 256
LOOK_SECONDS = 0.25  # between looks for a new generation
PAUSE_AFTER_FAILURE = 5  # seconds
log = logging.getLogger(__name__)


class Writer:
    def __init__(self, live: LiveProject, turns: Turns) -> None:
        self._live = live
        self._writes = Queue(live.write, _fits, turns)
        self._followers: deque[Job[None]] = deque()
        self._wake = threading.Event()
        self._stopping = False
        self._next_look = 0.0
        self.is_stuck = False  # on a generation that it cannot take up
        self._thread = threading.Thread(target=self._work, name="writer", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Does not wait: no caller is left by now, and the thread may be rebuilding a lost cache."""
        self._stopping = True
        self._wake.set()

    def write(self, request: Request) -> Future[Receipt]:
        reply = self._writes.add(request)
        self._wake.set()
        return reply

    def follow(self) -> Future[None]:
        """Is done once the newest generation has been taken up, or cannot be yet."""
        self._followers.append(job := Job(None))
        self._wake.set()
        return job.reply

    def _work(self) -> None:
        while not self._stopping:
            if not self._writes:
                self._wake.wait(LOOK_SECONDS)
                self._wake.clear()
            followers = [self._followers.popleft() for _ in range(len(self._followers))]
            self._follow()
            for follower in followers:
                follower.finish(None)
            self._writes.do_a_batch()

    def _follow(self) -> None:
        if time.monotonic() < self._next_look:
            return
        try:
            self._live.follow()
            self.is_stuck = False
        except Exception as error:
            log.warning("The newest results cannot be used yet. %s", told_without_values(error))
            self.is_stuck, self._next_look = True, time.monotonic() + PAUSE_AFTER_FAILURE


def _fits(request: Request, batch: list[Request]) -> bool:
    return len(batch) < MOST_AT_ONCE and all((one.source, one.id) != (request.source, request.id) for one in batch)
