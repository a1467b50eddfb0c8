"""Dagster's webserver and daemon for one project: started together on loopback, and stopped together."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from em_pipeline.core.errors import PipelineError
from em_pipeline.engine.project import PROJECT_VARIABLE, ProjectFolder
from em_pipeline.resources.instance import LOCATION, dagster_home, open_instance
from em_pipeline.store.files import is_locked, locked, replace_file

HOST = "127.0.0.1"  # the webserver has no authentication
SECONDS_TO_STOP = 30
# Runs the console script that its first argument names, which need not be on the PATH.
RUN_SCRIPT = "import sys, importlib.metadata as m; m.entry_points(group='console_scripts')[sys.argv.pop(1)].load()()"
WORKSPACE = {"load_from": [{"python_module": {"module_name": "em_pipeline.code_location", "location_name": LOCATION}}]}


def serve(project: ProjectFolder, port: int, ready: Callable[[str], None]) -> None:
    """Returns on Ctrl-C or SIGTERM. Calls `ready` with the address once the webserver answers."""
    home = dagster_home(project)
    with open_instance(project):  # creates the storage, which the two services would otherwise race to do
        replace_file(home / "workspace.yaml", json.dumps(WORKSPACE))
    if is_locked(home / ".ui"):
        raise PipelineError("`em-pipeline ui` is already running for this project.")
    if _is_listening(port):
        raise PipelineError(f"Port {port} is in use. Choose another with --port.")
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    commands = {
        "webserver": ["dagster-webserver", "--host", HOST, "--port", str(port)],
        "daemon": ["dagster-daemon", "run"],
    }
    with suppress(KeyboardInterrupt), locked(home / ".ui"), ExitStack() as stack:
        services = {name: stack.enter_context(_service(project, command)) for name, command in commands.items()}
        announced = False
        while not (stopped := [name for name, process in services.items() if process.poll() is not None]):
            if not announced and _is_listening(port):
                ready(f"http://{HOST}:{port}")
                announced = True
            time.sleep(0.2)
        raise PipelineError(f"Dagster's {stopped[0]} has stopped. Its last words are above.")


@contextmanager
def _service(project: ProjectFolder, command: list[str]) -> Iterator[subprocess.Popen]:
    home = dagster_home(project)
    options = [
        "--workspace",
        str(home / "workspace.yaml"),
        "--log-level",
        "warning",
        "--code-server-log-level",
        "warning",
    ]
    environment = {"DAGSTER_HOME": str(home), "DAGSTER_DISABLE_TELEMETRY": "1", PROJECT_VARIABLE: str(project.folder)}
    process = subprocess.Popen(
        [sys.executable, "-c", RUN_SCRIPT, *command, *options],
        cwd=home,
        env=os.environ | environment,
        start_new_session=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    relay = threading.Thread(target=_relay, args=[process.stdout], daemon=True)
    relay.start()
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            process.wait(SECONDS_TO_STOP)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # its code server, and any run still under way
        process.wait()
        relay.join(1)


def _relay(lines: Iterable[str]) -> None:
    """A run prints each of its events, whatever the services' log level. Those belong in the UI."""
    for line in lines:
        if not re.search(r" - (\x1b\[\d+m)?(DEBUG|INFO)", line):
            sys.stderr.write(line)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
