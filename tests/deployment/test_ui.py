"""`em-pipeline ui` with Dagster's real webserver and daemon, seen through a real browser."""

import re
import shutil
import signal
import socket
import time

import dagster as dg
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from em_pipeline import Project
from em_pipeline.resources.instance import open_instance
from tests.postgres_server import free_port
from tests.projects import configure, edit, entity_ids, invoke, start

PATIENCE = 120


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


@pytest.fixture(scope="module")
def served(first_run, tmp_path_factory):
    """A project that is due every minute and has a change waiting. Its teardown checks that the UI stops cleanly."""
    folder = shutil.copytree(first_run, tmp_path_factory.mktemp("ui") / "project", symlinks=True)
    configure(folder, schedule={"cron": "* * * * *", "timezone": "Asia/Tokyo"})
    edit(folder / "crm.csv", lambda rows: rows.assign(id=rows["id"].mask(rows.index == 0, "arrived")))
    port = free_port()
    process = start("ui", "--project", folder, "--port", port)
    try:
        assert any(f"http://127.0.0.1:{port}" in line for line in process.stdout)
        yield folder, f"http://127.0.0.1:{port}", psutil.Process(process.pid)
    finally:
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGTERM)
        said = process.communicate(timeout=PATIENCE)[0]
    # A process that Dagster is just starting for a tick or a run says where the stop found it.
    interrupted = len(re.findall(r"(?m)^(\S+InterruptedError|KeyboardInterrupt)$", said))
    assert process.returncode == 0 and said.count("Traceback") == interrupted and "STEP_START" not in said, said
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(family, timeout=5)[1])


@pytest.fixture
def page(served):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(base_url=served[1], viewport={"width": 2400, "height": 1000})
        page.route(lambda url: not url.startswith(served[1]), lambda route: route.abort())
        page.set_default_timeout(PATIENCE * 1000)
        expect.set_options(timeout=PATIENCE * 1000)
        yield page
        browser.close()


def test_the_browser_shows_lineage_schemas_checks_and_command_line_runs(page):
    page.goto("/asset-groups/")
    for group in ("sources", "matching", "results", "published"):
        expect(page.get_by_text(group, exact=True).first).to_be_visible()
    page.goto("/assets/fine_tuned_model?view=lineage")
    for neighbour in ("serialized_records", "labels", "embeddings"):
        expect(page.get_by_text(neighbour, exact=True).first).to_be_visible()
    page.goto("/assets/raw/crm")
    for text in ("One row a record of crm", "Row count", "email"):
        expect(page.get_by_text(text).first).to_be_visible()
    page.goto("/assets/raw/crm?view=checks")
    expect(page.get_by_text("not_truncated").first).to_be_visible()
    page.goto("/assets/entities")
    page.get_by_text("Plots", exact=True).click()
    expect(page.get_by_text("match_rate").first).to_be_visible()
    expect(page.locator("canvas").first).to_be_visible()


def test_the_first_run_shows_with_its_events(served, page):
    with open_instance(Project(served[0])) as instance:
        first = instance.get_runs()[-1]
    page.goto("/locations/em_pipeline/jobs/match_records/runs")
    page.get_by_role("link", name=first.run_id[:8]).click()
    expect(page.get_by_text("RUN_SUCCESS").first).to_be_visible()


def test_one_asset_can_be_materialized_from_the_browser(served, page):
    page.goto("/assets/raw/shop")
    expect(page.get_by_text("One row a record of shop")).to_be_visible()
    page.get_by_role("button", name="Materialize").first.click()
    expect(page.get_by_text("Launched run").first).to_be_visible()
    launched = dg.RunsFilter(job_name="__ASSET_JOB", statuses=[dg.DagsterRunStatus.SUCCESS])
    with open_instance(Project(served[0])) as instance:
        wait_for(lambda: instance.get_runs(launched))
        assert instance.get_runs(launched)[0].asset_selection == {dg.AssetKey(["raw", "shop"])}


def test_the_nightly_job_starts_without_a_question_in_a_project_that_has_had_no_partition(page):
    page.goto("/locations/em_pipeline/jobs/match_records")
    page.get_by_role("button", name="Materialize all").click()
    expect(page.get_by_text("Launched run").first).to_be_visible()


def test_only_loopback_is_bound_and_telemetry_is_off(served):
    folder, _, process = served
    sockets = [found for child in process.children() for found in child.net_connections()]
    assert {found.laddr.ip for found in sockets if found.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    with open_instance(Project(folder)) as instance:
        assert not instance.telemetry_enabled
    assert "already running" in invoke("ui", "--project", folder, "--port", free_port()).output


def test_the_daemon_fires_the_schedule(served):
    scheduled = dg.RunsFilter(tags={"dagster/schedule_name": "nightly"}, statuses=[dg.DagsterRunStatus.SUCCESS])
    with open_instance(Project(served[0])) as instance:
        wait_for(lambda: instance.get_runs(scheduled))
        (schedule,) = (state for state in instance.all_instigator_state() if state.instigator_name == "nightly")
        ticks = instance.get_ticks(schedule.instigator_origin_id, schedule.selector_id)
        (tick,) = (tick for tick in ticks if instance.get_runs(scheduled)[-1].run_id in tick.run_ids)
    assert tick.status.value == "SUCCESS" and tick.timestamp % 60 == 0
    assert ("crm", "arrived") in entity_ids(served[0])


def test_a_port_in_use_is_a_message(folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in invoke("ui", "--project", folder, "--port", taken.getsockname()[1]).output
