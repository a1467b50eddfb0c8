"""A run does only what changed, and never takes a stale result for a fresh one."""

import shutil
import subprocess
import sys

import dagster as dg
import numpy as np
import pandas as pd

from em_pipeline import Project
from em_pipeline.engine.pipeline import AFTER_RECORDS, stages
from em_pipeline.engine.run import open_run
from em_pipeline.engine.stage import Result
from em_pipeline.engine.stages import resolution
from em_pipeline.engine.stages.inputs import labels, log_facts, records
from em_pipeline.engine.stages.sources import raw_tables
from em_pipeline.resources.instance import PROJECT_TAG, open_instance
from em_pipeline.store.answers import Answer
from em_pipeline.store.manifest import Manifest
from tests.projects import computed, configure, contents, edit, entity_ids, failure, invoke, materialize, metadata, read

MODELS = {"fine_tuned_model", "tuned_threshold"}


def change_emails(folder, start, count):
    changed = range(start, start + count)
    edit(
        folder / "crm.csv",
        lambda rows: rows.assign(email=rows["email"].mask(rows.index.isin(changed), "x" + rows["email"])),
    )


def test_a_moved_project_with_no_change_computes_nothing_and_imports_nothing_heavy(folder):
    before = contents(folder / "output")
    script = "import sys, em_pipeline; print(em_pipeline.Project().run().changed, *sys.modules)"
    changed, *modules = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True).split()
    assert changed == "False"
    assert not {"torch", "great_expectations", "faiss", "sentence_transformers"} & set(modules)
    assert contents(folder / "output") == before


def test_shuffled_rows_are_no_change(folder):
    edit(folder / "crm.csv", lambda rows: rows.iloc[::-1])
    assert computed(materialize(folder)) == {"raw/crm"}
    assert computed(materialize(folder)) == set()


def test_changed_records_alone_are_encoded_until_the_data_has_drifted(folder):
    ids = entity_ids(folder)
    change_emails(folder, 0, 40)
    result = materialize(folder)
    assert not computed(result) & {*MODELS, "raw/shop"}
    assert metadata(result)["embeddings"]["encoded"] == 40
    assert not metadata(result)["pair_scores"]["fitted"]
    assert (entity_ids(folder) == ids).mean() > 0.98
    assert computed(materialize(folder)) == set()

    change_emails(folder, 40, 40)  # neither change is a fifth of the records, but together they are
    assert computed(materialize(folder)) >= MODELS
    assert computed(materialize(folder)) == set()


def test_settings_refit_the_models_but_golden_rules_do_not(folder):
    changes = read(folder / "output/changes.csv")
    configure(folder, golden={"default": "longest"})
    assert computed(materialize(folder)) == {"golden_records", "report", "output_files"}
    pd.testing.assert_frame_equal(read(folder / "output/changes.csv"), changes)
    configure(folder, matching={"ignore": ["email"]})
    assert computed(materialize(folder)) >= MODELS


def test_an_answer_refits_lies_dormant_and_wakes(folder):
    project, pair, crm = (
        Project(folder),
        read(folder / "output/matches.csv").iloc[0].drop("score"),
        read(folder / "crm.csv"),
    )
    turned = dict(zip(["right_source", "right_id", "left_source", "left_id"], pair, strict=True))
    project.answers.add(
        [Answer(**pair, label="same"), Answer(**turned, label="different"), Answer(**pair, label="unsure")]
    )
    assert computed(materialize(folder)) >= MODELS
    assert project.published()[labels][["same", "chosen"]].to_numpy().tolist() == [[False, True]]
    assert read(folder / "output/changes.csv")["change"].iloc[-1] == "split"
    used = set(entity_ids(folder))

    edit(folder / "crm.csv", lambda rows: rows[rows["id"] != pair.left_id])
    result = materialize(folder)
    assert metadata(result)["labels"]["dormant"] == 1
    assert not computed(result) & MODELS

    crm.to_csv(folder / "crm.csv", index=False)
    project.run()
    assert entity_ids(folder)["crm", pair.left_id] not in used  # neither its partner's id nor its retired one


def test_assets_can_be_materialized_one_at_a_time_but_only_in_order(folder, tmp_path):
    change_emails(folder, 0, 3)
    whole = shutil.copytree(folder, tmp_path / "whole", symlinks=True)
    Project(whole).run()
    assert "raw/crm is out of date" in failure(materialize(folder, "entities"))
    assert materialize(folder, "raw/crm", "records").success
    assert "ended without publishing" in invoke("status", "--project", folder).output
    assert "is out of date" in failure(materialize(folder, "output_files"))
    for stage in stages(Project(folder)):
        assert materialize(folder, stage.name).success
    for name in ("matches.csv", "entities.csv", "records/crm.csv"):
        assert (folder / "output" / name).read_bytes() == (whole / "output" / name).read_bytes()


def test_a_source_that_stands_still_does_not_undo_a_partition(folder):
    project = Project(folder)
    with project.store.lock(), open_run(project, "by hand") as run:
        run.may_refit = False
        for raw in raw_tables(project):
            run.resume(raw)
        rows = run.before.log.records.tables["crm"].iloc[:1]
        log = run.before.log.with_partition("crm", "p1", rows, deleted=np.array([True]))
        run.amend(records, Result(log, log_facts(log, run.before)))
        for stage in AFTER_RECORDS:
            run.refresh(stage)
    assert computed(materialize(folder)) == set()
    change_emails(folder, 5, 1)
    project.run()
    assert ("crm", rows.index[0]) not in entity_ids(folder)


def test_a_glob_is_one_source(folder):
    rows = read(folder / "crm.csv")
    (folder / "parts").mkdir()
    rows[:70].to_csv(folder / "parts/1.csv", index=False)
    rows[70:].to_csv(folder / "parts/2.csv", index=False)
    (folder / "parts/.3.csv").write_text("still being written")
    configure(folder, sources={"crm": "parts/*.csv", "shop": "shop.csv"})
    assert computed(materialize(folder)) == {"raw/crm"}
    rows[:1].to_csv(folder / "parts/3.csv", index=False)
    assert "repeated values, on 1.csv line 2, 3.csv line 2" in failure(materialize(folder))


def test_old_state_is_pruned(folder):
    configure(folder, dagster={"keep_runs": 2}, max_drift=1)
    (folder / "output/notes.txt").write_text("mine")
    for night in range(5):
        change_emails(folder, night, 1)
        Project(folder).run()
    manifests = [Manifest.model_validate_json(path.read_bytes()) for path in (folder / "store/manifests").iterdir()]
    assert sorted(manifest.generation for manifest in manifests) == [5, 6]
    assert set(contents(folder / "store/data")) == manifests[0].data_files | manifests[1].data_files
    assert len(list((folder / "store/results").iterdir())) == 2
    assert {len(list(marker.parent.iterdir())) for marker in (folder / ".cache").rglob("passed.json")} == {2}
    with open_instance(Project(folder)) as instance:
        assert instance.get_runs_count(dg.RunsFilter(tags={PROJECT_TAG: folder.name})) == 3
        with instance.event_log_storage.index_connection() as connection:
            checked = connection.exec_driver_sql("select run_id from asset_check_executions").scalars()
            assert set(checked) == set(instance.get_run_ids())
    assert (folder / "output/notes.txt").read_text() == "mine"


def test_a_new_version_of_a_stage_computes_it_and_what_follows_but_nothing_before_it(folder):
    stage, version = resolution.match_relation, resolution.match_relation.version
    try:
        object.__setattr__(stage, "version", "later")
        again = computed(materialize(folder))
    finally:
        object.__setattr__(stage, "version", version)
    assert again >= {"match_relation", "output_files"}
    assert again <= {"match_relation", "entities", "golden_records", "report", "output_files"}
