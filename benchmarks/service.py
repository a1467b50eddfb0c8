"""`em-pipeline serve`: its start, its requests from one client and from eight, and a SIGKILL under that load.

    python benchmarks/service.py DATA [--sets NAME...] [--priors DIR]

Half of the records that are sent are rows of the table with a slip in one value, and half are strangers whose values
come from different rows. The load is two matches to each write, while the service publishes as usual. A set that is a
finished project of one source, in place of a name, is copied and not run again.
"""

import http.client
import itertools
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from harness import arguments, command, header, prior_option, row

from em_pipeline import Project

ALONE = 200  # requests of each kind, from one client
CLIENTS = 8
LOAD_SECONDS = 45
SENT = 50_000  # records that are made, at most


class Server:
    def __init__(self, folder: Path) -> None:
        started = time.perf_counter()
        words = [sys.executable, "-m", "em_pipeline", "serve", "--project", folder, "--port", "0"]
        self.process = psutil.Popen(words, stdout=subprocess.PIPE, text=True)
        self.port = int(re.search(r":(\d+)/", self.process.stdout.readline())[1])
        ask(self.connect(), "GET", "/health")
        self.ready, self.ready_processor = time.perf_counter() - started, self.processor_seconds()

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port)

    def processor_seconds(self) -> float:
        """Without its publishing jobs'."""
        return sum(self.process.cpu_times()[:2])

    def kill(self) -> None:
        for process in [self.process, *self.process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


def ask(connection: http.client.HTTPConnection, method: str, path: str, body: object = None) -> dict:
    connection.request(method, path, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    reply = connection.getresponse()
    content = json.loads(reply.read())
    if reply.status != 200:
        raise RuntimeError(f"{method} {path}: {content}")
    return content


def arrivals(table: pd.DataFrame) -> Iterator[tuple[int, dict[str, str]]]:
    chance = np.random.default_rng(0)
    known = table.sample(SENT // 2, replace=True, random_state=chance).to_dict("records")
    for record in known:
        column = chance.choice(table.columns)
        record[column] = record[column][:-1]
    strangers = pd.DataFrame({name: chance.choice(values.to_numpy(), SENT // 2) for name, values in table.items()})
    return enumerate(itertools.chain(*zip(known, strangers.to_dict("records"), strict=True)))


class Traffic:
    def __init__(self, server: Server, source: str, table: pd.DataFrame) -> None:
        self.server, self.source, self.records = server, source, arrivals(table)
        self.acknowledged: dict[str, tuple[int, dict[str, str]]] = {}

    def match(self, connection: http.client.HTTPConnection) -> None:
        ask(connection, "POST", "/match", {"record": next(self.records)[1]})

    def write(self, connection: http.client.HTTPConnection) -> None:
        number, record = next(self.records)
        reply = ask(connection, "PUT", f"/records/{self.source}/sent-{number}", record)
        self.acknowledged[f"sent-{number}"] = reply["entity_id"], record

    def alone(self, request: str) -> tuple[float, float, float]:
        """In milliseconds: the median, the 99th percentile, and the server's processor time for each."""
        connection, times, before = self.server.connect(), [], self.server.processor_seconds()
        for _ in range(ALONE):
            started = time.perf_counter()
            getattr(self, request)(connection)
            times.append(1000 * (time.perf_counter() - started))
        return *np.percentile(times, [50, 99]), 1000 * (self.server.processor_seconds() - before) / ALONE

    def until_killed(self, client: int) -> list[tuple[str, float]]:
        connection, done = self.server.connect(), []
        with suppress(OSError, http.client.HTTPException):
            for request in itertools.islice(itertools.cycle(["match", "match", "write"]), client, None):
                started = time.perf_counter()
                getattr(self, request)(connection)
                done.append((request, 1000 * (time.perf_counter() - started)))
        return done


def main(folder: Path) -> dict[str, object]:
    (source,) = Project(folder).config.sources
    table = Project(folder).published().log.current(source)
    traffic = Traffic(server := Server(folder), source, table)
    figures: dict[str, object] = {"Ready, s": server.ready, "  in processor seconds": server.ready_processor}
    try:
        for request in ("match", "write"):
            names = f"A {request} alone: median, ms", f"  99th percentile of a {request}", f"  processor ms a {request}"
            figures |= zip(names, traffic.alone(request), strict=True)
        before = server.processor_seconds()
        with ThreadPoolExecutor(CLIENTS) as clients:
            results = clients.map(traffic.until_killed, range(CLIENTS))
            time.sleep(LOAD_SECONDS)
            used, memory = server.processor_seconds() - before, server.process.memory_info().rss
            server.kill()
    finally:
        if server.process.poll() is None:
            server.kill()
    done = pd.DataFrame(itertools.chain(*results), columns=["request", "ms"])
    for request, times in done.groupby("request")["ms"]:
        figures[f"From {CLIENTS} clients: {request} requests a second"] = len(times) / LOAD_SECONDS
        figures[f"  {request}: median and 99th percentile, ms"] = f"{times.median():.0f}, {times.quantile(0.99):.0f}"
    figures |= {"  requests a processor second": len(done) / used, "  memory, GB": memory / 1e9}
    return figures | after_the_kill(folder, source, traffic.acknowledged)


def after_the_kill(folder: Path, source: str, acknowledged: dict[str, tuple[int, dict[str, str]]]) -> dict[str, object]:
    server = Server(folder)
    try:
        connection, started = server.connect(), time.perf_counter()
        found = {id: ask(connection, "GET", f"/records/{source}/{id}") for id in acknowledged}
        while acknowledged.keys() - set(Project(folder).published().table("entities")["id"].to_numpy()):
            time.sleep(2)
        seconds = time.perf_counter() - started
        published = Project(folder).published().table("entities").set_index("id")["entity_id"]
        moved = {id: told for id, (told, _) in acknowledged.items() if told != published[id]}
        led = [
            id
            for id, told in moved.items()
            if ask(connection, "GET", f"/entities/{told}")["entity_id"] == published[id]
        ]
    finally:
        server.kill()
    return {
        "Writes acknowledged before the SIGKILL": len(acknowledged),
        "  found whole by the next service": sum(found[id]["record"] == sent for id, (_, sent) in acknowledged.items()),
        "  which is ready in, s": server.ready,
        "  and has them in output/ in, s": seconds,
        "  published under the id that was told": len(acknowledged) - len(moved),
        "  or under its successor": len(led),
    }


if __name__ == "__main__":
    options = arguments(__doc__, sets=["people_100k", "people_1m"])
    columns = {}
    for name in options.sets:
        with tempfile.TemporaryDirectory() as scratch:
            if (Path(name) / "pipeline.yaml").exists():
                shutil.copytree(name, scratch, symlinks=True, dirs_exist_ok=True)
            else:
                prior = prior_option(options.priors, name)
                command("match", options.data / name / "tableA.csv", "--project", scratch, *prior)
            columns[Path(name).name] = main(Path(scratch))
    header("", *columns)
    for figure in next(iter(columns.values())):
        row(figure, *(figures[figure] for figures in columns.values()))
