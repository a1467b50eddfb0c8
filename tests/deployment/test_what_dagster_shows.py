"""What an operator is told, read from the records and by the resolvers that Dagster's UI uses."""

from datetime import timedelta

import dagster as dg
import pandas as pd
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
from dagster._core.loader import LoadingContextForTest
from dagster._core.storage.event_log.base import PartitionKeyFilter

from em_pipeline import PipelineError, Project, build_definitions
from em_pipeline.assets.partitions import range_tags, register_partitions
from em_pipeline.definitions import QUIET
from em_pipeline.increments.inbox import collect
from em_pipeline.resources.instance import open_instance
from tests.increments.arriving import emails, person, states, write
from tests.projects import configure, edit, failure, materialize

RAW, APPLIED = dg.AssetKey("raw_increment"), dg.AssetKey("applied_increment")


def backfill(project, *assets):
    """Of all the keys that Dagster has, in one run."""
    job = build_definitions(project).resolve_job_def("apply_partitions")
    with open_instance(project) as instance:
        register_partitions(instance, project, ())
        keys = instance.get_dynamic_partitions("increments")
        tags = range_tags(keys[0], keys[-1])
        return job.execute_in_process(QUIET, instance, tags=tags, asset_selection=assets or None, raise_on_error=False)


def latest(project, asset, partition=None):
    wanted = dg.AssetRecordsFilter(dg.AssetKey.from_coercible(asset), asset_partitions=partition and [partition])
    with open_instance(project) as instance:
        (record,) = instance.fetch_materializations(wanted, limit=1).records
    return {name: entry.value for name, entry in record.asset_materialization.metadata.items()}


def red_checks(project, partition=None):
    """Their descriptions, by name. A check that a failed run had planned, and did not make, is red too."""
    keys = list(build_definitions(project).resolve_asset_graph().asset_check_keys)
    with open_instance(project) as instance:
        records = instance.event_log_storage.get_latest_asset_check_execution_by_key(
            keys, PartitionKeyFilter(key=partition)
        )
    assert records
    return {
        key.to_user_string(): getattr(record.evaluation, "description", None)
        for key, record in records.items()
        if record.status.value != "SUCCEEDED"
    }


def partition_statuses(project, asset):
    graph = build_definitions(project).resolve_asset_graph()
    with open_instance(project) as instance:
        keys = instance.get_dynamic_partitions("increments")
        statuses = instance.get_status_by_partition(asset, keys, graph.get(asset).partitions_def)
    return {key: status and status.value for key, status in statuses.items()}


def unsynced(project):
    graph = build_definitions(project).resolve_asset_graph()
    with open_instance(project) as instance:
        resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
        keys = instance.get_dynamic_partitions("increments")
        return {
            (asset.to_user_string(), key)
            for asset in graph.materializable_asset_keys
            for key in (keys if graph.get(asset).is_partitioned else [None])
            if resolver.get_status(asset, key) != StaleStatus.FRESH
        }


def test_every_asset_has_a_check(folder):
    configure(folder, outputs={"url": "sqlite:///results.db"})
    graph = build_definitions(folder).resolve_asset_graph()
    assert graph.materializable_asset_keys == {check.asset_key for check in graph.asset_check_keys}


def test_the_nightly_job_waits_for_no_asset_outside_it_and_the_partitions_still_lead_to_it(folder):
    """The UI asks "Are you sure?" if an asset that can be materialized, and never was, comes right before the job."""
    definitions = build_definitions(folder)
    graph, job = definitions.resolve_asset_graph(), definitions.resolve_job_def("match_records")
    inside = job.asset_layer.executable_asset_keys
    before = {parent for key in inside for parent in graph.get(key).parent_keys} - inside
    assert not before & graph.materializable_asset_keys
    assert {RAW, APPLIED} <= dg.AssetSelection.assets("golden_records").upstream().resolve(graph)


@pytest.mark.parametrize("has_run", [True, False])
def test_a_repeated_id_in_a_source_fails_that_check_alone(folder, tmp_path, has_run):
    if not has_run:
        (tmp_path / "new").mkdir()
        for name in ("pipeline.yaml", "crm.csv", "shop.csv"):
            (folder / name).rename(tmp_path / "new" / name)
        folder = tmp_path / "new"
    edit(folder / "crm.csv", lambda rows: pd.concat([rows[:1], rows]))
    assert not materialize(folder).success
    red = red_checks(Project(folder))
    if not has_run:  # the later assets have no result yet, so there is no verdict on one
        red = {name: cause for name, cause in red.items() if name.startswith("raw/")}
    assert list(red) == ["raw/crm:ids_unique"]
    assert "`sources.crm.id` in pipeline.yaml" in red["raw/crm:ids_unique"] and "--" not in red["raw/crm:ids_unique"]


def test_a_repeated_id_in_the_inbox_fails_that_partition_with_the_cause(project):
    write(project.folder / "inbox/crm/p1.csv", person(project, 0), person(project, 0))
    write(project.folder / "inbox/crm/p2.csv", person(project, 0, id="new"))
    collect(project)
    assert "repeated values, on lines 2, 3" in failure(backfill(project))
    red = red_checks(project, "crm/p1.csv")
    assert set(red) == {"raw_increment:rows_valid", "applied_increment:accepted"}
    assert all("repeated values, on lines 2, 3" in cause for cause in red.values())
    assert red_checks(project, "crm/p2.csv") == {}
    assert partition_statuses(project, APPLIED) == {"crm/p1.csv": "FAILED", "crm/p2.csv": "MATERIALIZED"}

    write(project.folder / "store/partitions/crm/p1.csv", person(project, 0, email="mended"))
    assert backfill(project, RAW).success
    assert "raw_increment:rows_valid" not in red_checks(project, "crm/p1.csv")
    assert states(project)[0] == ("crm/p1.csv", "refused")  # looking at the file applies nothing
    assert backfill(project, APPLIED).success
    assert red_checks(project, "crm/p1.csv") == {}
    assert unsynced(project) == set()


def test_partitions_leave_all_in_sync_with_the_reports_address_and_their_own_figures(project, tmp_path):
    configure(project.folder, outputs={"url": "sqlite:///results.db"})
    project.run()
    address = {name: latest(project, "report")[name] for name in ("path", "url")}
    rows = [person(project, 0, id="a"), person(project, 1, id="b"), person(project, 2, email="new")]
    project.apply(write(tmp_path / "p1.csv", *rows), "crm")
    assert unsynced(project) == set()
    project.apply(write(tmp_path / "p2.csv", person(project, 3, id="c"), person(project, 4, id="d")), "crm")
    assert unsynced(project) == set() and red_checks(project) == {}
    assert latest(project, "report").items() >= address.items()

    def figures(key):
        return [latest(project, APPLIED, key)[name] for name in ("dagster/row_count", "added", "replaced", "deleted")]

    assert figures("crm/p1.csv") == [3, 2, 1, 0]
    assert set(partition_statuses(project, dg.AssetKey("partition_records")).values()) == {"MATERIALIZED"}
    count = latest(project, "records")["dagster/row_count"]
    write(project.folder / "store/partitions/crm/p1.csv", *rows[1:])
    assert backfill(project, APPLIED).success
    assert figures("crm/p1.csv") == [2, 0, 0, 1] and latest(project, RAW, "crm/p1.csv")["dagster/row_count"] == 2
    assert latest(project, "records")["dagster/row_count"] == count - 1
    assert figures("crm/p2.csv") == [2, 2, 0, 0] and latest(project, APPLIED, "crm/p2.csv")["reused"]
    assert unsynced(project) == set()
    assert not project.run().changed
    assert unsynced(project) == set()


def test_a_key_that_was_added_by_hand_fails_alone_until_its_file_comes(project):
    write(project.folder / "inbox/crm/p1.csv", person(project, 0, id="one"))
    with open_instance(project) as instance:
        instance.add_dynamic_partitions("increments", ["crm/later.csv"])
    collect(project)
    assert "No file has arrived as the partition crm/later.csv" in failure(backfill(project))
    assert "one" in emails(project)
    for asset in (RAW, APPLIED):
        assert partition_statuses(project, asset) == {"crm/later.csv": "FAILED", "crm/p1.csv": "MATERIALIZED"}

    write(project.folder / "inbox/crm/later.csv", person(project, 0, id="two"))
    assert [change.partition for change in project.backfill().changes] == ["crm/later.csv"]
    assert list(partition_statuses(project, APPLIED).items()) == [(key, "MATERIALIZED") for key, _ in states(project)]


def test_executing_a_partitions_check_alone_applies_nothing(project):
    write(project.folder / "inbox/crm/p1.csv", person(project, 0), person(project, 0))
    collect(project)
    job = build_definitions(project).resolve_job_def("apply_partitions")
    checking = job.get_subset(asset_selection=set(), asset_check_selection={dg.AssetCheckKey(RAW, "rows_valid")})
    with open_instance(project) as instance:
        register_partitions(instance, project, ())
        result = checking.execute_in_process(QUIET, instance, partition_key="crm/p1.csv")
    assert not result.get_asset_materialization_events() and states(project) == [("crm/p1.csv", "waiting")]
    assert "repeated values" in red_checks(project, "crm/p1.csv")["raw_increment:rows_valid"]


def test_the_sensors_tick_names_the_files_that_it_leaves(project):
    configure(project.folder, inbox={"settle_seconds": 600})
    for name in ("stray.csv", "crn/typo.csv", "crm/fresh.csv"):
        write(project.folder / "inbox" / name, person(project, 0))
    with open_instance(project) as instance:
        tick = build_definitions(project.folder).resolve_sensor_def("inbox")(dg.build_sensor_context(instance))
    assert "Ignoring inbox/stray.csv, inbox/crn/typo.csv: a file must be in its source's folder" in tick.skip_message
    assert "still being written: inbox/crm/fresh.csv" in tick.skip_message


def test_the_nightly_job_applies_what_waits_without_a_sensor(project):
    configure(project.folder, inbox={"enabled": False}, labels=["missing.csv"])
    for rows in (person(project, 0, id="new"), pd.concat([person(project, 0, id="twice")] * 2)):
        with pytest.raises(PipelineError, match="there is no file"):
            project.apply(rows, "crm")
    configure(project.folder, labels=[])
    assert materialize(project.folder, "raw/crm").success and states(project)[0][1] == "waiting"
    assert materialize(project.folder).success
    assert [state for _, state in states(project)] == ["applied", "refused"] and "new" in emails(project)
    assert list(partition_statuses(project, APPLIED).values()) == ["MATERIALIZED", "FAILED"]


@pytest.mark.parametrize(
    ("cron", "days"), [("0 2 * * *", 1), ("*/5 * * * *", 1 / 24), ("0 2 * * 1-5", 7), ("0 0 1 * *", 31), ("@daily", 1)]
)
def test_the_published_assets_are_late_once_the_schedule_has_missed(folder, cron, days):
    configure(folder, schedule={"cron": cron})
    policies = {
        spec.key.path[-1]: spec.freshness_policy for spec in build_definitions(folder).resolve_all_asset_specs()
    }
    assert {name for name in policies if policies[name]} == {
        "match_relation",
        "entities",
        "golden_records",
        "output_files",
    }
    assert policies["entities"].warn_window.to_timedelta() > timedelta(days)
    assert policies["entities"].fail_window.to_timedelta() == 2 * timedelta(days)
    configure(folder, schedule={"enabled": False})
    assert not any(spec.freshness_policy for spec in build_definitions(folder).resolve_all_asset_specs())
