"""Turning the journal into partitions, and having the usual job apply them.

The job runs in a process of its own, where it neither holds the service's interpreter nor adds to its memory. A batch
is cut only when the last one is done and the project is free, so a slow job makes larger batches and not a queue.
"""

import logging
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from em_pipeline.core.errors import PipelineError
from em_pipeline.core.faults import told_without_values
from em_pipeline.engine.committing import REPORT
from em_pipeline.engine.live.pending import waiting_partitions
from em_pipeline.engine.project import ProjectFolder

LOOK_SECONDS = 1.0
FIRST_PAUSE, LONGEST_PAUSE = 5, 300  # seconds, after a failure
SECONDS_TO_STOP = 3
JOB = "em_pipeline.server.publishing_job"
log = logging.getLogger(__name__)


class Publisher:
    def __init__(self, folder: Path) -> None:
        self._project = ProjectFolder(folder)
        self._stopping = threading.Event()
        self._job: subprocess.Popen[str] | None = None
        self._failures = 0  # in a row
        self._thread = threading.Thread(target=self._work, name="publisher", daemon=True)

    @property
    def is_stuck(self) -> bool:
        return self._failures > 0

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """A job that is cut short leaves its partition waiting."""
        self._stopping.set()
        for ending in (signal.SIGINT, signal.SIGKILL):
            if self._job:
                self._job.send_signal(ending)
            self._thread.join(SECONDS_TO_STOP)

    def _work(self) -> None:
        pause = 0.0
        while not self._stopping.wait(max(pause, LOOK_SECONDS)):
            started, pause = time.monotonic(), 0
            try:
                if self._is_due() and not self._project.store.is_busy:
                    self._publish()
                    pause = started + self._project.config.service.publish_seconds - time.monotonic()
                    self._failures = 0
            except Exception as error:
                pause = min(FIRST_PAUSE * 2**self._failures, LONGEST_PAUSE)
                self._failures += 1
                if not self._stopping.is_set():
                    log.warning("The writes are safe, but not published yet. %s", told_without_values(error))

    def _is_due(self) -> bool:
        manifest, ledger = self._project.published().manifest, self._project.ledger
        is_waiting = bool(ledger.journal.batches() and waiting_partitions(ledger, manifest.log, served=True))
        if self._has_assets:
            return ledger.journal.has_entries and not is_waiting
        return self.is_stuck or ledger.journal.has_entries or is_waiting or REPORT not in manifest.stages

    @property
    def _has_assets(self) -> bool:
        """Then only the user's code location can run the job, which its sensor does."""
        return any(source.asset for source in self._project.config.sources.values())

    def _publish(self) -> None:
        self._project.ledger.take_in_writes()
        if self._has_assets or self._stopping.is_set():
            return
        command = [sys.executable, "-P", "-m", JOB, str(self._project.folder)]
        # Its other output is dropped, since a library's warning may quote a value.
        self._job = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        problem, _ = self._job.communicate()
        if self._job.returncode:
            raise PipelineError(problem.strip() or f"The job was stopped, with status {self._job.returncode}.")
