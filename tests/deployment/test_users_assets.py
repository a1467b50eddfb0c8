"""The user's own assets, before the project and after it."""

import os
import shutil
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import dagster as dg
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from em_pipeline import Project, build_definitions
from em_pipeline.definitions import QUIET
from tests.increments.arriving import emails, person, write
from tests.projects import configure, edit, entity_ids, failure, read

TABLES = {"golden_records": "golden", "entities": "entities", "match_relation": "matches"}


class Untouchable(dg.IOManager):
    """A user's default IO manager, which knows nothing of the project."""

    def handle_output(self, context, obj):
        assert context.asset_key.path == ["mine"]

    def load_input(self, context):
        raise AssertionError


def run_assets(definitions, instance, keys):
    job = definitions.resolve_implicit_global_asset_job_def()
    selection = list(map(dg.AssetKey.from_coercible, keys))
    return job.execute_in_process(QUIET, instance, asset_selection=selection, raise_on_error=False)


def with_mine(folder, mine, prefix=()):
    own = dg.Definitions(assets=[mine], resources={"io_manager": Untouchable()})
    return dg.Definitions.merge(own, build_definitions(folder, prefix))


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def test_the_tables_load_as_frames_even_before_they_are_published(folder, instance):
    loaded = []

    @dg.asset(ins={name: dg.AssetIn(key_prefix="people") for name in (*TABLES, "records")})
    def mine(**frames):
        loaded.append(frames)

    definitions = with_mine(folder, mine, "people")
    assert run_assets(definitions, instance, ["mine"]).success  # this instance has seen none of the project's runs
    assert_frame_equal(loaded[0]["entities"], Project(folder).published().table("entities"))

    edit(folder / "crm.csv", lambda rows: pd.concat([rows, rows[:1].assign(id="new")]))
    ours = definitions.resolve_job_def("people_match_records").asset_layer.executable_asset_keys
    assert run_assets(definitions, instance, ["mine", *(key for key in ours if key.path[-1] != "output_files")]).success
    assert ("crm", "new") not in entity_ids(folder)
    assert run_assets(definitions, instance, [["people", "output_files"]]).success
    assert run_assets(definitions, instance, ["mine"]).success
    published = Project(folder).published()
    for frames in loaded[1:]:
        for asset, table in TABLES.items():
            assert_frame_equal(frames[asset], published.table(table))
        records = frames["records"].set_index(["source", "id"])
        assert sorted(records.index) == sorted(entity_ids(folder).index) and ("crm", "new") in records.index
        assert records.loc["crm", "email"].to_dict() == emails(Project(folder)).to_dict()


def test_a_partition_shows_in_the_inputs_before_the_output_is_written(project, instance, monkeypatch):
    @dg.asset
    def mine(entities):
        return set(entities["id"])

    monkeypatch.setattr("em_pipeline.assets.lineage.write_output", lambda run: {})
    project.apply(person(project, 0, id="new"), "crm")
    assert "new" not in emails(project)
    assert "new" in run_assets(with_mine(project.folder, mine), instance, ["mine"]).output_for_node("mine")


def test_an_input_takes_the_type_that_it_asks_for_and_any_table_of_the_output(folder, instance):
    @dg.asset(ins={"crm": dg.AssetIn("output_files", metadata={"table": "records/crm"})})
    def mine(entities: pl.DataFrame, golden_records: pa.Table, crm: pd.DataFrame):
        return [entities["entity_id"].n_unique(), golden_records.num_rows, len(crm)]

    count = entity_ids(folder).nunique()
    result = run_assets(with_mine(folder, mine), instance, ["mine"])
    assert result.output_for_node("mine") == [count, count, len(read(folder / "crm.csv"))]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (dg.AssetIn("embeddings"), "embeddings is not a table that can be loaded"),
        (dg.AssetIn("output_files", metadata={"table": "goldn"}), "Did you mean `golden`?"),
    ],
)
def test_an_input_that_is_no_table_is_a_message(first_run, instance, given, message):
    @dg.asset(ins={"table": given})
    def mine(table): ...

    assert message in failure(run_assets(with_mine(first_run, mine), instance, ["mine"]))


def test_an_input_waits_for_a_run_elsewhere_that_has_not_yet_published_it(folder, instance, monkeypatch):
    @dg.asset
    def mine(entities): ...

    monkeypatch.setattr("em_pipeline.assets.tables.MOST_TRIES", 1)
    monkeypatch.setattr("em_pipeline.assets.tables.SECONDS_BETWEEN_TRIES", 0)
    elsewhere = instance.add_run(dg.DagsterRun("match_records", status=dg.DagsterRunStatus.STARTED))
    told = dg.AssetMaterialization("entities", tags={"dagster/data_version": "not in this folder"})
    instance.report_runless_asset_event(told)
    event = instance.get_latest_materialization_event(told.asset_key).dagster_event
    instance.report_dagster_event(event, elsewhere.run_id)
    assert "Exceeded max_retries" in failure(run_assets(with_mine(folder, mine), instance, ["mine"]))
    instance.report_run_failed(elsewhere)
    assert run_assets(with_mine(folder, mine), instance, ["mine"]).success


def test_a_source_may_be_a_partitioned_asset_and_still_takes_partitions(project, instance, tmp_path):
    crm, first = read(project.folder / "crm.csv"), date.today() - timedelta(days=5)
    days = {str(first): crm[:100], str(first + timedelta(days=1)): pd.concat([crm[100:], crm[:1].assign(email="new")])}

    @dg.asset(partitions_def=dg.DailyPartitionsDefinition(str(first)))
    def customers(context: dg.AssetExecutionContext):
        return pl.from_pandas(days[context.partition_key])

    configure(project.folder, sources={"crm": {"asset": "customers"}, "shop": "shop.csv"})
    files = {"io_manager": dg.FilesystemIOManager(base_dir=str(tmp_path / "stored"))}
    merged = dg.Definitions.merge(dg.Definitions([customers], resources=files), build_definitions(project.folder))
    nightly = merged.resolve_job_def("match_records")
    assert "Materialize it first" in failure(nightly.execute_in_process(QUIET, instance, raise_on_error=False))
    for day in days:  # the later days have no value yet
        dg.materialize([customers], QUIET, instance, files, partition_key=day)
    nightly.execute_in_process(QUIET, instance)
    assert emails(project).to_dict() == crm.set_index("id")["email"].to_dict() | {crm["id"][0]: "new"}

    write(project.folder / "inbox/crm/p1.csv", person(project, 1, id="dropped"))
    request = merged.resolve_sensor_def("inbox")(dg.build_sensor_context(instance))
    merged.resolve_job_def("apply_partitions").execute_in_process(QUIET, instance, tags=request.tags)
    Project(project.folder).apply(person(project, 2, id="applied"), "crm")
    nightly.execute_in_process(QUIET, instance)
    assert {"dropped", "applied"} <= set(emails(project).index)


def test_partitions_that_are_not_periods_may_not_share_an_id(folder, instance):
    regions = dg.StaticPartitionsDefinition(["east", "west"])

    class ByRegion(dg.IOManager):
        def handle_output(self, context, obj): ...

        def load_input(self, context):
            return dict.fromkeys(context.asset_partition_keys, read(folder / "crm.csv"))

    configure(folder, sources={"crm": {"asset": "customers"}, "shop": "shop.csv"})
    mine = dg.Definitions([dg.AssetSpec("customers", partitions_def=regions)], resources={"io_manager": ByRegion()})
    result = run_assets(dg.Definitions.merge(mine, build_definitions(folder)), instance, [["raw", "crm"]])
    assert "repeated values, on east row 1, west row 1" in failure(result)


def test_the_example_code_location_runs_from_its_defs_yaml(tmp_path):
    example = shutil.copytree(Path(__file__).parents[2] / "examples/code_location", tmp_path / "example")
    (home := tmp_path / "home").mkdir()
    for command in (
        ["asset", "materialize", "--select", "warehouse/crm,warehouse/orders"],
        ["job", "execute", "--job", "customers_match_records"],
        ["asset", "materialize", "--select", "prospects"],
    ):
        done = subprocess.run(
            [sys.executable, "-m", "dagster", *command, "--module-name", "shop.definitions"],
            cwd=example,
            env=os.environ | {"DAGSTER_HOME": str(home)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
    ids = entity_ids(example / "customers")
    prospects = pd.read_pickle(home / "storage/prospects")  # by Dagster's default IO manager
    assert set(map(str, prospects["entity_id"])) == set(ids["crm"]) - set(ids["orders"]) != set()


def test_the_tables_load_in_a_container_that_has_only_the_bucket(folder, bucket, instance, tmp_path):
    @dg.asset
    def mine(entities, records):
        return set(entities["id"]) & set(records["id"])

    configure(folder, storage=f"{bucket}/project")
    edit(folder / "crm.csv", lambda rows: pd.concat([rows, rows[:1].assign(id="new")]))
    definitions = with_mine(folder, mine)
    ours = definitions.resolve_job_def("match_records").asset_layer.executable_asset_keys
    assert "new" in run_assets(definitions, instance, ["mine", *ours]).output_for_node("mine")
    assert ("crm", "new") in entity_ids(folder)
    (tmp_path / "container").mkdir()
    shutil.copy(folder / "pipeline.yaml", tmp_path / "container")
    assert "new" in run_assets(with_mine(tmp_path / "container", mine), instance, ["mine"]).output_for_node("mine")
