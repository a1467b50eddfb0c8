"""A project folder of each released format, as that release wrote it, must open whole. Never regenerate one.

Each has two runs, a "different" answer, and a partition that added C99999 and deleted a record.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from em_pipeline import Project
from tests.projects import contents, entity_ids, invoke, read

FOLDERS = sorted((Path(__file__).parent / "folders").iterdir())


@pytest.mark.parametrize("released", FOLDERS, ids=lambda folder: folder.name)
def test_ids_answers_and_partitions_survive(released, tmp_path):
    folder = shutil.copytree(released, tmp_path / "project", symlinks=True)
    before, project = entity_ids(folder), Project(folder)
    project.run()

    after = entity_ids(folder)
    assert after.to_dict() == before.to_dict()
    assert set(after["crm"].index) ^ set(read(folder / "crm.csv")["id"]) == {
        "C99999",
        read(folder / "crm.csv")["id"].iloc[-2],
    }
    (answer,) = project.answers.read()
    assert after[answer.left_source, answer.left_id] != after[answer.right_source, answer.right_id]
    assert [state for _, state in project.partitions()] == ["applied"]


def test_lookup_explain_and_review_work_before_the_first_run_and_publish_nothing(tmp_path):
    folder = shutil.copytree(FOLDERS[0], tmp_path / "project", symlinks=True)
    before, ids, pair = contents(folder / "output"), entity_ids(folder), read(folder / "output/matches.csv").iloc[0]
    record = read(folder / "crm.csv").set_index("id").loc[pair.left_id]
    assert Project(folder).lookup(record.to_dict())["entity_id"].tolist() == [int(ids["crm", pair.left_id])]
    assert Project(folder).explain(("crm", pair.left_id), ("shop", pair.right_id)).matched
    assert invoke("review", "--export", tmp_path / "sheet.csv", "--project", folder).exit_code == 0
    assert contents(folder / "output") == before


def test_history_and_the_power_to_correct_a_partition_survive(tmp_path):
    folder = shutil.copytree(FOLDERS[0], tmp_path / "project", symlinks=True)
    history, crm = read(folder / "output/changes.csv"), read(folder / "crm.csv")
    (folder / "output/notes.txt").write_text("mine")
    Project(folder).apply(crm[:1].assign(id="mended"), replace="p1")
    assert set(entity_ids(folder)["crm"].index) == {*crm["id"], "mended"}
    assert read(folder / "output/changes.csv")[: len(history)].equals(history)
    assert (folder / "output/notes.txt").read_text() == "mine"


# Opens a copy of the project for every third change that migrating makes to the disk, in a fork that is killed there.
KILL_AT_EACH_CHANGE = """
import itertools, os, shutil, signal, sys
from pathlib import Path
from em_pipeline.store.generations import Store

def watch(event, arguments):
    if event in ("os.rename", "os.remove", "os.rmdir", "os.link", "os.symlink") and next(changes) == copy:
        os.kill(os.getpid(), signal.SIGKILL)

for copy in itertools.count(step=3):
    folder = shutil.copytree(sys.argv[1], f"{sys.argv[2]}/{copy}", symlinks=True)
    if not os.fork():
        changes = itertools.count()
        sys.addaudithook(watch)
        Store(Path(folder))
        os._exit(0)
    if not os.WIFSIGNALED(os.wait()[1]):
        break
"""


def test_a_migration_that_is_killed_anywhere_is_finished_by_the_next_command(tmp_path):
    subprocess.run([sys.executable, "-c", KILL_AT_EACH_CHANGE, FOLDERS[0], tmp_path], check=True)
    output, ids = contents(FOLDERS[0] / "output"), entity_ids(FOLDERS[0]).astype(int).to_dict()
    copies = list(tmp_path.iterdir())
    assert len(copies) > 10
    for folder in copies:
        published = Project(folder).published()
        assert contents(folder / "output") == output
        assert published.entity_ids().set_index(["source", "id"])["entity_id"].to_dict() == ids
        assert len(published.log.records) == len(ids)
        assert not [path for path in (folder / "store").rglob("*") if path.is_symlink()]
