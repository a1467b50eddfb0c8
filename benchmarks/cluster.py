"""What a run costs its own process, and what it costs a Dask scheduler and some workers on this machine.

    python benchmarks/cluster.py DATA WORKERS [--sets NAME...]

The first is the part that more workers cannot shorten, and so the part that limits larger runs.
"""

import resource
import tempfile
import time
from pathlib import Path

from distributed import Client, SubprocessCluster
from harness import accuracy, arguments, command, header, row, tables

from em_pipeline.config.writing import write_config

ON_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def usage() -> tuple[float, float]:
    """Processor seconds, and the most gigabytes so far."""
    return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def measure(data: Path, project: Path, client: Client) -> list[float]:
    write_config(project, tables(data), [None] * len(tables(data)), [], {})
    with (project / "pipeline.yaml").open("a") as file:
        file.write(f"dask_scheduler: {client.scheduler.address}\n")
    own = command("run", "--project", project)
    seconds, gigabytes = zip(*client.run(usage).values(), strict=True)
    f1 = 100 * accuracy(data, "truth.csv", project / "output").f1
    return [*own, client.run_on_scheduler(usage)[1], sum(seconds), max(gigabytes), f1]


if __name__ == "__main__":
    options = arguments(__doc__, sets=["people_1m", "people_3m"], workers=["2", "4", "8"])
    header("Set", "Seconds", "Own processor seconds", "Own GB", "Scheduler's GB", "Workers' seconds", "One's GB", "F1")
    for name in options.sets:
        with (
            SubprocessCluster(n_workers=int(options.workers), threads_per_worker=1, **ON_LOOPBACK) as cluster,
            Client(cluster, set_as_default=False) as client,
            tempfile.TemporaryDirectory() as folder,
        ):
            row(name, *measure(options.data / name, Path(folder), client))
