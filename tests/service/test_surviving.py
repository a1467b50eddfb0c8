"""A real server under load: through a nightly run, its own publishing, and a SIGKILL."""

import itertools
import shutil
import threading
from contextlib import contextmanager, suppress

import pandas as pd
import requests

from em_pipeline import Project
from em_pipeline.engine.live.project import LiveProject
from tests.projects import configure, edit, entity_ids, history_text, read
from tests.service.serving import ZELDA, Client, served, stranger, wait_until


@contextmanager
def load(url, acknowledged, numbers):
    """Clients that add strangers until the block ends. Only a dead server may fail to take one."""
    stop, refusals = threading.Event(), []

    def send():
        with Client(url) as client, suppress(requests.RequestException):
            while not stop.wait(0.3):
                reply = client.put(f"/records/crm/S{(number := next(numbers))}", json=stranger(number))
                if reply.ok:
                    acknowledged["crm", f"S{number}"] = str(reply.json()["entity_id"])
                else:
                    refusals.append(reply.text)

    senders = [threading.Thread(target=send) for _ in range(4)]
    list(map(threading.Thread.start, senders))
    try:
        yield
    finally:
        stop.set()
        list(map(threading.Thread.join, senders))
    assert refusals == []


def test_no_write_is_lost_to_a_run_or_a_kill(project):
    folder, acknowledged, numbers = project.folder, {}, itertools.count(1)
    configure(folder, service={"publish_seconds": 3600}, max_drift=0)  # one batch for each server, and a refit
    edit(folder / "crm.csv", lambda rows: pd.concat([rows, pd.DataFrame([stranger(0) | {"id": "nightly"}])]))

    with served(folder) as client, load(client.url, acknowledged, numbers):
        wait_until(lambda: acknowledged and next(iter(acknowledged)) in entity_ids(folder))  # without being asked
        before_the_run = len(acknowledged)
        project.run()
        assert len(acknowledged) > before_the_run
        assert str(client.ask("GET", "/records/crm/nightly")["entity_id"]) == entity_ids(folder)["crm", "nightly"]
        after_the_run = len(acknowledged)
        wait_until(lambda: len(acknowledged) > after_the_run + 5)
        client.process.kill()
    assert project.ledger.journal.has_entries

    with served(folder) as client:
        found = {key: str(client.ask("GET", "/records/" + "/".join(key))["entity_id"]) for key in acknowledged}
        assert found == acknowledged
        wait_until(lambda: set(acknowledged) <= set(entity_ids(folder).index))
    published = entity_ids(folder)
    assert published[list(acknowledged)].to_dict() == acknowledged
    assert published.isin(acknowledged.values()).sum() == len(acknowledged) == len(set(acknowledged.values()))
    created = read(folder / "output/changes.csv").query("change == 'created'")["entity_id"]
    assert created.is_unique
    assert set(acknowledged.values()) <= set(created)
    assert "Updated by the partition crm/service-" in (history := history_text(folder))
    assert stranger(1)["name"] not in history + client.process.stdout.read()


def test_with_a_bucket_a_write_outlives_the_machine(project, bucket, tmp_path):
    configure(project.folder, storage=bucket)
    Project(project.folder).run()
    with served(project.folder) as client:
        told = client.ask("PUT", "/records/crm/Z", ZELDA)["entity_id"]
        client.process.kill()
    other = shutil.copytree(
        project.folder, tmp_path / "other", ignore=shutil.ignore_patterns("store", ".cache", "output")
    )
    assert LiveProject(other).view.record("crm", "Z").entity_id == told
