"""What each stage costs the process that runs the pipeline, and what it costs two Dask workers on this machine.

    python benchmarks/cluster.py DATA [--sets NAME...]

The first is the part that more workers cannot shorten, and so the part that limits larger runs.
"""

import resource
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from distributed import Client, SubprocessCluster
from harness import accuracy, arguments, header, row, tables

from em_pipeline import Project
from em_pipeline.config.writing import write_config
from em_pipeline.engine.run import Run


def usage() -> tuple[float, float]:
    """Processor seconds, and the most gigabytes so far."""
    return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def measure(data: Path, project: Path, client: Client) -> None:
    write_config(project, tables(data), [None] * len(tables(data)), [], {})
    with (project / "pipeline.yaml").open("a") as file:
        file.write(f"dask_scheduler: {client.scheduler.address}\n")
    refresh = Run.refresh

    def everyone() -> np.ndarray:
        return np.array([usage(), *client.run(usage).values()])

    def measured_refresh(run, stage):
        before = everyone()
        outcome = refresh(run, stage)
        seconds, gigabytes = (after := everyone())[:, 0] - before[:, 0], after[:, 1]
        if seconds.sum() > 0.3:
            row(stage.name, seconds[0], seconds[1:].sum(), gigabytes[0], gigabytes[1:].max())
        return outcome

    header(data.name, "Own processor seconds", "Workers'", "Own GB so far", "A worker's")
    started = time.perf_counter()
    with patch.object(Run, "refresh", measured_refresh):
        Project(project).run()
    seconds = time.perf_counter() - started
    print(f"\n{seconds:.1f} seconds, F1 {100 * accuracy(data, 'truth.csv', project / 'output').f1:.2f}\n")


if __name__ == "__main__":
    options = arguments(__doc__, sets=["people_1m"])
    workers = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with SubprocessCluster(**workers) as cluster, Client(cluster, set_as_default=False) as client:
        for name in options.sets:
            with tempfile.TemporaryDirectory() as folder:
                measure(options.data / name, Path(folder), client)
