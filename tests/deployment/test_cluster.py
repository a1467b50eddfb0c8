"""The heavy stages on a real Dask scheduler, with two worker processes on loopback."""

import os
import shutil
import signal
import threading
import time
from contextlib import closing, contextmanager
from unittest.mock import patch

import numpy as np
import pytest
from distributed import Client, Future, LocalCluster

from em_pipeline import Project
from em_pipeline.core import cluster as clusters
from em_pipeline.core import sharding
from em_pipeline.core.errors import PipelineError
from em_pipeline.core.workplace import Workplace, working_in
from tests.projects import configure, in_segments


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    # Dask sets the number of threads in this process's environment, which would change how later commands round.
    with patch.dict(os.environ), LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@contextmanager
def on_cluster(address):
    with closing(clusters.Cluster(address)) as connection, working_in(Workplace(connection if address else None)):
        yield


def kill_a_busy_worker(client, killed):
    processes = client.run(os.getpid)
    for _ in range(6000):
        if busy := [worker for worker, tasks in client.processing().items() if tasks]:
            os.kill(processes[busy[0]], signal.SIGKILL)
            return killed.set()
        time.sleep(0.005)


@pytest.mark.parametrize(("segments", "kill"), [(False, False), (True, False), (True, True)])
def test_the_result_equals_a_local_run(folder, cluster, monkeypatch, segments, kill):
    if segments:
        in_segments(monkeypatch)
    local = Project(folder).published()
    expected = local.table("matches"), local.table("entities")
    shutil.rmtree(folder / ".cache")
    configure(folder, dask_scheduler=cluster.scheduler.address)
    killed, tasks_before = threading.Event(), cluster.cluster.scheduler.n_tasks
    if kill:
        threading.Thread(target=kill_a_busy_worker, args=(cluster, killed), daemon=True).start()
    remote = Project(folder).run().published
    assert cluster.cluster.scheduler.n_tasks > tasks_before + 10
    assert killed.is_set() == kill
    assert remote.table("matches").equals(expected[0])
    assert remote.table("entities").equals(expected[1])


def test_shards_spread_over_the_workers_and_come_back_in_order(cluster):
    cluster.wait_for_workers(2)

    def work(numbers):
        time.sleep(0.1)
        return numbers, os.getpid()

    with on_cluster(cluster.scheduler.address):
        parts, processes = zip(*sharding.each_shard(work, [list(range(60))], 3, "Working"), strict=True)
    assert [number for part in parts for number in part] == list(range(60))
    assert set(processes) == set(cluster.run(os.getpid).values())


@pytest.mark.parametrize("place", ["memory", "a file", "workers"])
def test_held_columns_give_what_whole_ones_would(cluster, monkeypatch, place):
    monkeypatch.setattr(sharding, "PAIRS_IN_MEMORY", 14 if place == "a file" else 700)
    numbers = np.arange(100)
    with on_cluster(cluster.scheduler.address if place == "workers" else None):
        held = sharding.Held(lambda part: {"z": part**2, "a": np.c_[part, -part]}, [numbers], "Making", size=7)
        summed = held.map(lambda columns, part: {"sum": columns["z"] + part}, [numbers], "Adding")
        sample = held.sample(numbers % 30 == 1)
    assert summed["sum"].tolist() == [number**2 + number for number in range(100)]
    assert list(sample) == ["z", "a"]
    assert sample["a"].tolist() == [[1, -1], [31, -31], [61, -61], [91, -91]]


def test_held_columns_outlive_the_workers_that_held_them(cluster):
    cluster.wait_for_workers(2)
    with on_cluster(cluster.scheduler.address):
        held = sharding.Held(lambda part: {"twice": 2 * part}, [np.arange(50_000)], "Making")
        before = held.map(dict, [], "Gathering")["twice"]
        for process in cluster.run(os.getpid).values():
            os.kill(process, signal.SIGKILL)
        assert held.map(dict, [], "Gathering")["twice"].tolist() == before.tolist() == list(range(0, 100_000, 2))


def test_a_scheduler_with_no_workers_is_named(folder, monkeypatch):
    monkeypatch.setattr(clusters, "SECONDS_TO_CONNECT", 1)
    shutil.rmtree(folder / ".cache")
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as idle:
        configure(folder, dask_scheduler=idle.scheduler_address)
        with pytest.raises(PipelineError, match="No Dask scheduler with a worker answers at tcp://127"):
            Project(folder).run()


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        (lambda cluster, client: cluster.scale(0), "has no worker left"),
        (
            lambda cluster, client: client.cancel([Future(key, client) for key in client.who_has()], force=True),
            "was cancelled",
        ),
    ],
    ids=["the last worker leaves", "a task is cancelled"],
)
def test_work_that_cannot_finish_is_a_message(monkeypatch, trouble, message):
    for name in ("SECONDS_TO_FIRST_LOOK", "SECONDS_WITHOUT_WORKERS"):
        monkeypatch.setattr(clusters, name, 0.2)
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
        pytest.raises(PipelineError, match=message),
        on_cluster(cluster.scheduler_address),
    ):
        parts = iter(sharding.each_shard(lambda part: time.sleep(0.1), [range(100)], 1, "Working"))
        next(parts)
        trouble(cluster, client)
        list(parts)
