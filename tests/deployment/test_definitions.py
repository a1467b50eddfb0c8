import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import dagster as dg
import pytest

from em_pipeline import PipelineError, Project, build_definitions
from em_pipeline.definitions import QUIET
from tests.projects import configure, entity_ids, invoke, read


def test_the_pipeline_joins_a_code_location_and_reads_its_assets(folder, first_run):
    @dg.asset(key=["warehouse", "customers"])
    def customers():
        return read(folder / "crm.csv").iloc[1:]

    configure(folder, sources={"crm": {"asset": "warehouse/customers"}, "shop": "shop.csv"})
    mine = dg.Definitions(assets=[customers], resources={"io_manager": dg.InMemoryIOManager()})
    merged = dg.Definitions.merge(
        mine, build_definitions(folder, "people"), build_definitions(first_run, ["other", "team"])
    )
    dg.Definitions.validate_loadable(merged)
    graph = merged.resolve_asset_graph()
    assert graph.get(dg.AssetKey(["people", "raw", "crm"])).parent_keys == {customers.key}
    assert graph.has(dg.AssetKey(["other", "team", "entities"]))

    selection = [
        key for key in graph.get_all_asset_keys() if key.path[0] != "other" and not graph.get(key).is_partitioned
    ]
    merged.resolve_implicit_global_asset_job_def().execute_in_process(QUIET, asset_selection=selection)
    assert len(entity_ids(folder)) == len(entity_ids(first_run)) - 1
    with pytest.raises(PipelineError, match="runs from the code location"):
        Project(folder).run()


def test_the_schedule_is_on_unless_it_is_turned_off(folder):
    configure(folder, schedule={"cron": "30 3 * * *", "timezone": "Europe/Paris"})
    schedule = build_definitions(folder).resolve_schedule_def("nightly")
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("30 3 * * *", "Europe/Paris")
    assert schedule.default_status == dg.DefaultScheduleStatus.RUNNING
    configure(folder, schedule={"enabled": False})
    assert not build_definitions(folder).schedules


def test_the_workspace_loads_without_a_project(tmp_path):
    for name in ("workspace.yaml", "dagster.yaml"):
        shutil.copy(Path(__file__).parents[2] / name, tmp_path)
    command = [sys.executable, "-m", "dagster", "job", "list", "-w", "workspace.yaml"]
    listing = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert all(name in listing for name in ("match_records", "raw__crm", "fine_tuned_model", "golden_records"))


def test_a_schedule_that_is_no_cron_line_is_refused_by_every_command_that_uses_dagster(folder):
    configure(folder, schedule={"cron": "nightly"})
    for command in ("run", "ui"):
        assert "`schedule.cron`: give minute, hour" in invoke(command, "--project", folder).output


def test_dagsters_private_names_stay_in_one_module_under_a_cap_at_the_tested_version():
    root = Path(__file__).parents[2]
    code = [
        path for folder in ("assets", "resources", "schedules", "em_pipeline") for path in root.glob(f"{folder}/*.py")
    ]
    assert [path.name for path in code if re.search(r"(from|import) dagster\._", path.read_text())] == ["event_log.py"]
    major, minor = map(int, version("dagster").split(".")[:2])
    assert re.search(rf'"dagster>=[\d.]+,<{major}\.{minor + 1}"', (root / "pyproject.toml").read_text())
