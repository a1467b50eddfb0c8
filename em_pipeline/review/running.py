"""Applying the answers: `em-pipeline run`, in a process of its own so that the page goes on answering meanwhile."""

import subprocess
import sys
import threading
from pathlib import Path

_LINES_TOLD = 8


class Runner:
    def __init__(self, folder: Path) -> None:
        self._command = [sys.executable, "-P", "-m", "em_pipeline", "run", "--project", str(folder)]
        self.is_running = False
        self.error: str | None = None  # why the last run failed

    def start(self) -> None:
        """Unless one is under way."""
        if self.is_running:
            return
        process = subprocess.Popen(
            self._command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        self.is_running, self.error = True, None
        threading.Thread(target=self._wait_for, args=[process], daemon=True).start()

    def _wait_for(self, process: subprocess.Popen[bytes]) -> None:
        _, is_told, message = ("\n" + process.communicate()[1].decode(errors="replace")).rpartition("\nError: ")
        if process.returncode and is_told:
            self.error = message.strip()
        elif process.returncode:
            last_lines = message.strip().splitlines()[-_LINES_TOLD:]
            self.error = "\n".join([f"It ended with the exit status {process.returncode}.", *last_lines])
        self.is_running = False
