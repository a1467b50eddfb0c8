"""Files dropped into the inbox while `em-pipeline ui` runs Dagster's real daemon and webserver."""

import json
import shutil
import signal
import time
from urllib.request import Request, urlopen

import dagster as dg
import pytest

from em_pipeline import Project
from em_pipeline.resources.instance import open_instance
from tests.increments.arriving import emails, person, states, write
from tests.postgres_server import free_port
from tests.projects import configure, entity_ids, read, start

PATIENCE = 180
# What the UI's "Launch backfill" button sends.
LAUNCH = """mutation ($keys: [String!]) { launchPartitionBackfill(backfillParams: {
    assetSelection: [{path: ["raw_increment"]}, {path: ["applied_increment"]}], partitionNames: $keys
}) { ... on LaunchBackfillSuccess { backfillId } } }"""


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.3)


@pytest.fixture(scope="module")
def project(trained, tmp_path_factory):
    return Project(shutil.copytree(trained, tmp_path_factory.mktemp("daemon") / "project", symlinks=True))


@pytest.fixture(scope="module")
def url(project):
    port = free_port()
    process = start("ui", "--project", project.folder, "--port", port)
    try:
        assert any(f"http://127.0.0.1:{port}" in line for line in process.stdout)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=PATIENCE)


def test_the_sensor_applies_and_refuses_and_a_backfill_corrects(project, url, tmp_path):
    pair = read(project.folder / "output/matches.csv").iloc[0]
    twin = read(project.folder / "crm.csv").query("id == @pair.left_id").assign(id="twin")
    write(tmp_path / "crm/p10.csv", person(project, 5, id="new", email="ten"))
    write(tmp_path / "crm/p2.csv", twin, person(project, 5, id="new", email="two"))
    write(tmp_path / "crm/p3.csv", twin.assign(id=""))
    (project.folder / "inbox").mkdir(exist_ok=True)
    (tmp_path / "crm").replace(project.folder / "inbox/crm")
    keys = ["crm/p2.csv", "crm/p3.csv", "crm/p10.csv"]

    with open_instance(project) as instance:
        wait_for(lambda: [state for _, state in states(project)] == ["applied", "refused", "applied"])
        wait_for(lambda: all(run.is_finished for run in instance.get_runs()))  # output/ follows the last commit
        assert instance.get_dynamic_partitions("increments") == keys
        assert entity_ids(project.folder)["crm", "twin"] == entity_ids(project.folder)["shop", pair.right_id]
        assert emails(project)["new"] == "ten"

        write(project.folder / "store/partitions/crm/p3.csv", twin.assign(email="three"), twin.assign(id="new"))
        body = json.dumps({"query": LAUNCH, "variables": {"keys": keys}}).encode()
        with urlopen(Request(f"{url}/graphql", body, {"Content-Type": "application/json"})) as response:
            backfill = json.load(response)["data"]["launchPartitionBackfill"]["backfillId"]
        ours = dg.RunsFilter(tags={"dagster/backfill": backfill})
        wait_for(lambda: any(run.is_finished for run in instance.get_runs(ours)))
        assert [run.is_success for run in instance.get_runs(ours)] == [True]
        assert instance.get_materialized_partitions(dg.AssetKey("applied_increment")) == set(keys)
    assert emails(project)[["twin", "new"]].tolist() == ["three", "ten"]
    assert project.published().manifest.generation == 5  # two before, and one for each partition


def test_the_sensor_tries_again_after_a_failed_run(project, url, tmp_path):
    ours = dg.RunsFilter(tags={"dagster/sensor_name": "inbox", "dagster/partition": "crm/retried.csv"})
    configure(project.folder, labels=["missing.csv"])
    (project.folder / "inbox/crm").mkdir(parents=True, exist_ok=True)
    write(tmp_path / "retried.csv", person(project, 6, id="retried")).replace(project.folder / "inbox/crm/retried.csv")

    with open_instance(project) as instance:
        wait_for(lambda: any(run.is_failure for run in instance.get_runs(ours)))
        assert states(project)[-1] == ("crm/retried.csv", "waiting") and "retried" not in emails(project)
        configure(project.folder, labels=[])
        wait_for(lambda: any(run.is_success for run in instance.get_runs(ours)))
        assert "crm/retried.csv" in instance.get_materialized_partitions(dg.AssetKey("applied_increment"))
    assert states(project)[-1] == ("crm/retried.csv", "applied") and "retried" in emails(project)
