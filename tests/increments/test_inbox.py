"""Which files are taken from the inbox, in what order, and when the sensor asks for a run."""

import os
import time
from datetime import UTC, datetime

import dagster as dg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline import PipelineError, Project, build_definitions
from em_pipeline.definitions import QUIET
from em_pipeline.increments.inbox import collect
from em_pipeline.resources.instance import open_instance
from em_pipeline.store.last_run import LastRun
from em_pipeline.store.partitions import Ledger
from tests.increments.arriving import emails, person, states
from tests.projects import configure


def drop(project, *names):
    (project.folder / "inbox/crm").mkdir(parents=True, exist_ok=True)
    for name in names:
        (project.folder / "inbox/crm" / name).write_text("id\n1\n")


def keys(project):
    return [key for key, _ in states(project)]


def test_files_are_taken_in_natural_order_but_not_hidden_or_temporary_ones(project):
    left = {".p1.csv.Xa3", "~$p1.xlsx", "p1.csv.part", "p1.TMP", "p1.csv~", "_SUCCESS"}
    drop(project, "p10.csv", "P9.csv", "p2-1.csv", "p2.csv", *left)
    collect(project)
    drop(project, "p1.csv")
    collect(project)
    assert keys(project) == ["crm/p2.csv", "crm/p2-1.csv", "crm/P9.csv", "crm/p10.csv", "crm/p1.csv"]
    assert {path.name for path in (project.folder / "inbox/crm").iterdir()} == left


def test_a_file_that_is_open_or_has_just_changed_is_left_alone(project):
    drop(project, "whole.csv")
    with (project.folder / "inbox/crm/paused.csv").open("w") as file:
        file.write("id\n")
        file.flush()
        collect(project)
        assert keys(project) == ["crm/whole.csv"]
    configure(project.folder, inbox={"settle_seconds": 600})
    os.utime(project.folder / "inbox/crm/paused.csv", (0, 0))  # as `cp -p` leaves it
    collect(Project(project.folder))
    assert keys(project) == ["crm/whole.csv"]
    collect(project)
    assert keys(project) == ["crm/whole.csv", "crm/paused.csv"]


NAMES = st.sampled_from(["a.csv", "A.csv", "a~2.csv", "a.csv.gz", "a...b.csv", "new\nline.csv", "é" * 120 + ".csv"])


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(st.tuples(NAMES, st.sampled_from(["x", "y"])), max_size=8))
def test_every_new_file_gets_a_key_of_its_own_and_a_repeat_gets_none(tmp_path_factory, files):
    folder = tmp_path_factory.mktemp("ledger")
    ledger, last, expected = Ledger(folder), None, []
    for name, text in files:
        (folder / name).write_text(text)
        ledger.receive("crm", folder / name, log=None)
        expected += [text] * (last != (name, text))
        last = name, text
    assert [ledger.path(partition).read_text() for partition in ledger.read()] == expected
    dg.StaticPartitionsDefinition([partition.key.lower() for partition in ledger.read()])  # valid and distinct


def test_the_sensor_waits_for_a_run_and_asks_again_once_it_is_killed(project):
    configure(project.folder, inbox={"settle_seconds": 0, "poll_seconds": 2})
    definitions = build_definitions(project.folder)
    with open_instance(project) as instance:

        def tick():
            return definitions.resolve_sensor_def("inbox")(dg.build_sensor_context(instance))

        assert tick().skip_message == "No partition is waiting."
        drop(project, "p10.csv", "p2.csv")
        tags = tick().tags
        assert instance.get_dynamic_partitions("increments") == ["crm/p2.csv", "crm/p10.csv"]
        run = instance.add_run(dg.DagsterRun("apply_partitions", tags=tags, status=dg.DagsterRunStatus.STARTED))
        assert tick().skip_message == "A run is under way."
        with project.store.lock():
            LastRun(id=run.run_id, started=datetime.now(UTC)).save(project.store.folder)
            assert tick().skip_message == "A run is under way."
        assert "The last run failed" in tick().skip_message
        time.sleep(2)
        assert tick().tags == tags


def test_a_run_that_failed_leaves_its_partition_waiting_and_is_asked_for_again(project):
    configure(project.folder, labels=["missing.csv"])
    with pytest.raises(PipelineError, match="there is no file"):
        project.apply(person(project, 0, id="new"), "crm")
    assert states(project) == [("crm/frame.parquet", "waiting")]
    configure(project.folder, labels=[])
    time.sleep(project.config.inbox.poll_seconds)
    definitions = build_definitions(project.folder)
    with open_instance(project) as instance:
        request = definitions.resolve_sensor_def("inbox")(dg.build_sensor_context(instance))
        definitions.resolve_job_def("apply_partitions").execute_in_process(QUIET, instance, tags=request.tags)
    assert "new" in emails(project)
