"""A project moves to a bucket whole, and any folder with its pipeline.yaml is then a copy of it."""

import shutil
import stat
import subprocess
import sys

import dagster as dg
import pytest

from em_pipeline import PipelineError, Project, build_definitions
from em_pipeline.engine.stages.matching import fine_tuned_model
from em_pipeline.reading.bucket import Bucket
from em_pipeline.store.files import keep_only
from em_pipeline.store.remote import storage
from em_pipeline.store.remote.objects import Objects
from em_pipeline.store.sections import LABELS
from tests.increments.arriving import emails, person, states, write
from tests.projects import configure, contents, invoke, read
from tests.storage.support import answer, answered, lasting, objects


def test_a_local_project_moves_whole_and_is_read_in_a_new_folder(folder, address, elsewhere):
    Project(folder).answers.add([answer("early")])
    (folder / "labels/anything.txt").write_text("mine")
    before = lasting(folder)
    configure(folder, storage=address)
    Project(folder)

    status = invoke("status", "--project", new := elsewhere())
    assert "Last run: succeeded" in status.output and "Results: published" in status.output
    assert lasting(new) == before
    assert contents(new / "output") == contents(folder / "output")
    assert stat.S_IMODE((new / "store").stat().st_mode) == 0o700

    in_bucket, match = objects(address), read(folder / "output/matches.csv").iloc[0]
    row = read(folder / "crm.csv").set_index("id").loc[match["left_id"]]
    assert len(Project(elsewhere()).lookup(row.to_dict()))
    pair = [f"crm:{match['left_id']}", f"shop:{match['right_id']}"]
    assert str(Project(elsewhere()).explain(*pair)) == str(Project(folder).explain(*pair))
    assert objects(address) == in_bucket  # readers write nothing, so no model was fitted again


def test_a_change_uploads_what_is_new_and_an_open_reader_follows(stored, address, elsewhere, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "SECONDS_BETWEEN_LOOKS", 0)
    before, reader, writer = objects(address), Project(elsewhere()), Project(elsewhere())
    newcomer = person(stored, 0, id="new", email="new@example.com")
    writer.apply(write(tmp_path / "day.csv", newcomer), "crm")
    assert states(reader) == [("crm/day.csv", "applied")]
    assert emails(reader)["new"] == "new@example.com"
    assert lasting(reader.folder) == lasting(writer.folder)

    after = objects(address)
    assert not {after[name] for name in after.keys() - before.keys()} & set(before.values())
    listings_and_pointer = 5
    assert len(after) == len(set(lasting(writer.folder).values())) + listings_and_pointer


def test_the_sensor_sees_what_other_containers_do(stored, elsewhere, tmp_path):
    sensor = build_definitions(elsewhere()).resolve_sensor_def("inbox")
    with dg.DagsterInstance.ephemeral() as instance:
        stored.ledger.receive("crm", write(tmp_path / "day.csv", person(stored, 0)), None)
        with stored.store.lock():
            assert sensor(dg.build_sensor_context(instance)).skip_message.startswith("A run is under way.")
        assert sensor(dg.build_sensor_context(instance)).tags["dagster/partition"] == "crm/day.csv"


def test_deleting_the_cache_has_the_models_fitted_again(stored, elsewhere):
    shutil.rmtree(stored.cache.folder)
    Project(stored.folder)
    with Project(stored.folder).store.lock():
        pass
    published = Project(elsewhere()).published()
    assert not published.has(fine_tuned_model) and len(published.entity_ids())


def test_a_reader_whose_objects_are_collected_takes_the_newer_ones(stored, elsewhere, monkeypatch):
    stored.answers.add([answer("first")])
    download, pending = Objects.download, [answer("second")]

    def overtaken(self, names, folder):
        if folder.name.startswith("labels") and pending:
            stored.answers.add([pending.pop()])
        download(self, names, folder)

    monkeypatch.setattr(Objects, "download", overtaken)
    assert answered(Project(elsewhere())) == ["first", "second"]


def test_another_projects_store_is_never_overwritten(stored, first_run, address, elsewhere, tmp_path):
    before = objects(address)
    configure(other := shutil.copytree(first_run, tmp_path / "other", symlinks=True), storage=address)
    configure(new := elsewhere(), sources={"products": "crm.csv"})
    configure(namesake := elsewhere(), sources={"crm": "crm.csv"})
    for folder in (other, new, namesake, namesake):  # the first try has fetched the results
        refused = invoke("run", "--accept", "--project", folder)
        assert refused.exit_code == 1 and "holds another project's store" in refused.output
    assert objects(address) == before
    assert lasting(other) == lasting(first_run)


def test_a_folder_that_has_shown_the_projects_sources_may_lose_one(stored, elsewhere):
    Project(new := elsewhere())
    configure(new, sources={"crm": "crm.csv"})
    assert Project(new).generation == stored.generation


def test_a_copy_that_was_changed_without_the_bucket_is_not_overwritten(stored, address):
    configure(stored.folder, storage=None)
    Project(stored.folder).answers.add([answer("local")])
    configure(stored.folder, storage=address)
    with pytest.raises(PipelineError, match="another project's store"):
        Project(stored.folder)


def test_a_process_from_before_the_move_writes_nothing(folder, address):
    earlier = Project(folder)
    configure(folder, storage=address)
    Project(folder)
    with pytest.raises(PipelineError, match="has moved to a bucket"):
        earlier.answers.add([answer("refused")])
    assert answered(Project(folder)) == []


def test_a_mistyped_address_starts_no_second_project(stored, address):
    configure(stored.folder, storage=f"{address}-typo")
    with pytest.raises(PipelineError, match="does not hold the project"):
        Project(stored.folder)
    assert objects(f"{address}-typo") == {}


def test_lost_and_damaged_files_are_fetched_again(stored, address):
    stored.answers.add([answer("kept")])
    before = lasting(stored.folder)
    keep_only(stored.cache.folder, [])
    shutil.rmtree(stored.folder / "labels")
    next(stored.folder.glob("store/data/*")).write_bytes(b"")
    Project(stored.folder)
    assert lasting(stored.folder) == before


@pytest.mark.parametrize("damage", [lambda bucket, name: bucket.write(name, b"?"), lambda b, name: b.delete([name])])
def test_a_damaged_object_is_named(stored, address, elsewhere, damage):
    name = next(name for name, content in objects(address).items() if content.startswith(b"PAR1"))
    damage(Bucket(address), name)
    with pytest.raises(PipelineError, match=f"{name}.*from a backup"):
        Project(elsewhere())


def test_edits_by_hand_go_up_or_are_set_aside(stored, elsewhere, caplog):
    stored.answers.add([answer("wrong")])
    other = Project(elsewhere())
    for project, right in ((stored, "right"), (other, "disputed")):
        project.answers.path.write_text(project.answers.path.read_text().replace("wrong", right))
    Project(stored.folder).answers.add([answer("next")])
    assert answered(Project(other.folder)) == ["right", "next"]
    (kept,) = other.folder.glob("store/set-aside/*/answers.jsonl")
    assert "disputed" in kept.read_text() and str(kept) in caplog.text


def test_a_labels_file_that_comes_with_the_settings_wins(stored, elsewhere):
    configure(stored.folder, labels="labels/checked.csv")
    with stored.storage.lock(LABELS):
        (stored.folder / "labels/checked.csv").write_text("old")
    (file := elsewhere() / "labels/checked.csv").parent.mkdir()
    file.write_text("new")
    Project(file.parent.parent)
    assert file.read_text() == "new"


def test_a_refused_partition_is_mended_or_given_up_in_any_copy(stored, elsewhere, tmp_path):
    for name in ("mended.csv", "given-up.csv"):
        twice = write(tmp_path / name, person(stored, 0, email=name), person(stored, 0))
        stored.ledger.refuse(stored.ledger.receive("crm", twice, None), "An id is repeated.")
    other = Project(elsewhere())
    write(other.folder / "store/partitions/crm/mended.csv", person(stored, 0, email="mended"))
    (other.folder / "store/partitions/crm/given-up.csv").unlink()
    Project(other.folder).backfill()
    assert states(Project(stored.folder)) == [("crm/mended.csv", "applied"), ("crm/given-up.csv", "dropped")]


def test_without_the_extra_the_message_says_so(folder):
    configure(folder, storage="s3://bucket/customers")
    script = "import sys; sys.modules['obstore'] = None; from em_pipeline.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "status", "--project", folder], capture_output=True, text=True)
    assert done.returncode == 1 and "install em-pipeline with its `storage` extra" in done.stderr
